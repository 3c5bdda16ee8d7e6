"""The inner part of a matrix product: as many sums as the registers hold, over all their terms.

Tensors here have every axis of the product, with stride 0 along those that they lack.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from sprat.compiler import Index, Span, Tensor, Value, Var, blocks, constant, current, fma, round_up, shuffle
from sprat.compiler.ir import conform
from sprat.kernels.reduce import lane_sums
from sprat.kernels.tiling import Tiling

Finish = Callable[..., None]  # takes a sum, then the cell of each output that it belongs to
Cell = tuple[Index, ...]


def nested_blocks(shape: Sequence[int], sizes: dict[int, int]) -> Iterator[dict[int, Span]]:
    """Nested loops over blocks along some axes, the first outermost."""
    if not sizes:
        yield {}
        return
    (axis, size), *rest = sizes.items()
    for span in blocks(shape[axis], size):
        for inner in nested_blocks(shape, dict(rest)):
            yield {axis: span, **inner}


def tile(
    outs: list[Tensor], a: Tensor, b: Tensor, finish: Finish, tiling: Tiling, each_term: Callable[[], None]
) -> None:
    lanes, vector = current().target.lanes, tiling.vector
    summed = [axis for axis, stride in enumerate(outs[0].strides) if stride == 0]
    dot = vector in summed

    def places(axis: int) -> list[Index]:
        extent, step = 1 if axis in summed else a.shape[axis], lanes if axis == vector else 1
        return [Index(start).spread(min(step, extent - start)) for start in range(0, extent, step)]

    def registers(factor: Tensor) -> int:
        return math.prod(len(places(axis)) for axis, stride in enumerate(factor.strides) if stride)

    cells = list(itertools.product(*map(places, range(len(a.shape)))))
    widths = [lanes if dot else _register_width(cell[vector].width) for cell in cells]
    sums = [Var(constant(0, a.dtype, width)) for width in widths]
    # The factor that needs fewer registers is held, and the other is loaded as it is used.
    held, passing = sorted((a, b), key=registers)
    order = sorted(range(len(cells)), key=lambda k: _offset(passing, cells[k]).fixed)

    for spans in nested_blocks(a.shape, {axis: lanes if axis == vector else 1 for axis in summed}):
        term = [
            Index.of(spans[k].start).spread(spans[k].length) if k in spans else Index()
            for k in range(len(a.shape))
        ]
        load_held, load_passing = _loader(held, term, dot), _loader(passing, term, dot)
        each_term()
        for k in order:
            sums[k].value = fma(
                load_held(cells[k], widths[k]), load_passing(cells[k], widths[k]), sums[k].value
            )

    totals = [(cell, var.value) for cell, var in zip(cells, sums, strict=True)]
    for cell, total in _summed_lanes(totals, list(tiling.sizes)[-1]) if dot else totals:
        width = max(index.width for index in cell)
        finish(
            total if width == total.width else shuffle(total, total, range(width)),
            *[out.at(*cell) for out in outs],
        )


def _loader(factor: Tensor, term: Sequence[Index], dot: bool) -> Callable[[Cell, int], Value]:
    """Loads each of a factor's values for one term once."""
    start = factor.offset + _offset(factor, term)
    loaded: dict[tuple[int, int], Value] = {}

    def load(cell: Cell, width: int) -> Value:
        offset = _offset(factor, cell)
        if (key := (offset.fixed, offset.width)) not in loaded:
            value = Tensor(factor.base, factor.dtype, (), (), start + offset).value
            loaded[key] = value if value.width == 1 and not dot else _zero_filled(value, width)
        return loaded[key]

    return load


def _summed_lanes(totals: list[tuple[Cell, Value]], axis: int) -> Iterator[tuple[Cell, Value]]:
    """Add up each register, and gather the results of neighbours along an axis into a vector."""
    rows = defaultdict(list)
    for cell, total in totals:
        rows[tuple(index.fixed for k, index in enumerate(cell) if k != axis)].append(total)
    for place, row in rows.items():
        cell = (*map(Index, place[:axis]), Index().spread(len(row)), *map(Index, place[axis:]))
        yield cell, lane_sums(row)


def _offset(tensor: Tensor, at: Sequence[Index]) -> Index:
    return sum((place * stride for place, stride in zip(at, tensor.strides, strict=True) if stride), Index())


def _register_width(width: int) -> int:
    return 1 if width == 1 else round_up(1 << (width - 1).bit_length(), 4)


def _zero_filled(value: Value, width: int) -> Value:
    if value.width == width:
        return value
    pair = conform(value, value.dtype, max(value.width, 2))
    zeros = constant(0, value.dtype, pair.width)
    return shuffle(pair, zeros, [lane if lane < value.width else pair.width for lane in range(width)])
