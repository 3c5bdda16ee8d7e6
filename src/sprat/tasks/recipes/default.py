"""From a training part to a finished model: the choice of a recipe, its nets, and their calibration."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from sprat.data import Dataset
from sprat.nn import Module, Sequential, Standardize
from sprat.randomness import Stream, derive
from sprat.tasks.recipes import series, signals, tables, vibration
from sprat.tasks.recipes.calibration import Correction, calibrate, twin_epochs
from sprat.tasks.recipes.choosing import Choice, Trials
from sprat.tasks.recipes.fitting import as_one, fit, fit_each
from sprat.tasks.recipes.kinds import candidates
from sprat.tasks.recipes.orders import Order
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.scaling import fit_scalings
from sprat.tasks.recipes.scoring import class_weights
from sprat.tasks.recipes.stopping import ranked_trials
from sprat.tasks.recipes.teaching import lesson
from sprat.tasks.sources.parts import Parts
from sprat.train.history import History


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


class _Plan(NamedTuple):
    """What the final nets are trained on, and how."""

    choice: Choice
    scaling: Standardize
    train: Dataset
    trials: Trials | None = None
    """Whose validation part calibrates the model."""
    correction: Correction | None = None
    """What calibrates it instead, where folds have chosen the recipe."""


def learn(parts: Parts, wanted: Wanted, say: Callable[[str], None] | None = None) -> Learnt:
    """It never looks at the test part. With `say`, progress is shown."""
    tell = say or (lambda text: None)
    plan = _planned(parts, wanted, tell)
    recipe, trials = plan.choice.recipe, plan.trials
    tell(f"Training {wanted.ensemble} nets: {recipe}" if wanted.ensemble > 1 else f"Training {recipe}")
    orders = [
        Order(signals.member(recipe, number), plan.train, parts.val, plan.scaling, seed)
        for number, seed in enumerate(_seeds(wanted.seed, wanted.ensemble))
    ]
    nets, histories = zip(*fit_each(orders, parts.schema, progress=bool(say)), strict=True)
    if plan.correction:
        for net in nets:
            plan.correction.apply(net)
    model, twin = as_one(nets), None
    if trials and parts.schema["classes"]:
        twin = model if parts.val is not None else plan.choice.net or _twin(nets[0], plan, trials)
        calibrate(model, trials.val, twin, class_weights(recipe, trials.val))
    return Learnt(model, recipe, histories[0], plan.choice.history, twin, trials.val if trials else None)


def _planned(parts: Parts, wanted: Wanted, tell: Callable[[str], None]) -> _Plan:
    schema, scalings = parts.schema, fit_scalings(parts.train, parts.schema)
    if wanted.model is None and series.may_be_series(parts.train, schema):
        tell("Comparing convolutions with dense layers, since each row may be a series")
        if _suit_convolutions(parts, scalings[0], wanted, tell):
            wanted = wanted._replace(model="cnn")
    recipes = _candidates(parts, wanted)
    may_vibrate = wanted.model is None and vibration.may_suit(parts.train, schema)
    if may_vibrate and recipes[-1].epochs > signals.cheap_epochs(len(parts.train), schema):
        # On a large set, the trial of spectra takes the time that more epochs for warps would.
        recipes = [replace(each, epochs=recipes[-1].epochs) if each.warp else each for each in recipes]
    needs_trials = may_vibrate or len(recipes) > 1 or len(scalings) > 1 or schema["classes"]
    trials = trials_on(parts, wanted.seed, tell) if needs_trials else None
    telling = trials if trials and trials.are_telling else None
    scaling = scalings[0]
    if telling and len(scalings) > 1:
        scaling = telling.best_scaling(scalings[0], scalings[1], recipes[0])
    recipes = list(dict.fromkeys(signals.suited(recipe, scaling) for recipe in recipes))
    choice = Choice(recipes[0])
    is_by_folds = schema["kind"] in tables.KINDS and choice.recipe.model == "mlp" and len(recipes) > 1
    if is_by_folds and (plan := _by_folds(choice.recipe, scaling, parts, wanted, tell)):
        return plan
    if telling and len(recipes) > 1:
        tell(f"Comparing recipes on {len(telling.val):,} validation samples")
        choice = telling.best_recipe(recipes, scaling, swings=may_vibrate)
    if telling and may_vibrate:
        spectra = replace(vibration.recipe(len(parts.train), wanted.epochs), balance=wanted.balance)
        choice = telling.raw_or_spectra(choice.recipe, spectra, scaling)
    if trials and schema["kind"] == "sound":
        choice = trials.with_loudness_if_needed(choice)
    return _Plan(choice, scaling, parts.train, trials)


def trials_on(parts: Parts, seed: int, tell: Callable[[str], None]) -> Trials | None:
    """None if there is too little to hold out."""
    halves = parts.for_choosing(seed)
    return Trials(*halves, parts.schema, seed, tell) if halves else None


def _by_folds(
    first: Recipe, scaling: Standardize, parts: Parts, wanted: Wanted, tell: Callable[[str], None]
) -> _Plan | None:
    """For a table."""
    if not (ranked := ranked_trials(first, scaling, parts, wanted.seed, tell)):
        return None
    best = ranked[0]
    if wanted.ensemble == 1 and (taught := lesson(ranked, first, parts, wanted.seed)):
        recipe, made_up = taught
        return _Plan(Choice(recipe, best.history), scaling, made_up)
    return _Plan(Choice(best.recipe, best.history), scaling, parts.train, correction=best.correction)


def _candidates(parts: Parts, wanted: Wanted) -> list[Recipe]:
    recipes = candidates(parts.schema, len(parts.train), wanted.model, wanted.epochs)
    return [replace(recipe, balance=wanted.balance) for recipe in recipes]


def _suit_convolutions(
    parts: Parts, scaling: Standardize, wanted: Wanted, tell: Callable[[str], None]
) -> bool:
    are_smooth, trials = series.are_smooth(parts.train), trials_on(parts, wanted.seed, tell)
    if trials is None or not trials.are_telling:
        return are_smooth
    cnn, mlp = (_candidates(parts, wanted._replace(model=name))[0] for name in ("cnn", "mlp"))
    return trials.favour_convolutions(cnn, mlp, scaling, are_smooth)


def _twin(net: Sequential, plan: _Plan, trials: Trials) -> Sequential:
    recipe = plan.choice.recipe
    brief = replace(recipe, epochs=twin_epochs(net, len(trials.train), recipe.epochs))
    return fit(brief, trials.train, trials.schema, scaling=plan.scaling, seed=trials.seed)[0]


def _seeds(seed: int, count: int) -> list[int]:
    """The first net is the one that would be trained alone."""
    return [seed, *[derive(seed, Stream.WEIGHTS, k) % 2**32 for k in range(1, count)]]
