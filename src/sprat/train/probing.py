"""Telling by its output whether a user's code still does the same, though it may draw at random."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from sprat.arrays import Array, as_array
from sprat.data.loading.held import generators, seeded
from sprat.graph.variable import made_once

_RUNS, _PLACES = 16, 1024
"""All of 16 draws lie to one side of 16 more by chance once in 3e8 times, so at some place once in 3e5."""


class Probe:
    """`outputs` runs the code, and `owner` holds its random generators.

    Output that repeats once the generators are seeded is known by its digest. Any other is known by the
    ranges that its values cover in several runs.
    """

    def __init__(self, outputs: Callable[[], Iterator[Any]], owner: object) -> None:
        self._outputs, self._generators = outputs, generators(owner)
        self._digest = self._digested()

    def record(self) -> Any:
        """Plain JSON, for `matches`."""
        return self._digest if self._digest == self._digested() else self._ranges.tolist()

    def matches(self, record: Any) -> bool:
        if not isinstance(record, list):
            return bool(record == self._digest)
        (low, high), (own_low, own_high) = np.array(record, np.float64), self._ranges
        return bool(((low <= own_high) & (own_low <= high)).all())

    def is_random(self) -> bool:
        return self._digest != self._digested(1)

    def _digested(self, key: int = 0) -> str:
        digest = hashlib.sha256()
        with seeded(self._generators, key):
            for array in _arrays(self._outputs()):
                digest.update(str(array.shape).encode() + array.tobytes())
        return digest.hexdigest()

    @made_once
    def _ranges(self) -> Array:
        """The least and the most of: values at fixed places, their mean and spread, and the noise's size."""
        runs = [self._values(key) for key in range(_RUNS + 1)]
        figures = [[*run, run.mean(), run.std(), np.abs(run - last).mean()] for last, run in pairwise(runs)]
        return np.array([np.min(figures, 0), np.max(figures, 0)])

    def _values(self, key: int) -> Array:
        with seeded(self._generators, key):
            parts = [_thinned(array.ravel()) for array in _arrays(self._outputs())]
        values = np.nan_to_num(_thinned(np.concatenate(parts)))
        return np.resize(values, _PLACES).astype(np.float64)


def _thinned(values: Array) -> Array:
    """Steps of the golden ratio never fall in with a row's length."""
    if len(values) <= _PLACES:
        return values
    return values[(np.arange(_PLACES) * 0.6180339887498949 % 1 * len(values)).astype(np.int64)]


def _arrays(output: Any) -> Iterator[Array]:
    """Its numbers, as float32 copies. Text counts as its bytes."""
    if isinstance(output, Mapping | Iterator | tuple | list):
        for part in output.values() if isinstance(output, Mapping) else output:
            yield from _arrays(part)
    elif isinstance(output, str | bytes):
        yield np.array(list(output.encode() if isinstance(output, str) else output), np.float32)
    elif (array := as_array(output)).dtype.kind in "fiub":
        with np.errstate(over="ignore"):
            values = array.astype(np.float32)
        yield values
