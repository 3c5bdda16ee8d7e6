"""One net that answers as many do together, so that a chip gets their steadiness at the size of one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sprat import ops
from sprat.arrays import Array
from sprat.data import Dataset, TensorDataset
from sprat.tasks.recipes.columns import widths_of
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.scaling import inputs_of
from sprat.tasks.recipes.stopping import FOLDS, Trial
from sprat.tasks.sources.parts import Parts

_MOST_TRIALS, _NEARLY_AS_GOOD = 3, 1.05
_MOST_ROWS, _ROWS_A_SAMPLE = 20_000, 80
_MOST_SWAPPED = 0.4  # of a row's columns
_EPOCHS, _BATCH_SIZE = 8, 64


def lesson(trials: Sequence[Trial], first: Recipe, parts: Parts, seed: int) -> tuple[Recipe, Dataset] | None:
    """Made-up rows with the mean answer of the best trials' nets, and the recipe that learns them.

    Only for a small table that cannot be trained on for long: its nets differ most, and copying them is easy.
    """
    best = trials[0]
    if len(best.nets) < FOLDS or best.recipe.epochs > first.epochs:
        return None
    good = [trial for trial in trials[:_MOST_TRIALS] if trial.loss <= _NEARLY_AS_GOOD * best.loss]
    teachers, x = [net for trial in good for net in trial.nets], _mixed_rows(parts, seed)
    y = sum(net.forward(x) for net in teachers) / len(teachers)
    recipe = replace(
        best.recipe,
        epochs=_EPOCHS,
        batch_size=_BATCH_SIZE,
        dropout=0.0,
        bins=max(trial.recipe.bins for trial in good),
        teachers=len(teachers),
    )
    return recipe, TensorDataset(x, ops.softmax(y) if parts.schema["classes"] else y)


def _mixed_rows(parts: Parts, seed: int) -> Array:
    """Training rows, each with some columns of another. The inputs of a category move together."""
    x, rng = inputs_of(parts.train).astype(np.float32), np.random.default_rng(seed)
    count, widths = min(_ROWS_A_SAMPLE * len(x), _MOST_ROWS), widths_of(parts.schema)
    is_swapped = rng.random((count, len(widths))) < _MOST_SWAPPED * rng.random((count, 1))
    own, other = x[np.arange(count) % len(x)], x[rng.integers(len(x), size=count)]
    return np.where(is_swapped.repeat(widths, 1), other, own)
