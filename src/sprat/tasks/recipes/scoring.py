"""The losses that recipes train on and are scored by."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.nn import Module
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.sources.portions import class_counts, runs
from sprat.train.evaluation import Evaluation
from sprat.train.optimizers import Adam
from sprat.train.trainer import Trainer

LOSSES = {"classes": "cross_entropy", "binary": "binary_cross_entropy", "values": "mse"}


def class_weights(recipe: Recipe, dataset: Dataset) -> Array | None:
    """If the recipe asks for balance, those with which each class counts alike."""
    if not recipe.balance:
        return None
    counts = class_counts(dataset)
    return np.asarray(counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1))


def score(
    model: Module, dataset: Dataset, threads: int | None = None, weights: Array | None = None
) -> Evaluation:
    """The plain loss, without label smoothing, and for regression in the target's own unit."""
    return evaluated(
        Trainer(model, Adam(), LOSSES[model.task], threads=threads, class_weights=weights), dataset
    )


def evaluated(trainer: Trainer, dataset: Dataset) -> Evaluation:
    return joined([trainer.evaluate(run) for run in runs(dataset)])


def joined(results: Sequence[Evaluation]) -> Evaluation:
    """Of all their samples, one after the other."""
    has_chances = all(result.probabilities is not None for result in results)
    names = "targets", "predictions", *["probabilities"] * has_chances
    arrays: dict[str, Any] = {name: np.concatenate([vars(r)[name] for r in results]) for name in names}
    loss = sum(result.loss * len(result.targets) for result in results) / len(arrays["targets"])
    return replace(results[0], loss=loss, **{"probabilities": None} | arrays)
