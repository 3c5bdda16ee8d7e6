"""Finding the words, barks or knocks in recordings that are mostly pauses, which belong to no class."""

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading.spool import Spool, release, sweep

_STEPS = 16  # of a clip
_LONGEST_BREAK = 4  # steps, within one sound
_LEAST_CONTRAST, _SPAN = 100, 1000  # 20 dB above the pauses, and 30 dB below the loudest
_NEGLECTED = 0.02  # of the steps, so that one bang makes no pause of all the rest


def without_pauses(x: Array, files: Array, starts: Array) -> tuple[Array, Array, Array] | None:
    """What `cut` gave, with such files cut again around each of their sounds. None if there are none."""
    window = x.shape[1]
    if (step := window // _STEPS) < 2:
        return None
    powers = np.concatenate([x[some, : step * _STEPS].reshape(-1, _STEPS, step).var(2) for some in sweep(x)])
    rows = np.split(np.arange(len(x)), np.flatnonzero(np.diff(files)) + 1)
    found = [_starts(powers[own].ravel(), window) if len(own) > 1 else None for own in rows]
    if all(own is None for own in found):
        return None
    spool, kept = Spool(np.float32, window, 1), list[tuple[int, int]]()
    for own, firsts in zip(rows, found, strict=True):
        readings = x[own[0] : own[-1] + 1].reshape(-1, 1)
        for first in starts[own] if firsts is None else firsts:
            spool.append(readings[None, max(first, 0) :][:, :window])
            kept.append((files[own[0]], first))
        release(x)
    files, starts = np.array(kept).T
    return spool.finish(), files, starts


def _starts(powers: Array, window: int) -> Array | None:
    """Of clips with a sound in their middle, or of several in a row for a longer one."""
    pause, loudest = np.quantile(powers, [0.25, 1 - _NEGLECTED])
    loud = np.flatnonzero(powers > max(np.sqrt(pause * loudest), loudest / _SPAN))
    if loudest <= _LEAST_CONTRAST * pause or 2 * len(loud) > len(powers):
        return None
    starts = []
    for sound in np.split(loud, np.flatnonzero(np.diff(loud) > _LONGEST_BREAK + 1) + 1):
        count = max(round((sound[-1] + 1 - sound[0]) / _STEPS), 1)
        starts += [(sound[0] + sound[-1] + 1) / 2 / _STEPS - count / 2 + k for k in range(count)]
    return np.unique(np.rint(np.clip(starts, 0, len(powers) // _STEPS - 1) * window).astype(np.int64))
