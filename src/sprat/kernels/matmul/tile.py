"""The inner part of a matrix product: as many sums as the registers hold, over all their terms.

Tensors here have every axis of the product, with stride 0 along those that they lack.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from sprat.compiler import (
    F32,
    I32,
    DType,
    Index,
    Span,
    Tensor,
    Value,
    Var,
    blocks,
    constant,
    current,
    fma,
    grid,
    round_up,
    scratch,
    shuffle,
)
from sprat.compiler.ir import conform
from sprat.kernels.matmul.tiling import Tiling
from sprat.kernels.reduce import lane_sums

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
        extent, step = 1 if axis in summed else outs[0].shape[axis], lanes if axis == vector else 1
        return [Index(start).spread(min(step, extent - start)) for start in range(0, extent, step)]

    def registers(factor: Tensor) -> int:
        return math.prod(len(places(axis)) for axis, stride in enumerate(factor.strides) if stride)

    cells = list(itertools.product(*map(places, range(len(a.shape)))))
    # A short last vector takes a narrower register, which some CPUs compute twice as fast.
    widths = [lanes if dot else _register_width(cell[vector].width, cells[0][vector].width) for cell in cells]
    dtype = F32 if F32 in (a.dtype, b.dtype) else _wide(a.dtype)
    sums = [Var(constant(0, dtype, width)) for width in widths]
    # The factor that needs fewer registers is held, and the other is loaded as it is used.
    held, passing = sorted((a, b), key=registers)
    order = sorted(range(len(cells)), key=lambda k: _offset(passing, cells[k]).fixed)

    for term in _terms(a.shape, {axis: lanes if axis == vector else 1 for axis in summed}, tiling.unroll):
        load_held, load_passing = (_loader(factor, term, vector, dtype) for factor in (held, passing))
        each_term()
        for k in order:
            sums[k].value = fma(
                load_held(cells[k], widths[k]), load_passing(cells[k], widths[k]), sums[k].value
            )

    if dtype.kind == "i":
        _finish_in_a_loop(outs, sums, finish)
        return
    totals = [(cell, var.value) for cell, var in zip(cells, sums, strict=True)]
    for cell, total in _summed_lanes(totals, list(tiling.sizes)[-1]) if dot else totals:
        used = max(index.width for index in cell)
        finish(
            total if used == total.width else shuffle(total, total, range(used)),
            *[out.at(*cell) for out in outs],
        )


def _terms(shape: Sequence[int], sizes: dict[int, int], unroll: int) -> Iterator[list[Index]]:
    """Each term of the sums. The innermost loop takes `unroll` of them in a turn."""
    inner = max(sizes, default=None)
    for spans in nested_blocks(
        shape, {k: size * unroll if k == inner else size for k, size in sizes.items()}
    ):
        places = [
            [
                (Index.of(spans[k].start) + start).spread(min(sizes[k], spans[k].length - start))
                for start in range(0, spans[k].length, sizes[k])
            ]
            if k in spans
            else [Index()]
            for k in range(len(shape))
        ]
        yield from map(list, itertools.product(*places))


def _loader(factor: Tensor, term: Sequence[Index], vector: int, dtype: DType) -> Callable[[Cell, int], Value]:
    """Loads each of a factor's values for one term once, as a whole register."""
    start = factor.offset + _offset(factor, term)
    loaded: dict[int, Value] = {}

    def load(cell: Cell, width: int) -> Value:
        offset = _offset(factor, cell)
        if offset.fixed not in loaded:
            if offset.width > 1 and cell[vector].fixed + width <= factor.shape[vector]:  # padded by packing
                offset = offset.spread(width)
            value = Tensor(factor.base, factor.dtype, (), (), start + offset).value.astype(dtype)
            loaded[offset.fixed] = _zero_filled(value, width) if factor.strides[vector] else value
        return loaded[offset.fixed]

    return load


def _finish_in_a_loop(outs: list[Tensor], sums: list[Var], finish: Finish) -> None:
    """Integer sums take long to finish, and with registers that the products need."""
    shape = [extent if stride else 1 for extent, stride in zip(outs[0].shape, outs[0].strides, strict=True)]
    totals = scratch(*shape, dtype=I32)
    for k, var in enumerate(sums):
        totals.reshape(-1)[k] = var.value
    for at in grid(*shape):
        finish(totals[at], *[out.at(*at) for out in outs])


def _wide(dtype: DType) -> DType:
    """What products are added up in."""
    return I32 if dtype.kind == "i" else dtype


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


def _register_width(width: int, widest: int) -> int:
    return 1 if widest == 1 else round_up(1 << (width - 1).bit_length(), 4)


def _zero_filled(value: Value, width: int) -> Value:
    if value.width == width:
        return value
    pair = conform(value, value.dtype, max(value.width, 2))
    zeros = constant(0, value.dtype, pair.width)
    return shuffle(pair, zeros, [lane if lane < value.width else pair.width for lane in range(width)])
