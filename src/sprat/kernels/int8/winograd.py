"""Winograd's F(2x2, 3x3), which needs 16 products in place of 36 and is exact in integers.

Inputs become sums of four, and weights sums of up to nine, so both fit int16. Results are 4 times too large.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sprat.compiler import ALL, I32, Index, Span, Tensor, Value, blocks, grid, loop, scratch, when, wrap
from sprat.compiler.chips import Chip
from sprat.compiler.thumb.language import assembled, flat
from sprat.kernels.int8.conv import Weights
from sprat.kernels.int8.moves import move
from sprat.kernels.int8.requantize import Rounding, Scale, numbers
from sprat.kernels.int8.strips import Frame, strips
from sprat.kernels.int8.turns import Turns, place_in, rows_of, unchecked
from sprat.kernels.matmul.dots import Dot, Halves, Integers, plain_dot
from sprat.kernels.matmul.integers import Reading, in_reading_order, tiles
from sprat.kernels.pool import Window

ROWS = 2  # of a tile, and as many columns
_POINTS = 16
_WEIGHTS = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]])
_FEWEST_CHANNELS = 12  # that repay the transforms
_MOST_CHANNELS = 400  # with which no sum passes 31 bits


@dataclass(frozen=True)
class Plan:
    frame: Frame
    dot: Dot
    rounding: Rounding


def pays(window: Window, inputs: int, outputs: int, columns: int, chip: Chip) -> bool:
    """Helium has twice the products of bytes that it has of halfwords, and an AVR lacks the flash."""
    is_wide = _FEWEST_CHANNELS <= inputs <= _MOST_CHANNELS and outputs >= _FEWEST_CHANNELS and columns >= 4
    return window == Window((3, 3), (1, 1)) and is_wide and not chip.has_helium and chip.name != "avr"


def planned(w: Integers, scale: Scale, frame: Frame, chip: Chip) -> tuple[Weights, Plan]:
    dot = Halves(4, 2, 256) if chip.has_dsp else plain_dot(chip, 4)
    points = np.einsum("ai,bj,ijco->aboc", _WEIGHTS, _WEIGHTS, w).reshape(_POINTS, -1, 1, w.shape[2])
    ordered = [
        in_reading_order(point[c : c + dot.channels], dot, np.int16)
        for c in range(0, w.shape[3], dot.channels)
        for point in points
    ]
    scale = scale.of_larger_sums(2)
    plan = Plan(replace(frame, window=Window((4, 4), (ROWS, ROWS))), dot, scale.rounding)
    return Weights(wrap(np.concatenate(ordered)), wrap(scale.table())), plan


def winograd(y: Tensor, x: Tensor, w: Weights, plan: Plan, turns: Turns) -> None:
    height, count = turns.height, -(-y.shape[1] // ROWS)
    rows_of_tiles = Turns(-(-height // ROWS), 1, turns.number)
    for row, strip in strips(x, plan.frame, rows_of_tiles, count, by_column=False):
        top = Index.of(row.start) * ROWS
        if height % ROWS == y.shape[1] % ROWS == 0:
            _row_of_tiles(rows_of(y, Span(top, ROWS), height), strip, w, plan)
            continue
        whole = scratch(ROWS, ROWS * count, y.shape[2], dtype=y.dtype)  # the last tiles stick out
        _row_of_tiles(whole, strip, w, plan)
        for k in loop(ROWS):
            number = unchecked(top + k)
            with when(number < height):
                move(y.at(place_in(y, number, height)), whole.at(k, slice(y.shape[1])))


def _row_of_tiles(y: Tensor, x: Tensor, w: Weights, plan: Plan) -> None:
    dot, each = plan.dot, w.ordered.size // y.shape[2]
    for span in blocks(y.shape[1] // ROWS, dot.positions):
        start, count = Index.of(span.start) * ROWS, span.length
        points = scratch(-(-x.shape[2] // dot.terms), _POINTS, count, dot.terms, dtype=np.dtype(np.int16))
        assembled(_transform, points, x.at(ALL, Span(start, ROWS * count + 2)))
        for channels in blocks(y.shape[2], dot.channels):
            first, sums = Index.of(channels.start), scratch(_POINTS, count, channels.length, dtype=I32)
            weights = w.ordered.at(Span(first * each, channels.length * each))
            assembled(_multiply_points, sums, points, weights, dot)
            scale = w.scale.at(Span(first * 2, channels.length * 2))
            assembled(_finish, y.at(ALL, Span(start, ROWS * count), channels), sums, scale, plan.rounding)


def _spread(d: Sequence[Value]) -> list[Value]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _gathered(m: Sequence[Value]) -> list[Value]:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]


def _transform(points: Tensor, x: Tensor) -> None:
    terms = points.shape[3]
    whole, rest = divmod(x.shape[2], terms)
    for first, words, count in (0, whole, terms), (whole, 1, rest):
        for word, t, p in grid(words, count, points.shape[2]):
            inputs = x.at(ALL, Span(p * ROWS, 4), (word + first) * terms + t)
            _transform_tile(points.at(word + first, ALL, p, t), inputs)


def _transform_tile(points: Tensor, x: Tensor) -> None:
    """The middle lines serve all four rows of points, so they are held while the others pass."""

    def line(i: int) -> list[Value]:
        return _spread([x[i, j].astype(I32) for j in range(4)])

    second, third = line(1), line(2)
    for j in range(4):
        points[4 + j] = (second[j] + third[j]).astype(points.dtype)
        points[8 + j] = (third[j] - second[j]).astype(points.dtype)
    for j, value in enumerate(line(0)):
        points[j] = (value - third[j]).astype(points.dtype)
    for j, value in enumerate(line(3)):
        points[12 + j] = (second[j] - value).astype(points.dtype)


def _multiply_points(sums: Tensor, x: Tensor, w: Tensor, dot: Dot) -> None:
    reading = Reading((tuple(p * dot.terms for p in range(x.shape[2])),), x.shape[0], x.strides[0])
    for point in loop(_POINTS):
        inputs, weights = flat(x.at(0, point), reading.extent), w.reshape(_POINTS, -1).at(point)
        for _, totals in tiles(sums.shape[2], inputs, weights, reading, dot, lambda c: None):
            for cell, total in totals.items():
                sums[point, *cell] = total


def _finish(y: Tensor, sums: Tensor, scale: Tensor, rounding: Rounding) -> None:
    for c in loop(y.shape[2]):
        for p in loop(sums.shape[1]):
            lines = [_gathered([sums[4 * i + j, p, c] for j in range(4)]) for i in range(4)]
            own = numbers(scale, c)
            for j in range(ROWS):
                for i, total in enumerate(_gathered([line[j] for line in lines])):
                    rounding.store(y.at(i, p * ROWS + j, c), total, *own)
