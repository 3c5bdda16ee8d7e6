"""Every random order in Sprat, as a function of a seed and of what it is for."""

import enum
import functools

import numpy as np
from numpy.typing import NDArray

from sprat.arrays import whole_number
from sprat.compiler import ANY, I64, Routine, integer, slot
from sprat.kernels.random import mix, permute, permute_rows


class Stream(enum.IntEnum):
    """Keeps the uses of one seed apart. Stored loader states and checkpoints rely on these numbers."""

    SHUFFLE = 0
    SPLIT = 1
    WEIGHTS = 2
    DROPOUT = 3
    AUGMENT = 4
    SAMPLING = 5


def check_seed(seed: int) -> int:
    return whole_number(seed, "seed", 0)


def derive(seed: int, stream: Stream, *counters: int) -> int:
    """A key that fits an int64. Counters are mixed, never added, so neighbouring seeds share nothing."""
    return functools.reduce(mix, (seed, int(stream), *counters), 0) >> 1


@functools.cache
def _permute() -> Routine:
    return Routine(permute, slot((ANY,), I64), integer(0), integer(0))


def permutation(count: int, key: int) -> NDArray[np.int64]:
    order = np.empty(count, np.int64)
    _permute()(order, len(order), key)
    return order


@functools.cache
def _permute_rows() -> Routine:
    return Routine(permute_rows, slot((ANY,), I64), *[integer(0)] * 5)


def shuffles(count: int, seed: int, epochs: range, pitch: int) -> NDArray[np.int64]:
    """For each epoch a row of `pitch`: `permutation(count, derive(seed, SHUFFLE, epoch))`, then zeros."""
    orders, key = np.zeros((len(epochs), pitch), np.int64), mix(mix(0, seed), int(Stream.SHUFFLE))
    _permute_rows()(orders, len(epochs), pitch, count, key, epochs.start)
    return orders
