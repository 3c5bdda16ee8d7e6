"""Samples that are there twice. With one on each side of a split, a model is scored on its memory."""

import math

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading.spool import release, sweep

MOST_TO_COMPARE = 1 << 20  # a small net cannot learn more samples by heart
HARMLESS_SHARE = 0.02
_COMMON_SHARE = 0.05


def digests(arrays: list[Array], rows: Array) -> Array:
    """For each of the rows, a number that is equal where all the arrays are."""
    total, random = np.zeros(len(rows), np.uint64), np.random.default_rng(0)
    for array in arrays:
        word = np.dtype(f"u{math.gcd(array[:1].nbytes, 4)}")
        width = array[:1].nbytes // word.itemsize
        weights = random.integers(0, 1 << 64, width, np.uint64) | np.uint64(1)
        for part in sweep(rows, row_bytes=8 * width) if width else ():
            total[part] += (
                np.ascontiguousarray(array[rows[part]]).ravel().view(word).reshape(-1, width) @ weights
            )
            release(array)
    return total


def originals(arrays: list[Array], rows: Array, labels: Array | None) -> Array | None:
    """For each of the rows, the position of the first that equals it. None if copies do not matter.

    Rows also repeat because their columns take few values, and will then repeat in new data too.
    """
    count = len(rows)
    if count > MOST_TO_COMPARE:
        return None
    keys = digests(arrays, rows)
    if np.count_nonzero(np.diff(np.sort(keys)) == 0) <= HARMLESS_SHARE * count:
        return None
    _, first, kind, sizes = np.unique(keys, True, True, True)
    is_common = sizes[kind] > max(_COMMON_SHARE * count, 4)  # such as a row of zeros
    found = np.where(is_common, np.arange(count), first[kind])
    copies = np.count_nonzero(found != np.arange(count))
    if copies <= HARMLESS_SHARE * count or len(first) < 4 * (2 if labels is None else len(np.unique(labels))):
        return None
    some = rows[:: count // 1000 + 1]
    chance = math.prod(_chance_of_a_match(array, some) for array in arrays)
    return found if chance * count**2 < copies else None


def _chance_of_a_match(array: Array, rows: Array) -> float:
    """That two rows would be equal if the columns were independent."""
    values = array[rows].reshape(len(rows), -1)
    columns = values.T[:: values.shape[1] // 256 + 1]
    return math.prod(float(((np.unique(c, return_counts=True)[1] / len(c)) ** 2).sum()) for c in columns)


def merged(units: Array, keys: Array) -> Array:
    """`units`, which are in runs, with one number for those whose samples have the same keys."""
    starts = np.flatnonzero(np.diff(units, prepend=-1))
    _, first, kind = np.unique(np.add.reduceat(keys, starts), True, True)
    return np.repeat(units[starts][first[kind]], np.diff(starts, append=len(units)))
