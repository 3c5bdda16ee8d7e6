"""Windows over each channel by itself: depthwise convolutions and pools."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

from sprat.compiler import ALL, I32, DType, Index, Span, Tensor, Value, Var, blocks, constant, current, grid
from sprat.compiler.thumb.language import assembled
from sprat.kernels.int8.requantize import Rounding, field, greater, numbers
from sprat.kernels.int8.strips import Frame, strips
from sprat.kernels.int8.turns import Turns, rows_of, vectors
from sprat.kernels.matmul.dots import add_product
from sprat.kernels.pool import Window

_HELD_WEIGHTS = 3
_MOST_UNROLLED = 32  # places of a window


def _positions_a_tile() -> int:
    """As many sums as the registers hold beside three weights."""
    chip = current().target.chip
    return {"cortex-m0": 2, "cortex-m55": 3, "rv32": 8, "avr": 1, "portable": 5}.get(chip.name, 6)


def _tiles(y: Tensor, x: Tensor, frame: Frame, turns: Turns, most: int) -> Iterator[tuple[Tensor, Tensor]]:
    for rows, strip in strips(x, frame, turns, y.shape[1], by_column=False):
        out = rows_of(y, rows, turns.height).reshape(-1, y.shape[2])
        count = math.ceil(out.shape[0] / most)  # of tiles, which are as even as can be
        for span in blocks(out.shape[0], math.ceil(out.shape[0] / count)):
            start = Index.of(span.start) * frame.along.stride[1]
            yield out.at(span), strip.at(ALL, Span(start, frame.along.span(1, span.length)))


def depthwise(
    y: Tensor, x: Tensor, w: Tensor, scale: Tensor, rounding: Rounding, frame: Frame, turns: Turns
) -> None:
    """w has each channel's weights, line by line, as `by_vector` orders them."""
    for out, strip in _tiles(y, x, frame, turns, _positions_a_tile()):
        assembled(_depthwise, out, strip, w, scale, frame.along, rounding)


def _depthwise(y: Tensor, x: Tensor, w: Tensor, scale: Tensor, along: Window, rounding: Rounding) -> None:
    """A few weights stay in registers, and each input is loaded once for all the windows that it is in."""
    (lines, size), stride, dilation = along.size, along.stride[1], along.dilation[1]
    positions = range(y.shape[0])
    for c in vectors(y.shape[1]):
        sums: list[Any] = [None for _ in positions]
        for line, first in itertools.product(range(lines), range(0, size, _HELD_WEIGHTS)):
            taps = range(first, min(first + _HELD_WEIGHTS, size))
            weights = {j: field(w, c, line * size + j, lines * size) for j in taps}
            inputs: dict[int, Value] = {}
            for column, p, j in sorted((p * stride + j * dilation, p, j) for p in positions for j in taps):
                if column not in inputs:
                    inputs[column] = x[line, column, c].astype(I32)
                sums[p] = add_product(sums[p], inputs[column], weights[j])
        own = numbers(scale, c)
        for p in positions:
            rounding.store(y.at(p, c), sums[p], *own)


def max_pool(y: Tensor, x: Tensor, frame: Frame, turns: Turns) -> None:
    for out, strip in _tiles(y, x, frame, turns, 4):
        assembled(_max_pool, out, strip, frame.along)


def _max_pool(y: Tensor, x: Tensor, along: Window) -> None:
    for c in vectors(y.shape[1], 16):
        for p in range(y.shape[0]):
            y[p, c] = _folded(x, along, p, c, greater, y.dtype if c.width > 1 else I32).astype(y.dtype)


def average_pool(y: Tensor, x: Tensor, scale: Tensor, rounding: Rounding, frame: Frame, turns: Turns) -> None:
    for out, strip in _tiles(y, x, frame, turns, 4):
        assembled(_average_pool, out, strip, scale, frame.along, rounding)


def _average_pool(y: Tensor, x: Tensor, scale: Tensor, along: Window, rounding: Rounding) -> None:
    for c in vectors(y.shape[1]):
        own = numbers(scale, c)
        for p in range(y.shape[0]):
            rounding.store(y.at(p, c), _folded(x, along, p, c, Value.__add__, I32), *own)


def _folded(
    x: Tensor, along: Window, p: int, c: Index, join: Callable[[Value, Value], Value], dtype: DType
) -> Value:
    """The window at position p, joined into one value."""
    start = p * along.stride[1]
    window = x.at(ALL, slice(start, start + along.reach(1), along.dilation[1]), c)
    if window.size <= _MOST_UNROLLED:
        places = itertools.product(*map(range, window.shape))
        return functools.reduce(join, (window[place].astype(dtype) for place in places))
    best = Var(window[0, 0].astype(dtype) if join is greater else constant(0, dtype, c.width))
    for line, tap in grid(*window.shape):
        best.value = join(best.value, window[line, tap].astype(dtype))
    return best.value
