"""How long a table is trained on, and in which form, by the loss over folds of its training part."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.nn import Sequential, Standardize
from sprat.tasks.recipes import columns, tables
from sprat.tasks.recipes.calibration import Correction, best_correction
from sprat.tasks.recipes.fitting import fit_each
from sprat.tasks.recipes.orders import Order
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.scaling import TAIL
from sprat.tasks.recipes.scoring import class_weights
from sprat.tasks.recipes.targets import targets_of, without_codes
from sprat.tasks.sources.folds import folds_of
from sprat.tasks.sources.parts import Parts
from sprat.tasks.sources.portions import portion
from sprat.train.history import History

Halves = tuple[Dataset, Dataset]

FOLDS, _LEAST_HELD_OUT, _MOST_HELD_OUT = 5, 20, 20_000
_FACTOR = 3  # between one length and the next
_CHEAP_WORK = 4 * 10**9  # multiply-adds of the forward passes in one trial over all its folds
_WORK_TO_FEED = 10_000  # what a sample costs beside its multiply-adds
_MOST_EPOCHS, _MOST_WORK_WITH_BINS = 1000, 16 * _CHEAP_WORK


class Trial(NamedTuple):
    recipe: Recipe
    loss: float
    """Over all folds, after the correction."""
    correction: Correction | None
    """Of a classifier's logits."""
    history: History
    """Of the first fold."""
    nets: tuple[Sequential, ...]
    """Of each fold, corrected."""


def ranked_trials(
    first: Recipe, scaling: Standardize, parts: Parts, seed: int, tell: Callable[[str], None]
) -> list[Trial]:
    """The best first, or none with too little to hold out. Each length is a whole schedule of its own."""
    work = len(parts.train) * (tables.multiply_adds(first, parts.schema) + _WORK_TO_FEED)
    folds = _folds(parts, min(FOLDS, _CHEAP_WORK // (work * first.epochs)), seed)
    if (held_out := sum(len(val) for _, val in folds)) < _LEAST_HELD_OUT:
        return []
    where = f" in {len(folds)} folds" if len(folds) > 1 else ""
    tell(f"Comparing recipes on {held_out:,} validation samples{where}")
    longest = max(_FACTOR * first.epochs, min(4 * _CHEAP_WORK // (work * len(folds)), _MOST_EPOCHS))
    trials: dict[Recipe, Trial] = {}

    def is_affordable(recipe: Recipe) -> bool:
        """Bins triple the work of a step, so a large table cannot have them and more epochs too."""
        is_dear = recipe.bins and work * recipe.epochs > _MOST_WORK_WITH_BINS
        return recipe.epochs <= (first.epochs if is_dear else longest)

    def best_after(*recipes: Recipe) -> Recipe:
        new = [own for own in dict.fromkeys(recipes) if own not in trials and is_affordable(own)]
        trials.update(zip(new, _tried(new, folds, scaling, parts, seed), strict=True))
        return min(trials.values(), key=lambda trial: trial.loss).recipe

    def lasting(recipe: Recipe, steps: int) -> Recipe:
        """So many rungs longer or shorter, on a ladder through the first recipe's epochs."""
        rung = round(np.log(recipe.epochs / first.epochs) / np.log(_FACTOR)) + steps
        return replace(recipe, epochs=max(round(first.epochs * float(_FACTOR) ** rung), 1))

    best = best_after(first, lasting(first, -1), lasting(first, -2))
    if tables.has_long_tail(parts.train, parts.schema):
        best = best_after(replace(best, log_link=True))
    if bins := columns.bins_for(parts.train, scaling):  # with which a net overfits sooner
        binned = replace(best, bins=bins)
        best = best_after(binned, lasting(binned, -1)) if len(folds) > 1 else best_after(binned)
    while (better := best_after(lasting(best, 1), lasting(best, -1))) != best:
        best = better
    return sorted(trials.values(), key=lambda trial: trial.loss)


def _folds(parts: Parts, count: int, seed: int) -> list[Halves]:
    """Up to `count` of five. Much data needs only one, and the user's own validation part is the one."""
    if count > 1 and parts.val is None:
        try:
            return [(fold.train, fold.test) for fold in folds_of(parts, FOLDS, seed)[:count]]
        except ValueError:
            pass  # a single split may still be possible
    halves = parts.for_choosing(seed)
    return [(halves[0], portion(halves[1], 0, -(-len(halves[1]) // _MOST_HELD_OUT)))] if halves else []


def _tried(
    recipes: list[Recipe], folds: list[Halves], scaling: Standardize, parts: Parts, seed: int
) -> list[Trial]:
    orders = [
        Order(recipe, train, None if number else val, scaling, seed)
        for recipe in recipes
        for number, (train, val) in enumerate(folds)
    ]
    fitted, trials = iter(fit_each(orders, parts.schema) if orders else ()), []
    for recipe in recipes:
        nets, histories = zip(*[next(fitted) for _ in folds], strict=True)
        answers, targets = zip(*map(_held_out, nets, [val for _, val in folds]), strict=True)
        found, wanted = np.concatenate(answers), np.concatenate(targets)
        if parts.schema["classes"]:
            weights = class_weights(recipe, parts.train)
            correction, loss = best_correction(found, wanted, None if weights is None else weights[wanted])
            for net in nets:
                correction.apply(net)
        else:
            correction, loss = None, _unexplained(found, wanted)
        trials.append(Trial(recipe, loss, correction, histories[0], nets))
    return trials


def _held_out(net: Sequential, val: Dataset) -> tuple[Array, Array]:
    """The net's answers, and the right ones."""
    if (labels := val.class_labels() if net.classes else None) is not None:
        return net.predict_proba(val), labels
    kept = found[0] if (found := without_codes(val)) else slice(None)
    return net.predict(val).reshape(len(val), -1)[kept], targets_of(val)[kept]


def _unexplained(found: Array, wanted: Array) -> float:
    """Each target counts alike, whatever its unit. The worst errors are capped, or a glitch decides."""
    errors, variances = np.square(found - wanted), wanted.var(0)
    errors = np.minimum(errors, np.quantile(errors, 1 - TAIL, 0, method="lower"))
    return float((errors.mean(0) / np.where(variances > 0, variances, 1)).mean())
