"""The bookkeeping of a stream, and the decision that makes events of probabilities.

Times are counted in readings, and only ever count down, so nothing overflows.
"""

from typing import NamedTuple

from sprat.compiler import (
    F32,
    I32,
    Index,
    Operand,
    Tensor,
    Value,
    Var,
    blocks,
    constant,
    loop,
    maximum,
    when,
    where,
)
from sprat.compiler.ir import conform
from sprat.kernels.copy import copy
from sprat.kernels.reduce import total

_MOVED_AT_ONCE = 8
NONE = -1


class Rule(NamedTuple):
    """It is read at run time, so that firmware may change it."""

    threshold: Tensor
    smoothing: Tensor
    dead_time: Tensor
    background: Tensor  # for each class, whether it is no event


class Memory(NamedTuple):
    smoothed: Tensor
    is_sound: Tensor  # whether the last window was
    current: Tensor  # the class last reported, until background has been likeliest
    wait: Tensor  # what is left of the dead time


def append(kept: Tensor, new: Tensor) -> None:
    """Drops the oldest values, to make room for the new ones at the end."""
    kept, old = kept.reshape(-1), kept.size - new.size
    for span in blocks(old, _MOVED_AT_ONCE):
        places = [Index.of(span.start) + k for k in range(span.length)]
        for place, value in zip(places, [kept[place + new.size] for place in places], strict=True):
            kept[place] = value
    copy(kept.at(slice(old, None)).reshape(*new.shape), new)


def screen(blind: Tensor, readings: Tensor, window: int) -> None:
    """`blind` counts the window's first readings up to the last that is missing or not finite.

    Such a value becomes 0, which every kernel can take.
    """
    count, channels = readings.shape
    blind[0] = maximum(blind[0] - count, 0)
    if readings.dtype != F32:
        return
    flat = readings.reshape(-1)
    with when(_is_finite(flat).equals(0)):
        for row in loop(count):
            for c in loop(channels):
                with when((readings[row, c] * 0.0).equals(0.0).equals(0)):
                    readings[row, c] = 0.0
                    blind[0] = maximum(row.astype(I32) + (window - count + 1), 0)


def _is_finite(x: Tensor) -> Value:
    return total(x.size, lambda k: x[k] * 0.0).equals(0.0)


def decide(
    event: Tensor, memory: Memory, latest: Tensor, blind: Tensor, rule: Rule, hop: Operand, has_classes: bool
) -> None:
    """One hop: `event` is the class to report, or NONE. Values are reported at every hop, as class 0."""
    smoothed, is_sound, current, wait = memory
    event[0], wait[0] = NONE, maximum(wait[0] - hop, 0)
    past = where(is_sound[0].equals(0), 0.0, maximum(rule.smoothing[0], 0).astype(F32))
    past /= past + conform(hop, I32, 1).astype(F32)
    is_sound[0] = (blind[0].equals(0) & _is_finite(latest)).astype(I32)
    with when(is_sound[0].differs(0)):
        for c in loop(latest.size):
            smoothed[c] = past * smoothed[c] + (1.0 - past) * latest[c]
        if not has_classes:
            event[0] = 0
            return
        likeliest = Var(constant(0, I32))
        for c in loop(latest.size):
            with when(smoothed[c] > smoothed[likeliest.value]):
                likeliest.value = c.astype(I32)
        best = likeliest.value
        is_background = rule.background[best].differs(0)
        with when(is_background):
            current[0] = NONE
        is_new = is_background.equals(0) & best.differs(current[0])
        with when(is_new & (smoothed[best] >= rule.threshold[0]) & wait[0].equals(0)):
            event[0], current[0], wait[0] = best, best, rule.dead_time[0]
