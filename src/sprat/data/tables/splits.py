"""Ways to divide samples so that nothing in the test part has been seen in training."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array, real_number
from sprat.data.split import split_indices
from sprat.data.tables.paths import PART_NAMES
from sprat.randomness import check_seed


class Division(NamedTuple):
    """Which of some samples go to each side. Those in a gap go to neither."""

    train: Array
    test: Array
    rule: str


def check_split(count: int, ratio: float, seed: int) -> None:
    check_seed(seed)
    if not 0 < real_number(ratio, "test_ratio") < 1:
        raise ValueError(f"test_ratio must lie between 0 and 1, not {ratio}.")
    if count < 2:
        raise ValueError(f"A split needs at least two samples, not {count}.")


def by_folder(samples: Array, parts: Array) -> Division | None:
    """The user's own test/, or without it val/."""
    if parts.min() == parts.max():
        return None
    tested = parts == parts.max()
    return Division(samples[~tested], samples[tested], f"by folder: {PART_NAMES[parts.max()]}/ is held out")


def by_unit(
    samples: Array, labels: Array | None, units: Array, noun: str, ratio: float, seed: int
) -> Division | None:
    """Whole units on each side, if there are several."""
    if (units == units[0]).all():
        return None
    train, test = split_indices(len(samples), ratio, seed, labels, units)
    rule = f"by {noun}: {len(np.unique(units[test])):,} of {len(np.unique(units)):,} are held out"
    return Division(samples[train], samples[test], rule)


def by_time(samples: Array, starts: Array, length: int, gap: int, ratio: float) -> tuple[Array, Array]:
    """The last samples are tested. Training ends `gap` rows before them, if that leaves any of it.

    Each sample covers `length` rows from its entry in `starts`, which is in order.
    """
    for margin in (gap, 0):
        for tested in range(max(round(len(samples) * ratio), 1), 0, -1):
            trained = np.searchsorted(starts, starts[-tested] - length - margin, "right")
            if trained >= tested or (trained and ratio > 0.25):
                return samples[:trained], samples[-tested:]
    return samples, samples[:0]


def each_class(labels: Array | None, count: int) -> Iterator[Array]:
    """The positions of each class's samples, in order."""
    if labels is None:
        yield np.arange(count)
    else:
        order = np.argsort(labels, kind="stable")
        yield from np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def joined(sides: list[tuple[Array, Array]], rule: str) -> Division:
    train, test = (np.concatenate(side) for side in zip(*sides, strict=True))
    if not len(test):
        raise ValueError(
            "There is too little data to test on samples that share nothing with training. Record more, or "
            "cut the recordings with a shorter window=."
        )
    return Division(train, test, rule)
