"""The one matrix product. Dense layers, convolutions, attention and their gradients all call it."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sprat.compiler import (
    Index,
    Span,
    Tensor,
    Value,
    Var,
    blocks,
    constant,
    current,
    each,
    fma,
    merged,
    round_up,
    scratch,
    shuffle,
)
from sprat.compiler.ir import conform
from sprat.kernels.copy import copy, fill
from sprat.kernels.reduce import lane_sums
from sprat.kernels.tiling import Axis, Tiling, best_tiling

Finish = Callable[..., None]  # takes a sum, then the cell of each output that it belongs to
_DEPTH = 256  # terms of a sum that are taken at once when `b` does not fit the cache


def assign(total: Value, cell: Tensor) -> None:
    cell.value = total


def accumulate(total: Value, cell: Tensor) -> None:
    cell.value += total


def matmul(
    formula: str, out: Tensor | Sequence[Tensor], a: Tensor, b: Tensor, finish: Finish = assign
) -> None:
    """A sum of products in einsum's notation, such as "ni,io->no", for tensors of any strides.

    `finish` stores each sum. Further tensors in `out`, such as a bias, are broadcast to the first.
    `a` is read a tile at a time against blocks of `b` that stay in the cache.
    """
    outs = [out] if isinstance(out, Tensor) else [tensor.broadcast(out[0].shape) for tensor in out]
    a_letters, b_letters, out_letters = formula.replace("->", ",").split(",")
    extents = dict(zip(out_letters + a_letters + b_letters, outs[0].shape + a.shape + b.shape, strict=True))
    labelled = [(a, a_letters), (b, b_letters), *[(tensor, out_letters) for tensor in outs]]
    a, b, *outs = merged(*[_over(extents, tensor, letters) for tensor, letters in labelled])
    if not any(outs[0].strides):  # a single sum still needs an axis to tile
        a, b, *outs = [replace(t, shape=(1, *t.shape), strides=(1, *t.strides)) for t in (a, b, *outs)]

    deepest = max(range(len(a.shape)), key=lambda k: a.shape[k] * (outs[0].strides[k] == 0))
    too_big = _span_bytes(b) > current().target.cache_bytes // 2 and current().target.lanes > 1
    if too_big and outs[0].strides[deepest] == 0 and a.shape[deepest] > _DEPTH and b.strides[deepest] > 1:
        _in_passes(outs, a, b, finish, deepest)
    else:
        _in_blocks(outs, a, b, finish)


def _over(extents: dict[str, int], tensor: Tensor, letters: str) -> Tensor:
    """The tensor with every axis of the product, and stride 0 along those that it lacks."""
    if tensor.shape != tuple(extents[letter] for letter in letters):
        raise ValueError(f"A tensor of shape {tensor.shape} does not fit {letters} in {extents}.")
    strides = dict(zip(letters, tensor.strides, strict=True))
    return replace(tensor, shape=tuple(extents.values()), strides=tuple(strides.get(k, 0) for k in extents))


def _own(tensor: Tensor, like: Tensor | None = None) -> Tensor:
    """The tensor without the repeats that `_over` added to it, or to `like`."""
    return tensor.at(*[slice(None) if stride else 0 for stride in (like or tensor).strides])


def _span_bytes(tensor: Tensor) -> int:
    return _own(tensor).size * tensor.dtype.itemsize


def _buffer_like(tensor: Tensor, order: Sequence[int]) -> Tensor:
    """Scratch with the tensor's own axes in the given order, the last one contiguous."""
    order = [k for k in order if tensor.strides[k]]
    buffer = scratch(*[tensor.shape[k] for k in order], dtype=tensor.dtype)
    strides = dict(zip(order, buffer.strides, strict=True))
    return replace(
        buffer, shape=tensor.shape, strides=tuple(strides.get(k, 0) for k in range(len(tensor.shape)))
    )


def _cut(tensor: Tensor, spans: dict[int, Span]) -> Tensor:
    return tensor.at(*[spans.get(k, slice(None)) for k in range(len(tensor.shape))])


def _in_passes(outs: list[Tensor], a: Tensor, b: Tensor, finish: Finish, axis: int) -> None:
    """Add up long sums piece by piece, so that `b` streams through the cache once, in order."""
    sums = _buffer_like(outs[0], range(len(a.shape)))
    fill(_own(sums))
    depth = _even_size(a.shape[axis], max(32, min(_DEPTH, (32 << 10) * a.shape[axis] // _span_bytes(b))))
    depth = _even_size(a.shape[axis], _DEPTH) if _span_bytes(b) // a.shape[axis] > 1024 else depth
    for span in blocks(a.shape[axis], depth):
        _in_blocks([_cut(sums, {axis: span})], _cut(a, {axis: span}), _cut(b, {axis: span}), accumulate)
    total, *cells = merged(*[_own(tensor, sums) for tensor in (sums, *outs)])
    for at in each(total.shape):
        finish(total[at], *[tensor.at(*at) for tensor in cells])


def _even_size(count: int, most: int) -> int:
    """A block size near `most`, if possible one that leaves no remainder to compile code for."""
    return next(
        (size for size in range(min(most, count), most // 2, -1) if count % size == 0), min(most, count)
    )


def _spans(shape: Sequence[int], sizes: dict[int, int]) -> Iterator[dict[int, Span]]:
    """Nested loops over blocks along some axes, the first outermost."""
    if not sizes:
        yield {}
        return
    (axis, size), *rest = sizes.items()
    for span in blocks(shape[axis], size):
        for inner in _spans(shape, dict(rest)):
            yield {axis: span, **inner}


def _in_blocks(outs: list[Tensor], a: Tensor, b: Tensor, finish: Finish) -> None:
    target = current().target
    axes = [Axis(*column) for column in zip(a.shape, a.strides, b.strides, outs[0].strides, strict=True)]
    tiling = best_tiling(axes, target)
    sizes = {k: tiling.sizes.get(k, 1) for k, axis in enumerate(axes) if not axis.summed}
    of_a = {k: size for k, size in sorted(sizes.items(), key=lambda item: item[1]) if not axes[k].b}
    of_b = {k: size for k, size in sizes.items() if k not in of_a}
    inner = max(of_b, key=lambda k: (not axes[k].a) * of_b[k], default=None)
    inner = None if inner is None or axes[inner].a else inner
    depth = math.prod(axis.extent for axis in axes if axis.summed)
    outer = {k: size for k, size in of_b.items() if k != inner}
    if inner is not None:
        tiles = max(1, target.cache_bytes // 2 // (depth * sizes[inner] * b.dtype.itemsize))
        whole = axes[inner].extent // sizes[inner]
        outer[inner] = axes[inner].extent if whole <= tiles else _even_size(whole, tiles) * sizes[inner]

    reuse_of_b = math.prod(-(-axes[k].extent // size) for k, size in of_a.items())
    for block in _spans(a.shape, outer):
        a_block, b_block, *out_blocks = [_cut(tensor, block) for tensor in (a, b, *outs)]
        panels = _panels(b_block, inner, sizes, axes, tiling, reuse_of_b)
        reuse_of_a = 1 if inner is None else -(-b_block.shape[inner] // sizes[inner])
        for rows in _spans(a_block.shape, of_a):
            a_tile = _cut(a_block, rows)
            if _worth_packing(a_tile, axes, tiling, reuse_of_a // 2):
                a_tile = _packed(a_tile, axes, tiling)
            for columns, b_tile in panels():
                cells = [_cut(tensor, rows | columns) for tensor in out_blocks]
                _tile(cells, _cut(a_tile, columns), _cut(b_tile, rows), finish, tiling)


def _worth_packing(factor: Tensor, axes: list[Axis], tiling: Tiling, reuse: int) -> bool:
    """Packing transposes a factor for the lanes, and cures strides that map to few cache sets."""
    if current().target.lanes == 1:
        return False
    if factor.strides[tiling.vector] > 1 and factor.shape[tiling.vector] > 1:
        return True
    summed = [k for k, axis in enumerate(axes) if axis.summed]
    pitch = min((factor.strides[k] * factor.dtype.itemsize for k in summed), default=0)
    return reuse >= 4 and pitch >= 1024 and pitch * math.prod(factor.shape[k] for k in summed) >= 64 << 10


def _packing_order(axes: list[Axis], tiling: Tiling) -> list[int]:
    return sorted(range(len(axes)), key=lambda k: (k == tiling.vector, not axes[k].summed))


def _packed(factor: Tensor, axes: list[Axis], tiling: Tiling) -> Tensor:
    buffer = _buffer_like(factor, _packing_order(axes, tiling))
    copy(_own(buffer), _own(factor))
    return buffer


def _panels(
    b: Tensor, inner: int | None, sizes: dict[int, int], axes: list[Axis], tiling: Tiling, reuse: int
) -> Callable[[], Iterator[tuple[dict[int, Span], Tensor]]]:
    """Pack a block of `b` if that pays, and return a loop over its tiles."""
    packing = _worth_packing(b, axes, tiling, reuse)
    if inner is None:
        whole = _packed(b, axes, tiling) if packing else b
        return lambda: iter([({}, whole)])
    size = min(sizes[inner], b.shape[inner])
    count, rest = divmod(b.shape[inner], size)
    body = b.windows(inner, size, size).move(inner, 0)
    tail = _cut(b, {inner: Span(count * size, rest)}) if rest else None
    if packing:
        source = body
        body = _buffer_like(source, [0, *[k + 1 for k in _packing_order(axes, tiling)]])
        copy(_own(body), _own(source))
        tail = tail and _packed(tail, axes, tiling)

    def tiles() -> Iterator[tuple[dict[int, Span], Tensor]]:
        for span in blocks(count, 1):
            yield {inner: Span(Index.of(span.start) * size, size)}, body.at(span.start)
        if tail:
            yield {inner: Span(count * size, rest)}, tail

    return tiles


def _tile(outs: list[Tensor], a: Tensor, b: Tensor, finish: Finish, tiling: Tiling) -> None:
    """Sums that fill the registers, over all their terms."""
    lanes, vector = current().target.lanes, tiling.vector
    summed = [k for k, stride in enumerate(outs[0].strides) if stride == 0]
    dot = vector in summed

    def places(axis: int) -> list[Index]:
        extent, step = a.shape[axis], lanes if axis == vector else 1
        starts = [0] if axis in summed else range(0, extent, step)
        return [Index(start).spread(1 if axis in summed else min(step, extent - start)) for start in starts]

    # The factor that needs fewer registers is held, and the other is loaded as it is used.
    held = min(a, b, key=lambda factor: math.prod(len(places(k)) for k, s in enumerate(factor.strides) if s))
    passing = b if held is a else a
    cells = list(itertools.product(*map(places, range(len(a.shape)))))
    widths = [lanes if dot else _register_width(cell[vector].width) for cell in cells]
    sums = [Var(constant(0, a.dtype, width)) for width in widths]
    order = sorted(range(len(cells)), key=lambda k: _offset(passing, cells[k]).fixed)

    for terms in _spans(a.shape, {k: lanes if k == vector else 1 for k in summed}):
        term = [
            Index.of(terms[k].start).spread(terms[k].length) if k in terms else 0 for k in range(len(a.shape))
        ]
        loaded: dict[tuple[bool, int, int], Value] = {}
        starts = {factor: _offset(factor, term) + factor.offset for factor in (held, passing)}
        for k in order:
            factors = []
            for factor in (held, passing):
                offset = _offset(factor, cells[k])
                key = factor is held, offset.fixed, offset.width
                if key not in loaded:
                    loaded[key] = _widened(
                        Tensor(factor.base, factor.dtype, (), (), starts[factor] + offset).value,
                        widths[k],
                        dot,
                    )
                factors.append(loaded[key])
            sums[k].value = fma(factors[0], factors[1], sums[k].value)

    totals = [var.value for var in sums]
    if dot:
        last = list(tiling.sizes)[-1]
        for k in (k for k, cell in enumerate(cells) if cell[last].fixed == 0):
            row = [
                j
                for j, cell in enumerate(cells)
                if cell[:last] + cell[last + 1 :] == cells[k][:last] + cells[k][last + 1 :]
            ]
            at = [*cells[k][:last], Index().spread(len(row)), *cells[k][last + 1 :]]
            finish(lane_sums([totals[j] for j in row]), *[out.at(*at) for out in outs])
        return
    for cell, total in zip(cells, totals, strict=True):
        width = cell[vector].width
        finish(
            total if width == total.width else shuffle(total, total, range(width)),
            *[out.at(*cell) for out in outs],
        )


def _offset(tensor: Tensor, at: Sequence[Index | int]) -> Index:
    return sum((place * stride for place, stride in zip(at, tensor.strides, strict=True) if stride), Index())


def _register_width(width: int) -> int:
    return 1 if width == 1 else round_up(1 << (width - 1).bit_length(), 4)


def _widened(value: Value, width: int, zeros: bool) -> Value:
    """Fill a register up with zeros. A single number stays one, to be spread, unless `zeros` is set."""
    if value.width == width or (value.width == 1 and not zeros):
        return value
    if value.width == 1:
        value = conform(value, value.dtype, 2)
        return shuffle(value, constant(0, value.dtype, 2), [0] + [2] * (width - 1))
    return shuffle(value, constant(0, value.dtype, value.width), [min(k, value.width) for k in range(width)])
