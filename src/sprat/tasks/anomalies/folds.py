"""Holding out normal samples in turn, without leaks, for a threshold."""

import math
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.data.tables.samples import splits
from sprat.randomness import Stream, derive, permutation
from sprat.tasks.sources.apart import blocks_of, overlap

_FOLDS = 5


class Folds(NamedTuple):
    """Each array has an entry a sample."""

    numbers: Array
    is_late: Array
    """Whether it is in the last fifth of its class. None is, where the samples are independent."""
    places: Array
    reach: int
    """How many later places overlap each."""

    def clear_of(self, is_held: Array) -> Array:
        """Which samples are not held out, and overlap none that is."""
        held, places = self.places[is_held], self.places
        return np.asarray(
            np.searchsorted(held, places - self.reach) == np.searchsorted(held, places + self.reach, "right")
        )


def folds_of(train: Dataset, schema: Schema, rows: Array, labels: Array, seed: int) -> Folds:
    """Groups, recordings or stretches of time are dealt out in turn, so that each fold sees every mode."""
    reach = math.ceil(schema["window"] / schema["step"]) - 1 if "step" in schema else overlap(train, schema)
    is_late = np.zeros(len(rows), bool)
    if (blocks := blocks_of(train, schema)) is None:
        return Folds(permutation(len(rows), derive(seed, Stream.SPLIT, 2)) % _FOLDS, is_late, rows, reach)
    numbers = blocks.numbers[rows].astype(np.int64)
    for own in splits.each_class(labels, len(rows)):
        is_late[own[len(own) - len(own) // _FOLDS :]] = True
        if not np.ptp(numbers[own]):  # held out as a whole, it would be unknown
            numbers[own] = numbers.max() + 1 + splits.stretches(own, reach + 1)
    return Folds(np.unique(numbers, return_inverse=True)[1] % _FOLDS, is_late, rows, reach)
