"""Ways to divide samples so that nothing in the test part has been seen in training."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.split import split_indices
from sprat.data.tables.meaning.naming import PART_NAMES
from sprat.randomness import Stream, derive

SAMPLES_AT_ONCE = 1 << 20


class Division(NamedTuple):
    """Which of some samples go to each side. Those in a gap go to neither."""

    train: Array
    test: Array
    rule: str
    kind: str = "random"
    """Or "given", "group", "recording" or "time"."""
    group: str | None = None
    """The column whose values stay on one side."""


def by_folder(samples: Array, parts: Array) -> Division | None:
    """The user's own test/, or without it val/."""
    if parts.min() == parts.max():
        return None
    tested = parts == parts.max()
    return Division(
        samples[~tested], samples[tested], f"by folder: {PART_NAMES[parts.max()]}/ is held out", "given"
    )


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
        samples[~tested],
        samples[tested],
        f"by {noun}: {held.sum():,} of {present.sum():,} are held out",
        "group",
    )


def at_random(samples: Array, labels: Array | None, ratio: float, seed: int) -> Division:
    """Very many samples are split a part at a time, since a split needs several arrays of their length."""
    parts = len(samples) // SAMPLES_AT_ONCE + 1
    tested = np.zeros(len(samples), bool)
    for part in range(parts):
        own = slice(part, None, parts)
        key = seed if parts == 1 else derive(seed, Stream.SPLIT, part)
        _, test = split_indices(len(tested[own]), ratio, key, None if labels is None else labels[own])
        tested[own][test] = True
    rule = "at random by row" + ("" if labels is None else ", stratified by class")
    return Division(samples[~tested], samples[tested], rule)


def with_copies(samples: Array, labels: Array | None, originals: Array, ratio: float, seed: int) -> Division:
    """At random, and then each sample joins the one at its position in `originals`."""
    firsts = np.flatnonzero(originals == np.arange(len(originals)))
    return followed(
        at_random(firsts, None if labels is None else labels[firsts], ratio, seed), samples, originals
    )


def followed(division: Division, samples: Array, originals: Array) -> Division:
    """From a division of the positions that are their own originals to one of all the samples."""
    sides = np.zeros(len(samples), np.int8)
    sides[division.train], sides[division.test] = 1, 2
    sides, copies = sides[originals], np.count_nonzero(originals != np.arange(len(originals)))
    rule = f"{division.rule}, with {copies:,} copies kept beside their originals"
    return division._replace(train=samples[sides == 1], test=samples[sides == 2], rule=rule)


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


def last_units(samples: Array, units: Array, ratio: float, gap: int = 0) -> tuple[Array, Array]:
    """The last of the units, which are in runs, are tested. `gap` before those are on neither side."""
    starts = np.flatnonzero(np.diff(units)) + 1
    cut = int(np.abs(starts - (1 - ratio) * len(samples)).argmin())
    return samples[: starts[max(cut - gap, 0)]], samples[starts[cut] :]


def stretches(places: Array, least: int = 1) -> Array:
    """Blocks of neighbours in time, which are about independent where single samples are not."""
    return np.argsort(np.argsort(places, kind="stable")) // max(int(len(places) ** 0.5), least, 1)


def has_all(labels: Array | None, own: Array | None, least_share: float = 0.0) -> bool:
    """Whether `own` has each class that makes up more than `least_share` of `labels`."""
    if labels is None or own is None:
        return True
    counts = np.bincount(labels)
    return bool(np.bincount(own, minlength=len(counts))[counts > least_share * len(labels)].all())


def each_class(labels: Array | None, count: int) -> Iterator[Array]:
    """The positions of each class's samples, in order."""
    if labels is None:
        yield np.arange(count)
    else:
        order = np.argsort(labels, kind="stable")
        yield from np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def joined(sides: list[tuple[Array, Array]], rule: str, kind: str = "time") -> Division:
    train, test = (np.sort(np.concatenate(side)) for side in zip(*sides, strict=True))
    if not len(test):
        raise ValueError(
            "There is too little data to test on samples that share nothing with training. Record more, or "
            "cut the recordings with a shorter window=."
        )
    return Division(train, test, rule, kind)
