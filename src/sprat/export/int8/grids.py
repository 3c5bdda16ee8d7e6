"""Gains and biases as the whole numbers that kernels take."""

import math
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.graph.node import Node
from sprat.kernels.int8 import LEAST, MOST
from sprat.kernels.int8.requantize import Rounding, Scale

_FEWEST_BITS, _GOOD_BITS = 4, 6  # that an int8 result keeps below its point until the last shift
_SPARE_BITS = 8  # of a multiplier


class Grid(NamedTuple):
    """An integer q stands for (q - zero) * scale. Only a last layer's scale may differ by channel."""

    q: Node
    scale: Any  # None for floats
    zero: int = 0
    reach: Any = -LEAST  # the greatest size that q can have


def repeated(*parts: Any) -> list[Array]:
    """Each to their common length, as the channels of a flattened sample repeat."""
    return [np.resize(part, math.lcm(*map(np.size, parts))) for part in parts]


def weight_steps(w: Array) -> Array:
    """For each column. Weights that lie on a grid already, as an int8 file's do, stay on it."""
    peaks = abs(w).max(0)
    peaks = np.where(peaks > 0, peaks, min(peaks[peaks > 0], default=1.0))
    levels = np.full(len(peaks), MOST)

    def are_whole(steps: Array) -> Any:
        return np.isclose(np.rint(steps), steps, rtol=1e-5, atol=0).all(0)

    for count in range(MOST // 2 + 1, MOST + 1):  # which have every lesser count as a divisor
        likely = np.flatnonzero(are_whole(w[:16] / peaks * count))
        levels[likely[are_whole(w[:, likely] / peaks[likely] * count)]] = count
    steps: Array = peaks / levels
    return steps


def _most_lift(reach: Any) -> int:
    return 31 - int(np.max(reach)).bit_length()


def finest_step(unit: Any, bias: Any, reach: Any) -> float:
    """The least step of an int8 result for which no number on the way overflows."""
    for_results = (reach * abs(unit) + abs(bias)).max() / 2**22
    return float(max(for_results, abs(unit).max() * 2.0 ** (_GOOD_BITS + 2 - _most_lift(reach))))


def scale_for(
    gain: Any, offset: Any, reach: Any, low: int | None, high: int | None, *, finely: bool = False
) -> Scale:
    """For round(sum * gain + offset), where no input takes a sum beyond `reach`.

    A lift costs most kernels an instruction. `finely` spends it, to round as exact arithmetic would.
    """
    most_shift = min(math.floor(math.log2(2**30 / (reach * abs(gain) + abs(offset) + 1).max())), 24)
    unlifted = math.floor(math.log2(0.499 / max(abs(gain).max(), 1e-30)))
    lift = _GOOD_BITS - unlifted if unlifted < (0 if high is None else _FEWEST_BITS) else 0
    lift = min(max(lift, _SPARE_BITS * finely), _most_lift(reach))
    shift, step = min(most_shift, unlifted + lift), 2 ** max(_SPARE_BITS - lift, 0)
    multiplier = np.rint(gain * 2.0 ** (32 - lift + shift) / step) * step
    # The product is cut to a whole number, which loses a half on average.
    offsets = np.ceil((offset + 0.5) * 2.0**shift - 0.5)
    return Scale(multiplier.astype(np.int64), offsets.astype(np.int64), Rounding(lift, shift, low, high))
