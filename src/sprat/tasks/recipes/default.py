"""From a training part to a finished model: the choice of a recipe, its nets, and their calibration."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.nn import Module, Sequential, Standardize
from sprat.randomness import Stream, derive
from sprat.tasks.recipes import series, signals, tables, vibration
from sprat.tasks.recipes.calibration import calibrate, twin_epochs
from sprat.tasks.recipes.fitting import Order, as_one, fit, fit_each
from sprat.tasks.recipes.kinds import candidates
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.scaling import fit_scalings
from sprat.tasks.recipes.scoring import class_weights, score
from sprat.tasks.recipes.stopping import ranked_trials
from sprat.tasks.recipes.teaching import lesson
from sprat.tasks.sources.parts import Parts
from sprat.train.history import History

Halves = tuple[Dataset, Dataset]

_CLIPPING_MARGIN = 0.95
_LEAST_TO_COMPARE_ON = 20
_TRIAL_SHARE = 6  # augmentations are compared in a sixth of the epochs
_AUGMENTATION_MARGIN = 0.8  # short trials understate what an augmentation gains, so it has to do clear harm
_SWINGS_MARGIN = 0.95  # but quick swings are often told by their pitch, which a warp changes


class Wanted(NamedTuple):
    """What a user has asked of the training."""

    model: str | None = None
    epochs: int | None = None
    ensemble: int = 1
    balance: bool = False
    seed: int = 0


class Learnt(NamedTuple):
    model: Module
    recipe: Recipe
    history: History
    trial: History | None
    """The curves of the chosen recipe on validation data, if there was a choice."""
    twin: Module | None
    """A calibrated net of the same recipe, which has not been trained on `val`."""
    val: Dataset | None


def learn(parts: Parts, wanted: Wanted, say: Callable[[str], None] | None = None) -> Learnt:
    """It never looks at the test part. With `say`, progress is shown."""
    schema, seed, tell = parts.schema, wanted.seed, say or (lambda text: None)
    scalings = fit_scalings(parts.train, schema)
    if wanted.model is None and series.may_be_series(parts.train, schema):
        tell("Comparing convolutions with dense layers, since each row may be a series")
        wanted = wanted._replace(model="cnn") if _suit_convolutions(parts, scalings[0], wanted) else wanted
    recipes = _candidates(parts, wanted)
    may_vibrate = wanted.model is None and vibration.may_suit(parts.train, schema)
    if may_vibrate and recipes[-1].epochs > signals.cheap_epochs(len(parts.train), schema):
        # On a large set, the trial of spectra takes the time that more epochs for warps would.
        recipes = [replace(each, epochs=recipes[-1].epochs) if each.warp else each for each in recipes]
    has_choices = may_vibrate or len(recipes) > 1 or len(scalings) > 1 or schema["classes"]
    apart = parts.for_choosing(seed) if has_choices else None
    halves = apart if apart and len(apart[1]) >= _LEAST_TO_COMPARE_ON else None
    scaling = _choose_scaling(scalings, recipes[0], halves, schema, seed)
    recipes = list(dict.fromkeys(signals.suited(recipe, scaling) for recipe in recipes))
    recipe, trial = recipes[0], None
    twin: Module | None = None
    train, correction = parts.train, None
    is_by_folds = schema["kind"] in tables.KINDS and recipe.model == "mlp" and len(recipes) > 1
    if is_by_folds and (trials := ranked_trials(recipe, scaling, parts, seed, tell)):
        taught = lesson(trials, recipe, parts, seed) if wanted.ensemble == 1 else None
        recipe, _, correction, trial, _ = trials[0]
        if taught:
            (recipe, train), correction = taught, None
        apart = halves = None  # the folds have settled it all
    if halves and len(recipes) > 1:
        tell(f"Comparing recipes on {len(halves[1]):,} validation samples")
        recipe, trial, twin = _choose(recipes, scaling, halves, schema, seed, may_vibrate)
    if halves and may_vibrate:
        tell(f"Comparing spectra with the raw signal on {len(halves[1]):,} validation samples")
        spectra = _as_wanted(vibration.recipe(len(parts.train), wanted.epochs), wanted)
        epochs = max(signals.cheap_epochs(len(halves[0]), schema), _short(recipe).epochs)
        raw = replace(recipe, epochs=min(epochs, recipe.epochs))  # a large set is not learnt by heart
        better, trial, twin = _choose([raw, spectra], scaling, halves, schema, seed)
        recipe = recipe if better == raw else spectra
    tell(f"Training {f'{wanted.ensemble} nets: ' * (wanted.ensemble > 1)}{recipe}")
    orders = [
        Order(signals.member(recipe, number), train, parts.val, scaling, own)
        for number, own in enumerate(_seeds(seed, wanted.ensemble))
    ]
    nets, histories = zip(*fit_each(orders, schema, progress=bool(say)), strict=True)
    for net in nets:
        if correction:
            correction.apply(net)
    model = as_one(nets)
    if apart and schema["classes"]:
        if parts.val is not None:
            twin = model
        elif twin is None:
            short = replace(recipe, epochs=twin_epochs(nets[0], len(apart[0]), recipe.epochs))
            twin = fit(short, apart[0], schema, scaling=scaling, seed=seed)[0]
        calibrate(model, apart[1], twin, class_weights(recipe, apart[1]))
    return Learnt(model, recipe, histories[0], trial, twin, apart[1] if apart else None)


def _candidates(parts: Parts, wanted: Wanted) -> list[Recipe]:
    return [_as_wanted(each, wanted) for each in candidates(parts.schema, len(parts.train), *wanted[:2])]


def _suit_convolutions(parts: Parts, scaling: Standardize, wanted: Wanted) -> bool:
    """Smooth rows do unless a trial clearly says no, and others only if it clearly says yes."""
    are_smooth, halves = series.are_smooth(parts.train), parts.for_choosing(wanted.seed)
    if halves is None or len(halves[1]) < _LEAST_TO_COMPARE_ON:
        return are_smooth
    cnn, mlp = (_candidates(parts, wanted._replace(model=name))[0] for name in ("cnn", "mlp"))
    rivals = _short(cnn), replace(mlp, label_smoothing=cnn.label_smoothing)  # which keeps a loss from 0
    orders = [Order(recipe, halves[0], None, scaling, wanted.seed) for recipe in rivals]
    ours, theirs = (_loss(model, cnn, halves[1]) for model, _ in fit_each(orders, parts.schema))
    return _AUGMENTATION_MARGIN * ours < theirs if are_smooth else ours < _AUGMENTATION_MARGIN * theirs


def _as_wanted(recipe: Recipe, wanted: Wanted) -> Recipe:
    return replace(recipe, balance=wanted.balance)


def _seeds(seed: int, count: int) -> list[int]:
    """The first net is the one that would be trained alone."""
    return [seed, *[derive(seed, Stream.WEIGHTS, k) % 2**32 for k in range(1, count)]]


def _short(recipe: Recipe) -> Recipe:
    return replace(recipe, epochs=-(-recipe.epochs // _TRIAL_SHARE))


def _loss(model: Module, recipe: Recipe, val: Dataset) -> float:
    return score(model, val, weights=class_weights(recipe, val)).loss


def _choose_scaling(
    scalings: list[Standardize], recipe: Recipe, halves: Halves | None, schema: Schema, seed: int
) -> Standardize:
    """A long tail may be noise that drowns the other values, or it may be the signal."""
    if halves is None or len(scalings) == 1:
        return scalings[0]
    orders = [Order(_short(recipe), halves[0], None, scaling, seed) for scaling in scalings]
    wide, tight = (_loss(model, recipe, halves[1]) for model, _ in fit_each(orders, schema))
    return scalings[tight < _CLIPPING_MARGIN * wide]


def _margin(first: Recipe, rival: Recipe, swings: bool) -> float:
    """The share of the first recipe's loss that a rival must stay below."""
    if swings and first.warp and not rival.warp:
        return _SWINGS_MARGIN
    return _AUGMENTATION_MARGIN if first.is_augmented and rival != first else 1


def _choose(
    recipes: list[Recipe],
    scaling: Standardize,
    halves: Halves,
    schema: Schema,
    seed: int,
    swings: bool = False,
) -> tuple[Recipe, History, Sequential]:
    """The first two are tried together, and the others only if the second does not beat the first."""
    (train, val), first = halves, recipes[0]
    # A short trial would hide that a net learns the noise of a raw signal by heart.
    is_brief = first.is_augmented and first.spectra == recipes[-1].spectra
    trials: list[tuple[float, Recipe, History, Sequential]] = []
    for some in filter(None, (recipes[:2], recipes[2:])):
        orders = [Order(_short(own) if is_brief else own, train, val, scaling, seed) for own in some]
        for recipe, (model, history) in zip(some, fit_each(orders, schema), strict=True):
            loss = _loss(model, recipe, val) / (_margin(first, recipe, swings) if is_brief else 1)
            trials.append((loss, recipe, history, model))
        if trials[-1][0] < trials[0][0]:
            break
    return min(trials, key=lambda trial: trial[0])[1:]
