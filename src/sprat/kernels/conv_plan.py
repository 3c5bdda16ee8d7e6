"""Choosing how a convolution is computed: in which strips, and whether in Winograd's form."""

import math
from dataclasses import dataclass

import numpy as np

from sprat.compiler import Shape, Target
from sprat.kernels import winograd
from sprat.kernels.pool import Pair, Window

_STRIP_SHARE = 1 / 8  # of the cache; its transforms and its input need several times as much
_DIRECT_BONUS = 0.85  # a near tie goes to the direct form, which is exact and less code
_MOVE = 3  # what storing and loading a transformed value costs, in multiply-adds

_TILE_POSITIONS = 4


@dataclass(frozen=True)
class ConvPlan:
    """A strip is some rows of some groups of samples. All that is made from one stays in the cache."""

    window: Window
    groups: int  # of channels
    pool: Pair  # the max-pool that is fused, or (1, 1)
    strip_groups: int
    strip_rows: int
    tile: int  # rows that Winograd's form yields at once; 1 for the direct form
    margins: Pair | None = None  # above and to the left, if each strip pads its own part of the input


def plan_chip_conv(y: Shape, window: Window, groups: int, pool: Pair, margins: Pair | None) -> ConvPlan:
    """Strips cost RAM here, so they are only just large enough for a good register tile."""
    rows, columns = y[1] * pool[0], y[2] * pool[1]
    if pool == (1, 1) and margins is None:
        return ConvPlan(window, groups, pool, 1, rows, 1)
    heights = range(pool[0], min(rows, max(pool[0], _TILE_POSITIONS // columns)) + 1, pool[0])
    height = min(heights, key=lambda n: -(-rows // n) * n * (1 + 1 / (n * columns)))
    return ConvPlan(window, groups, pool, 1, height, 1, margins)


def plan_conv(y: Shape, w: Shape, window: Window, groups: int, pool: Pair, target: Target) -> ConvPlan:
    """`y` is the shape after pooling."""
    if target.is_chip:
        return plan_chip_conv(y, window, groups, pool, None)
    count, rows, columns = y[0], y[1] * pool[0], y[2] * pool[1]
    row_bytes = 4 * columns * y[3] * y[4]
    budget = target.cache_bytes * _STRIP_SHARE
    options = []
    for tile, cost in _row_costs(w, window, groups, count * rows * columns * y[4], target).items():
        unit = math.lcm(tile, pool[0])
        most = min(rows, max(unit, int(budget / row_bytes)))
        for strip_rows in range(unit, most + 1, unit):
            fitting = max(1, int(budget / (strip_rows * row_bytes)))
            strip_groups = max(n for n in range(1, min(count, fitting) + 1) if count % n == 0)
            computed = -(-rows // strip_rows) * strip_rows  # the last strip overlaps the one before
            overhead = (
                1 + 4 / (strip_groups * strip_rows * columns * y[4] / tile) + 0.02 / (strip_rows / tile)
            )
            plan = ConvPlan(window, groups, pool, strip_groups, strip_rows, tile)
            options.append((cost * computed * overhead, plan))
    return min(options, key=lambda option: option[0])[1]


def _row_costs(w: Shape, window: Window, groups: int, positions: int, target: Target) -> dict[int, float]:
    """The multiply-adds for one output position, with other work counted as such, by tile."""
    size, width, inputs, outputs = w
    products = width * inputs * outputs
    costs = {1: _DIRECT_BONUS * size * products}
    phases = window.stride[0]
    taps = -(-size // phases)
    if target.lanes == 1 or groups > 1 or taps == 1 or window.dilation[0] > 1:
        return costs
    products *= phases
    for points in winograd.POINTS:
        if (tile := points - taps + 1) > 1:
            matrices = winograd.transforms(tile, taps)
            moved = (inputs * phases * window.stride[1], matrices.inputs), (outputs, matrices.outputs)
            moves = sum(
                channels * (int(np.count_nonzero(matrix)) + _MOVE * points) for channels, matrix in moved
            )
            costs[tile] = (points * products + moves) / tile + 8 * points * products / positions
    return costs
