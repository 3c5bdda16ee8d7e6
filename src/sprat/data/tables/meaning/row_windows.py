"""Tables in which each row is a whole window: a value then resembles the next in its row."""

import math

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence
from sprat.data.tables.meaning.columns import Columns

FEWEST_READINGS = 16
_MOST_CHANNELS = 12


def may_be_windows(found: Columns) -> bool:
    """Whether it has many columns of numbers, and no names for them."""
    if found.has_header or len(found.names) < FEWEST_READINGS:
        return False
    return sum(found.numbers(name) is None for name in found.names) <= 1


def channels_in(numbers: Array) -> int | None:
    """How many channels take turns along a row. None if neighbouring values are unlike, or form a picture."""
    width = numbers.shape[1]
    x = numbers[evidence.some_of(len(numbers), max(8, (1 << 18) // width))].astype(np.float64)
    if np.isnan(x).mean() > 0.5:
        return None
    x = np.nan_to_num(x)

    def usual(values: Array) -> float:
        return float(np.mean([_apart(values, lag) for lag in range(2, width // 2 + 1, width // 64 + 1)]))

    if is_picture(x):
        return None
    if all(_apart(values, 1) < 0.7 * usual(values) for values in (x, x - x.mean(0))):
        return 1
    for count in range(2, min(_MOST_CHANNELS, width // 8) + 1):
        if width % count == 0 and _apart(x, count) < 0.6 * min(_apart(x, lag) for lag in range(1, count)):
            return count
    return None


def is_picture(x: Array) -> bool:
    """Whether each row is a square of pixels, which resemble those below them."""
    side = math.isqrt(x.shape[1])
    return side**2 == x.shape[1] and side >= 8 and _apart(x, side) < 0.8 * _apart(x, side // 2)


def _apart(values: Array, lag: int) -> float:
    return float(np.abs(values[:, lag:] - values[:, :-lag]).mean())


def runs_down(numbers: Array) -> bool:
    """Whether each row resembles the next, as those of a log with many channels do."""
    x = evidence.standardised(numbers[:1000, : evidence.MOST_COLUMNS])
    return bool(np.count_nonzero(evidence.roughness(x) < 0.3) > x.shape[1] / 2)
