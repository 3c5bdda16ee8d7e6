"""Choosing how a convolution is computed: in which strips, and whether in Winograd's form."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sprat.compiler import Shape, Target, round_up
from sprat.kernels.conv import winograd
from sprat.kernels.conv.forms import Direct, Form, Winograd, inner_window
from sprat.kernels.pool import Pair, Window

_STRIP_BYTES = 24 << 10  # of output; a larger strip leaves the first cache between its passes
_MOST_POINTS = 48  # of both axes together; rounding errors grow quickly with more
_DIRECT_BONUS = 0.95  # a near tie goes to the direct form, which is exact and less code
_MOVE = 1  # what storing and loading a transformed value costs, in multiply-adds

_TILE_POSITIONS = 4  # of a strip on a chip


@dataclass(frozen=True)
class ConvPlan:
    """A strip is some rows of some groups of samples. All that is made from one stays in the cache."""

    form: Form
    pool: Pair  # the max-pool that is fused, or (1, 1)
    strip_groups: int
    strip_rows: int
    margins: Pair = (0, 0)  # zeros above and to the left; those after follow from the output's size
    is_formed: bool = False  # whether the weights arrive in the form's shape


@functools.lru_cache(1024)
def plan_conv(
    y: Shape,
    w: Shape,
    direct: Direct,
    pool: Pair,
    is_padded: bool,
    target: Target,
    *,
    exact: bool = False,
    is_formed: bool = False,
) -> ConvPlan:
    """`y` is the shape after pooling. `exact` rules out Winograd's form."""
    if target.is_chip:
        return _plan_for_chip(y, direct, pool, is_padded)
    forms = [direct] if exact or target.lanes == 1 or direct.groups > 1 else list(_forms(direct.window))
    return min(_plans(y, w, forms, pool, is_padded, target, is_formed), key=lambda option: option[0])[1]


def _plan_for_chip(y: Shape, direct: Direct, pool: Pair, is_padded: bool) -> ConvPlan:
    """Strips cost RAM here, so they are only just large enough for a good register tile."""
    rows, columns = y[1] * pool[0], y[2] * pool[1]
    if pool == (1, 1) and not is_padded:
        return ConvPlan(direct, pool, 1, rows)
    heights = range(pool[0], min(rows, max(pool[0], _TILE_POSITIONS // columns)) + 1, pool[0])
    return ConvPlan(direct, pool, 1, min(heights, key=lambda n: round_up(rows, n) * (1 + 1 / (n * columns))))


def _plans(
    y: Shape, w: Shape, forms: Sequence[Form], pool: Pair, is_padded: bool, target: Target, is_formed: bool
) -> Iterator[tuple[float, ConvPlan]]:
    """Each plan that is worth a thought, with its cost in multiply-adds."""
    count, rows, columns, width = y[0], y[1] * pool[0], y[2] * pool[1], y[4]
    row_bytes = 4 * columns * y[3] * width
    divisors = [n for n in range(1, count + 1) if count % n == 0]
    for form in forms:
        work, weights, tile = _work(form, w[2], w[3], columns)
        transforming = 0 if is_formed else 8 * weights / (count * rows * columns * width)
        work = work * _DIRECT_BONUS if isinstance(form, Direct) else work + transforming
        # Each strip reads the weights and adds to their gradient, which sample lanes first have to sum.
        start = (1 + 6 * (width > 1) + 4 * min(1, 4 * weights / target.cache_bytes)) * tile
        unit = math.lcm(form.block, pool[0])
        most = max(unit, max(target.cache_bytes // 2, weights) // row_bytes)
        for strip_rows in _heights(rows, unit, most):
            computed = round_up(rows, strip_rows)  # the last strip overlaps the one before
            rereading = 0.02 * (form.block + form.window.reach(0) - 1) / strip_rows
            padding = 0.04 * (is_padded and strip_rows < rows)  # which then goes row by row
            for strip_groups in (n for n in divisors if n * strip_rows <= most):
                size = strip_groups * strip_rows
                spill = 0.03 * math.log2(max(1, size * row_bytes / _STRIP_BYTES))
                scattered = 0.03 * (strip_groups > 1 and strip_rows < rows)  # it is no one run of memory
                overhead = start / (size * columns * width) + rereading + padding + spill + scattered
                yield work * computed * (1 + overhead), ConvPlan(form, pool, strip_groups, strip_rows)


def _heights(rows: int, unit: int, most: int) -> list[int]:
    """For each number of strips, the least height that covers the rows."""
    return sorted(
        {-(-rows // height): height for height in range(min(rows, most) // unit * unit, 0, -unit)}.values()
    )


def _forms(window: Window, most_points: int = _MOST_POINTS, axes: int = 2) -> Iterator[Form]:
    yield Direct(window)
    taps = -(-window.size[0] // window.stride[0])
    if axes and taps > 1 and 1 in (window.dilation[0], window.stride[0]):
        for points in (points for points in winograd.POINTS if taps < points <= most_points):
            for inner in _forms(inner_window(window), most_points // points, axes - 1):
                yield Winograd(window, points - taps + 1, inner)


def _work(form: Form, inputs: int, outputs: int, columns: int) -> tuple[float, int, int]:
    """Multiply-adds an output position, with other work counted as such; weights; positions in a tile."""
    if isinstance(form, Direct):
        weights = math.prod(form.window.size) * inputs * outputs
        return weights, weights, 1
    work, weights, tile = _work(form.inner, inputs, outputs, 1)
    moved = (inputs * math.prod(form.window.stride), form.matrices.inputs), (outputs, form.matrices.outputs)
    moves = sum(
        channels * (int(np.count_nonzero(matrix)) + _MOVE * form.points) for channels, matrix in moved
    )
    padding = round_up(columns, form.inner.block) / columns
    return (form.points * work * padding + moves) / form.tile, form.points * weights, form.tile * tile
