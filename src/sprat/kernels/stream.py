"""The bookkeeping of a stream, and the decision that makes events of probabilities.

Times are counted in readings, and only ever count down, so nothing overflows. Floats are handled by their
bits, so that every chip decides alike, and one without an FPU needs no float routine.
"""

import operator
from typing import NamedTuple

from sprat.compiler import (
    F32,
    I32,
    I64,
    U32,
    Index,
    Operand,
    Tensor,
    Value,
    Var,
    blocks,
    constant,
    loop,
    maximum,
    minimum,
    scratch,
    when,
    where,
)
from sprat.compiler.ir import conform
from sprat.kernels.copy import copy
from sprat.kernels.int8.ends import as_floats
from sprat.kernels.reduce import fold

NONE = -1
CHANCE_BITS = 30  # a probability of 1 is 2 to this power
_MOVED_AT_ONCE = 8


class Rule(NamedTuple):
    """It is read at run time, so that firmware may change it."""

    threshold: Tensor
    smoothing: Tensor
    dead_time: Tensor
    background: Tensor  # for each class, whether it is no event


class Memory(NamedTuple):
    smoothed: Tensor
    average: Tensor  # the same in fixed point
    current: Tensor  # the class last reported, until background has been likeliest
    wait: Tensor  # what is left of the dead time


def append(kept: Tensor, fresh: Tensor) -> None:
    """Drops the oldest values, to make room for the new ones at the end."""
    kept, old = kept.reshape(-1), kept.size - fresh.size
    for span in blocks(old, _MOVED_AT_ONCE):
        places = [Index.of(span.start) + k for k in range(span.length)]
        for place, value in zip(places, [kept[place + fresh.size] for place in places], strict=True):
            kept[place] = value
    copy(kept.at(slice(old, None)).reshape(*fresh.shape), fresh)


def _flaw(x: Value) -> Value:
    """Its top bit is set for NaN and infinity alone, whose exponent is all ones."""
    return (x.view(U32) & 0x7F800000) + 0x800000


def _is_finite(x: Tensor) -> Value:
    return fold(x.size, lambda k: _flaw(x[k]), operator.or_, constant(0, U32)) < 2**31


def screen(blind: Tensor, readings: Tensor, window: int) -> None:
    """`blind` counts the window's first readings up to the last that is missing or not finite.

    Such a value becomes 0, which every kernel can take.
    """
    count, channels = readings.shape
    blind[0] = maximum(blind[0] - count, 0)
    if readings.dtype != F32:
        return
    with when(_is_finite(readings.reshape(-1)).equals(0)):
        for row in loop(count):
            for c in loop(channels):
                with when(_flaw(readings[row, c]) >= 2**31):
                    readings[row, c] = 0.0
                    blind[0] = maximum(row.astype(I32) + (window - count + 1), 0)


def judge(valid: Tensor, latest: Tensor, blind: Tensor) -> None:
    """`valid` counts the windows in a row that were whole and finite, up to 2."""
    valid[0] = where(blind[0].equals(0) & _is_finite(latest), minimum(valid[0] + 1, 2), 0)


def _fixed(chance: Value) -> Value:
    bits = chance.view(U32) & 0x7FFFFFFF
    shift = constant(127, I32) - (bits >> 23).astype(I32)
    whole = ((bits & 0x7FFFFF) | 0x800000).astype(I32) << (CHANCE_BITS - 23)
    return where(shift > 0, whole >> minimum(maximum(shift, 0), 31), 2**CHANCE_BITS)


def _chance(latest: Tensor, c: Index, task: str) -> Value:
    if task == "classes":
        return _fixed(latest[c])
    score = maximum(latest[0], 0.0) if task == "anomaly" else None
    second = _fixed(latest[0] if score is None else score / (1.0 + score))
    return where(c.astype(I32).equals(0), 2**CHANCE_BITS - second, second)


def decide(
    event: Tensor, memory: Memory, latest: Tensor, valid: Tensor, rule: Rule, hop: Operand, task: str
) -> None:
    """One hop, after `judge`: `event` is the class to report, or NONE."""
    smoothed, average, current, wait = memory
    event[0], wait[0] = NONE, maximum(wait[0] - hop, 0)
    with when(valid[0] > 0):
        past = where(valid[0] > 1, maximum(rule.smoothing[0], 0), 0).astype(I64)
        now, likeliest = conform(hop, I32, 1).astype(I64), Var(constant(0, I32))
        for c in loop(average.size):
            total = past * average[c].astype(I64) + now * _chance(latest, c, task).astype(I64)
            average[c] = (total // (past + now)).astype(I32)
            with when(average[c] > average[likeliest.value]):
                likeliest.value = c.astype(I32)
        exponent = scratch(1, dtype=I32)
        exponent[0] = -CHANCE_BITS
        as_floats(smoothed, average, exponent)
        best = likeliest.value
        is_background = rule.background[best].differs(0)
        with when(is_background):
            current[0] = NONE
        is_new = is_background.equals(0) & best.differs(current[0])
        is_likely = smoothed[best].view(U32).astype(I32) >= rule.threshold[0].view(U32).astype(I32)
        with when(is_new & is_likely & wait[0].equals(0)):
            event[0], current[0], wait[0] = best, best, rule.dead_time[0]


def report_values(event: Tensor, valid: Tensor) -> None:
    """Each valid window is an event of class 0."""
    event[0] = where(valid[0] > 0, constant(0, I32), NONE)
