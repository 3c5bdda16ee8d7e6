"""Whether a table with classes is a sensor log, of which one row tells little, and the window that suits it.

Long runs of one label are not enough, since any table may be sorted by it. Nor is drift, which dates and
sorting give too. A log has a fast and steady clock, or readings that swing to and fro.
"""

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence, hints
from sprat.data.tables.meaning.choice import Understood
from sprat.data.tables.meaning.columns import find_triads
from sprat.data.tables.meaning.timing import measure
from sprat.data.tables.reading.spool import changes, release

_SHORTEST, _USUAL, _LONGEST = 16, 128, 1024
_SECONDS = 2.5  # a few strides, or a gesture
_FAST, _SLOW = 4.5, 0.9  # rows a second. Between them the readings decide
_WINDOWS_A_CLASS = 16
_STRETCHES, _STRETCH = 48, 256


def window_for(understood: Understood) -> int | None:
    """None for an ordinary table."""
    data, labels, choice = understood
    if labels is None or labels.classes is None or not choice.numeric:
        return None
    if any(hints.calendar_place(name) is not None for name in [*choice.columns, *choice.roles]):
        return None
    codes = [labels.y, *(data.texts[name].codes for name in [*choice.groupings, *choice.categorical])]
    for own in codes:  # which spares most tables the rest
        if np.count_nonzero(np.diff(first := own[: evidence.MOST_ROWS])) * _SHORTEST > len(first):
            return None
    starts = np.unique(np.concatenate([data.origins.file_starts, data.restarts, *map(changes, codes)]))
    if len(starts) * _SHORTEST > len(data.numbers):
        return None
    step, is_steady = None, False
    if data.times is not None and choice.clock and not choice.clock.is_counter:
        timing = measure(data.times, starts, None)
        if not timing.steps:
            return None
        middle = sorted(timing.steps, key=lambda each: each.step)[len(timing.steps) // 2]
        step, is_steady = middle.step if choice.clock.seconds else None, middle.jitter < middle.step
        starts = np.union1d(starts, timing.gaps)
    if step and step * _SLOW > 1:
        return None
    lengths = np.diff(starts, append=len(data.numbers))
    is_labelled = ~labels.absent(starts)
    starts, lengths = starts[is_labelled], lengths[is_labelled]
    window = int(np.clip(2 ** np.round(np.log2(_SECONDS / step)), _SHORTEST, _LONGEST)) if step else _USUAL
    while window >= _SHORTEST and not _fits(window, lengths, labels.y[starts]):
        window //= 2
    if window < _SHORTEST:
        return None
    stretches = _stretches(data.numbers, starts, lengths)
    if np.mean([np.isnan(x).any(1).mean() for x in stretches]) * window > 1:  # few windows would be whole
        return None
    is_fast = step * _FAST < 1 if step else bool(find_triads(choice.columns))  # as motion is sampled
    return window if (is_steady and is_fast) or _swing(stretches) else None


def _fits(window: int, lengths: Array, classes: Array) -> bool:
    """Whether each class has most of its rows in runs of two windows or more, and enough of them.

    A class of a few rows, as a mistyped label makes, does not count.
    """
    classes = evidence.numbered(classes)
    rows, usable = np.bincount(classes, lengths), np.bincount(classes, lengths * (lengths >= 2 * window))
    is_enough = (usable >= np.maximum(rows / 2, _WINDOWS_A_CLASS * window / 2))[rows >= _SHORTEST]
    return bool(len(is_enough) > 1 and is_enough.all())


def _stretches(numbers: Array, starts: Array, lengths: Array) -> list[Array]:
    """Some from all over the data, each within one run."""
    length = min(_STRETCH, int(np.median(lengths[lengths >= 2 * _SHORTEST])))
    counts = lengths // length
    drawn = evidence.some_of(int(counts.sum()), _STRETCHES)
    runs = np.searchsorted(np.cumsum(counts), drawn, "right")
    firsts = starts[runs] + length * (drawn - (np.cumsum(counts) - counts)[runs])
    columns = evidence.some_of(numbers.shape[1], 16)
    found = [numbers[first : first + length, columns].astype(np.float64) for first in firsts]
    release(numbers)
    return found


def _swing(stretches: list[Array]) -> bool:
    """Whether most channels at times come back to where they were, as neither noise nor drift does."""
    swings = []
    for x in map(evidence.standardised, stretches):
        apart = np.nan_to_num([evidence.roughness(x, lag=lag) for lag in range(1, len(x) // 4)])
        falls = (np.maximum.accumulate(apart) - 2 * apart).max(0)  # to well under half of a peak
        is_reading = np.count_nonzero(np.diff(np.sort(x, 0), axis=0), axis=0) >= 8  # and no setting
        swings.append(is_reading & (falls > 4 / len(x) ** 0.5))
    return bool(np.mean(np.mean(swings, 0) > 0.12) > 0.5)
