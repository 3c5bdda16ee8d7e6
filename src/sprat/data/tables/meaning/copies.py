"""Samples that are there twice. With one on each side of a split, a model is scored on its memory."""

import math

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence
from sprat.data.tables.reading.spool import release, sweep

HARMLESS_SHARE = 0.02
_COMMON_SHARE = 0.05
_KEYS_TO_SORT = 1 << 20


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
    """For each of the rows, the position of the first that equals it. None if copies do not matter."""
    if not _do_matter(arrays, rows, labels):
        return None
    # Copies share their key, so one share of the keys is sorted at a time, and then gives way to positions.
    shares = min(len(rows) // _KEYS_TO_SORT + 1, 255)
    found, share_of = np.empty(len(rows), np.int64), np.empty(len(rows), np.uint8)
    for part in sweep(rows):
        found[part] = digests(arrays, rows[part]).view(np.int64)
        share_of[part] = (found[part] >> 40) % shares
    for share in range(shares):
        if len(places := np.flatnonzero(share_of == share)):
            _, firsts, kinds, sizes = np.unique(
                found[places], return_index=True, return_inverse=True, return_counts=True
            )
            found[places] = np.where(_are_common(sizes, len(rows))[kinds], places, places[firsts][kinds])
    return found


def _are_common(sizes: Array, count: int) -> Array:
    """A row of zeros may be far commoner than the rest, and is then as common in new data."""
    return np.asarray(sizes > max(_COMMON_SHARE * count, 4 * float(np.median(sizes))))


def _do_matter(arrays: list[Array], rows: Array, labels: Array | None) -> bool:
    """Rows also repeat because their columns take few values, and will then repeat in new data too."""
    count, every, kept = len(rows), len(rows) // _KEYS_TO_SORT + 1, []
    for part in sweep(rows):  # copies share their key, so a share of the keys shows how many there are
        keys = digests(arrays, rows[part])
        kept.append(keys[(keys >> np.uint64(40)) % np.uint64(every) == 0])
    sizes = np.unique(np.concatenate(kept), return_counts=True)[1]
    if not len(sizes) or len(sizes) * every < 4 * (2 if labels is None else int(labels.max()) + 1):
        return False
    share = (sizes[~_are_common(sizes, count)] - 1).sum() / sizes.sum()
    if share <= HARMLESS_SHARE:
        return False
    some = rows[evidence.some_of(count, 1000)]
    ties = np.unique(digests(arrays, some), return_counts=True)[1]
    of_copies = _share_of_ties(np.where(_are_common(ties, len(some)), 1, ties))
    chance = math.prod(_chance_of_a_match(array, some, of_copies) for array in arrays)
    return bool(2 * chance * len(sizes) * every < share)


def _share_of_ties(counts: Array) -> float:
    return float(counts @ (counts - 1) / (counts.sum() * (counts.sum() - 1)))


def _chance_of_a_match(array: Array, rows: Array, of_copies: float) -> float:
    """That two rows would be equal if the columns were independent. `of_copies` of the pairs are copies."""
    values = array[rows].reshape(len(rows), -1)
    chance = 1.0
    for column in values.T[:: values.shape[1] // 256 + 1]:
        distinct, counts = np.unique(column.astype(np.float64), return_counts=True)
        gaps = np.diff(distinct[np.isfinite(distinct)])
        # No ties are seen where one column tells the rows apart, but its last digit still limits it.
        seen = max(_share_of_ties(counts) - of_copies, 0.0)
        chance *= max(seen, 2 * gaps.min() / (gaps.sum() + gaps.min())) if len(gaps) > 2 else seen
    return chance


def merged(units: Array, keys: Array) -> Array:
    """`units`, which are in runs, with one number for those whose samples have the same keys."""
    starts = np.flatnonzero(np.diff(units, prepend=-1))
    _, first, kind = np.unique(np.add.reduceat(keys, starts), return_index=True, return_inverse=True)
    return np.repeat(units[starts][first[kind]], np.diff(starts, append=len(units)))
