"""Gaps in time, and the sample rate."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning.schema import RecordingsSchema
from sprat.data.tables.reading.clock import DAY
from sprat.data.tables.reading.origins import Origins
from sprat.data.tables.reading.spool import release

ROWS_AT_ONCE = 1 << 20
ROWS_FOR_A_RATE = 32


class Stretch(NamedTuple):
    first: int
    rows: int
    step: float
    """The mean."""
    jitter: float
    """The range of the usual steps."""

    @property
    def doubt(self) -> float:
        """The share by which the mean step may be off by chance: about three standard errors."""
        return float(self.jitter / self.step / self.rows**0.5)


class Timing(NamedTuple):
    gaps: Array
    """The rows that follow a gap or a step back."""
    pauses: Array
    """Those of them where recording stopped, and did not just lose a few samples."""
    steps: list[Stretch]


def measure(times: Array, starts: Array, max_gap: float | None) -> Timing:
    """Judge each stretch, from one of `starts` to the next, by its own usual step."""
    gaps, pauses, steps = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], []
    for start, stop in itertools.pairwise([*starts.tolist(), len(times)]):
        for first in range(start, stop - 1, ROWS_AT_ONCE):
            stretch = times[first : min(first + ROWS_AT_ONCE + 1, stop)]
            jumps = stretch[1:] - stretch[:-1]
            least, most = jumps.min(), jumps.max()
            if least > 0 and most <= min(2.5 * least, math.inf if max_gap is None else max_gap):
                steps.append(Stretch(first, len(stretch), float(jumps.mean()), float(most - least)))
                continue  # the usual case, which needs no sorting
            timed = np.flatnonzero(np.isfinite(stretch))
            ticks = np.flatnonzero(np.diff(stretch[timed])) + 1
            if not len(ticks):
                continue
            # A coarse clock shows one time for several rows, so a tick is shared among them.
            jumps = stretch[timed[ticks]] - stretch[timed[ticks - 1]]
            held = np.diff(timed[ticks], prepend=0, append=len(stretch))
            each = jumps / np.maximum(held[:-1], held[1:])
            ordered = np.sort(np.abs(each))
            low, usual, high = (ordered[int((len(ordered) - 1) * share)] for share in (0.1, 0.5, 0.9))
            # Twice the usual step is no gap, because a clock that rounds its times shows such steps.
            # Nor is a long step that is common, as where samples arrive in packets.
            limit = 2.5 * usual + 3 * (high - low)
            broken = (jumps < 0) | (each > limit) if max_gap is None else np.abs(jumps) > max_gap
            gaps.append(first + timed[ticks[broken]])
            pauses.append(first + timed[ticks[broken & ((jumps < 0) | (each > 50 * usual))]])
            even = (jumps > 0) & (each <= limit)
            even[0] &= len(even) == 1 or held[0] == 1  # the first time may have begun before the file
            if even.any():
                mean = float(jumps[even].sum() / held[:-1][even].sum())
                steps.append(Stretch(first, len(stretch), mean, float(high - low)))
        if stop - start > ROWS_AT_ONCE:
            release(times)
    return Timing(np.concatenate(gaps), np.concatenate(pauses), steps)


def common_step(
    timing: Timing, in_seconds: bool, origins: Origins, tolerance: float, like: RecordingsSchema | None
) -> float:
    """The time step that all stretches share, as must the schema `like`."""
    long = [each for each in timing.steps if each.rows >= ROWS_FOR_A_RATE]
    steps = sorted(long if 2 * len(long) >= len(timing.steps) else timing.steps, key=lambda each: each.step)
    middle = steps[len(steps) // 2]
    others = [(s.step, s.doubt, in_seconds, f"from {origins.place(s.first)}") for s in (steps[0], steps[-1])]
    if like and like.time_step:
        # A rate that the user has stated says nothing of the clock's unit.
        was_in_seconds = math.isclose(like.time_step * (like.sample_rate or 0), 1, rel_tol=0.5)
        others.append((like.time_step, 0, was_in_seconds, "in the model's training data"))
    for step, doubt, known, where in others:
        ratio = abs(math.log(step / middle.step))
        if known != in_seconds:  # a clock of unknown unit may count in days, seconds, ms, µs or ns
            ratio = min(abs(math.remainder(ratio, math.log(1000))), abs(ratio - math.log(DAY)))
        if ratio > math.log1p(tolerance) + min(doubt + middle.doubt, 2 * tolerance) + 1e-9:
            raise ValueError(
                f"The sample rate differs: {_describe(middle.step, in_seconds)} from "
                f"{origins.place(middle.first)}, but {_describe(step, known)} {where}. A model learns one "
                "rate. Resample to it, or raise rate_tolerance= if the difference is harmless."
            )
    return middle.step


def _describe(step: float, in_seconds: bool) -> str:
    return f"{1 / step:.4g} Hz" if in_seconds else f"a time step of {step:.4g}"
