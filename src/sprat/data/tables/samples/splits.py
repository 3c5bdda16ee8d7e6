"""Ways to divide samples so that nothing in the test part has been seen in training."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array, real_number
from sprat.data.split import split_indices
from sprat.data.tables.meaning.paths import PART_NAMES
from sprat.randomness import Stream, check_seed, derive

SAMPLES_AT_ONCE = 1 << 20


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
    # Of very many samples, some are enough to choose the units by.
    some = np.arange(0, len(samples), len(samples) // SAMPLES_AT_ONCE + 1)
    if (units[some] == units[0]).all():
        some = np.append(some, np.argmax(units != units[0]))
    test = split_indices(len(some), ratio, seed, None if labels is None else labels[some], units[some])[1]
    present, held = np.zeros((2, units.max() + 1), bool)
    present[units] = held[units[some[test]]] = True
    tested = held[units]
    return Division(
        samples[~tested], samples[tested], f"by {noun}: {held.sum():,} of {present.sum():,} are held out"
    )


def at_random(samples: Array, labels: Array | None, ratio: float, seed: int) -> Division:
    """Very many samples are split a part at a time, since a split needs several arrays of their length."""
    parts = len(samples) // SAMPLES_AT_ONCE + 1
    tested = np.zeros(len(samples), bool)
    for part in range(parts):
        own = slice(part, None, parts)
        key = seed if parts == 1 else derive(seed, Stream.SPLIT, part)
        tested[own][
            split_indices(len(tested[own]), ratio, key, None if labels is None else labels[own])[1]
        ] = True
    rule = "at random by row" + ("" if labels is None else ", stratified by class")
    return Division(samples[~tested], samples[tested], rule)


def with_copies(samples: Array, labels: Array | None, originals: Array, ratio: float, seed: int) -> Division:
    """At random, and then each sample joins the one at its position in `originals`."""
    firsts = np.unique(originals)
    division = at_random(firsts, None if labels is None else labels[firsts], ratio, seed)
    tested = np.isin(originals, division.test)
    rule = f"{division.rule}, with {len(samples) - len(firsts):,} copies kept beside their originals"
    return Division(samples[~tested], samples[tested], rule)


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
    train, test = (np.sort(np.concatenate(side)) for side in zip(*sides, strict=True))
    if not len(test):
        raise ValueError(
            "There is too little data to test on samples that share nothing with training. Record more, or "
            "cut the recordings with a shorter window=."
        )
    return Division(train, test, rule)
