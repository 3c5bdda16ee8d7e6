"""scikit-learn's rule for when to stop, and the samples that it holds out for that."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import train_test_split

from sprat.arrays import Array


class Samples(NamedTuple):
    x: Any
    y: Array
    weights: Array | None

    def take(self, rows: Array) -> "Samples":
        return Samples(self.x[rows], self.y[rows], None if self.weights is None else self.weights[rows])


def hold_out(samples: Samples, share: float, random: np.random.RandomState, binary: bool) -> list[Samples]:
    """The part to train on and the part to score. Only two classes keep their shares, where they can."""
    count, held = len(samples.y), math.ceil(share * len(samples.y))
    if held < 2:
        raise ValueError("The validation set is too small. Raise validation_fraction, or give more data.")
    stratifies = binary and min(count - held, *np.unique(samples.y, return_counts=True)[1]) >= 2
    rows = train_test_split(
        np.arange(count), test_size=share, random_state=random, stratify=samples.y if stratifies else None
    )
    parts = [samples.take(own) for own in rows]
    if not all(part.weights is None or part.weights.any() for part in parts):
        raise ValueError("The validation set, or the rest, has no weight. Drop the samples that weigh zero.")
    return parts


class Patience:
    """Counts the epochs in a row whose scores have not beaten the best. It outlasts a warm start."""

    def __init__(self, validates: bool) -> None:
        self.validates = validates
        self.best, self.waited = -math.inf, 0
        self.scores: list[float] = []

    def is_best(self, score: float, tolerance: float) -> bool:
        self.scores.append(score)
        self.waited = self.waited + 1 if score < self.best + tolerance else 0
        best, self.best = self.best, max(self.best, score)
        return score > best
