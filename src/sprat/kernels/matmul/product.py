"""The one matrix product. Dense layers, convolutions, attention and their gradients all call it.

This file arranges the loops around a register tile so that their data stays in the cache.
"""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace

from sprat.compiler import (
    I64,
    Span,
    Tensor,
    Value,
    Var,
    blocks,
    constant,
    current,
    each,
    even_size,
    loop,
    merged,
    round_up,
    scratch,
)
from sprat.compiler.target import INTEGER_CHIP
from sprat.compiler.tensor import LINE_FLOATS
from sprat.kernels.copy import copy, fill
from sprat.kernels.matmul.mixed import as_integers, pays_in_integers
from sprat.kernels.matmul.tile import Finish, nested_blocks, tile
from sprat.kernels.matmul.tiling import Axis, best_tiling

__all__ = ["Finish", "accumulate", "assign", "matmul"]

_TERMS_OF_A_MISS = 32  # take as long as a line takes to come from beyond the cache
_PASS_BYTES = 32 << 10  # of `b` in one pass over a long sum, where its rows are short
_PASS_TERMS = 256  # where they are long, and get packed
_FEW_ROWS = 12  # of `a`, which do not repay the packing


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

    if pays_in_integers(a, b, outs[0]):
        a, unit = as_integers(a)
        _Product(outs, a, b).emit(lambda total, *cells: finish(total.astype(unit.dtype) * unit, *cells))
        return
    longest = max(range(len(a.shape)), key=lambda k: 0 if outs[0].strides[k] else a.shape[k])
    if (
        _is_large(b)
        and not outs[0].strides[longest]
        and a.shape[longest] > _PASS_TERMS
        and b.strides[longest] > 1
    ):
        _in_passes(outs, a, b, finish, longest)
    else:
        _Product(outs, a, b).emit(finish)


def _in_passes(outs: list[Tensor], a: Tensor, b: Tensor, finish: Finish, axis: int) -> None:
    """Add up long sums piece by piece, so that `b` streams through the cache once, in order."""
    sums = _buffer_like(outs[0], range(len(a.shape)))
    fill(_own(sums))
    row_bytes = _bytes(b) // a.shape[axis]
    if row_bytes < 1024:
        most = min(_PASS_TERMS, _PASS_BYTES // row_bytes)
    elif 1 < _own(a).size // a.shape[axis] <= _FEW_ROWS:
        most = max(16, 3 * _PASS_BYTES // 2 // row_bytes)
    else:
        most = _PASS_TERMS
    terms = even_size(a.shape[axis], most)
    for span in blocks(a.shape[axis], terms):
        product = _Product([_cut(sums, {axis: span})], _cut(a, {axis: span}), _cut(b, {axis: span}))
        product.emit(accumulate, upcoming=terms * b.strides[axis])
    total, *cells = merged(*[_own(tensor, sums) for tensor in (sums, *outs)])
    for at in each(total.shape):
        finish(total[at], *[tensor.at(*at) for tensor in cells])


class _Product:
    """From the outside in: blocks of `b`, tiles of `a`, and the block's tiles along its `inner` axis."""

    def __init__(self, outs: list[Tensor], a: Tensor, b: Tensor) -> None:
        self.outs, self.a, self.b = outs, a, b
        self.axes = axes = [
            Axis(*column) for column in zip(a.shape, a.strides, b.strides, outs[0].strides, strict=True)
        ]
        target = current().target
        if target.is_chip and a.dtype.kind == b.dtype.kind == "i":
            target = INTEGER_CHIP
        self.tiling = best_tiling(axes, target)
        self.sizes = {k: self.tiling.sizes.get(k, 1) for k, axis in enumerate(axes) if not axis.summed}
        self.inner = max((k for k in self.sizes if not axes[k].a), key=self.sizes.__getitem__, default=None)
        self.terms = math.prod(axis.extent for axis in axes if axis.summed)

    def emit(self, finish: Finish, upcoming: int = 0) -> None:
        """`upcoming` says how many elements of `b`, from as many further on, the next product will read."""
        rows = {
            k: size for k, size in sorted(self.sizes.items(), key=lambda item: item[1]) if not self.axes[k].b
        }
        outer = {k: size for k, size in self.sizes.items() if k not in rows and k != self.inner}
        if self.inner is not None:
            outer[self.inner] = self._block_size(self.inner)
        each_term = self._prefetcher(upcoming)
        for block in nested_blocks(self.a.shape, outer):
            a, b, *outs = [_cut(tensor, block) for tensor in (self.a, self.b, *self.outs)]
            panels = self._panels(b, self._tiles(a, rows))
            for row in nested_blocks(a.shape, rows):
                a_tile = _cut(a, row)
                if self._is_worth_packing(a_tile, self._tiles(b, {self.inner}) // 2):
                    a_tile = self._packed(a_tile)
                for column, b_tile in panels():
                    cells = [_cut(tensor, row | column) for tensor in outs]
                    self._prefetch_cells(cells, rows)
                    tile(cells, _cut(a_tile, column), _cut(b_tile, row), finish, self.tiling, each_term)

    def _tiles(self, tensor: Tensor, axes: Container[int | None]) -> int:
        return math.prod(-(-tensor.shape[k] // size) for k, size in self.sizes.items() if k in axes)

    def _block_size(self, axis: int) -> int:
        size, extent = self.sizes[axis], self.axes[axis].extent
        fitting = max(1, current().target.cache_bytes // 2 // (self.terms * size * self.b.dtype.itemsize))
        return extent if extent // size <= fitting else even_size(extent // size, fitting) * size

    def _prefetcher(self, upcoming: int) -> Callable[[], None]:
        """Spreads requests for the next piece of `b` evenly over the work on this one."""
        turns = self._tiles(self.a, self.sizes) * self.terms
        if not upcoming or upcoming > min(turns * LINE_FLOATS, current().target.cache_bytes // 16):
            return lambda: None
        cursor = Var(constant(upcoming, I64))

        def prefetch() -> None:
            replace(self.b, offset=self.b.offset + cursor.value).prefetch()
            cursor.value += -(-upcoming // turns)

        return prefetch

    def _prefetch_cells(self, cells: list[Tensor], rows: dict[int, int]) -> None:
        """Fetch outputs ahead of their tile. They may have left the cache, or lie in another core's."""
        function = current()
        evicted = sum(map(_bytes, self.outs)) > function.target.cache_bytes // 2
        if function.target.lanes == 1 or self.terms < (2 if evicted else 16):
            return
        axis = list(rows)[-1] if rows else 0
        for cell, whole in zip(cells if evicted else cells[:1], self.outs, strict=False):
            if _bytes(whole) > 2048 and cell.base is not function.workspace:
                # A tile with few terms is done before its lines arrive, so it asks for the next tile's.
                places = [cell.shape[axis] * cell.strides[axis] if self.terms < _TERMS_OF_A_MISS else 0]
                for extent, stride in zip(_own(cell).shape, _own(cell).strides, strict=True):
                    places = [place + k * stride for place in places for k in range(extent)]
                for line in sorted({place // LINE_FLOATS * LINE_FLOATS for place in places}):
                    replace(cell, offset=cell.offset + line).prefetch(write=True)

    def _is_worth_packing(self, factor: Tensor, reuse: int) -> bool:
        """Packing transposes a factor for the lanes, aligns ragged rows, and cures clashes in the cache."""
        if current().target.lanes == 1:
            return False
        if factor.strides[self.tiling.vector] > 1 and factor.shape[self.tiling.vector] > 1:
            return True
        strides = [stride for stride, axis in zip(factor.strides, self.axes, strict=True) if axis.summed]
        pitch = min(strides, default=0) * factor.dtype.itemsize
        ragged = self._has_lanes(factor) and factor.shape[self.tiling.vector] % current().target.lanes > 0
        return reuse >= 4 and (ragged or (pitch >= 1024 and pitch * self.terms >= 64 << 10))

    def _has_lanes(self, factor: Tensor) -> bool:
        """Whether the factor alone varies along the result's vectors."""
        vector = self.tiling.vector
        return vector == self.inner and factor.strides[vector - len(self.axes)] != 0

    def _packed(self, factor: Tensor) -> Tensor:
        """A copy in the order in which a tile reads it. Axes before those of the product stay outermost."""
        extra, shape = len(factor.shape) - len(self.axes), list(factor.shape)
        order = sorted(
            range(len(self.axes)), key=lambda k: (k == self.tiling.vector, not self.axes[k].summed)
        )
        if self._has_lanes(factor):  # whole registers load faster, and their spare lanes are never stored
            shape[extra + self.tiling.vector] = round_up(
                shape[extra + self.tiling.vector], current().target.lanes
            )
        buffer = _buffer_like(
            replace(factor, shape=tuple(shape)), [*range(extra), *[extra + k for k in order]]
        )
        copy(_own(replace(buffer, shape=factor.shape)), _own(factor))
        return buffer

    def _panels(self, b: Tensor, reuse: int) -> Callable[[], Iterator[tuple[dict[int, Span], Tensor]]]:
        """Pack a block of `b` if that pays, and return a loop over its tiles."""
        pack = self._packed if self._is_worth_packing(b, reuse) else lambda factor: factor
        if (axis := self.inner) is None:
            whole = pack(b)
            return lambda: iter([({}, whole)])
        size = min(self.sizes[axis], b.shape[axis])
        count, rest = divmod(b.shape[axis], size)
        body = pack(b.windows(axis, size, size).move(axis, 0))
        tail = pack(_cut(b, {axis: Span(count * size, rest)})) if rest else None

        def tiles() -> Iterator[tuple[dict[int, Span], Tensor]]:
            for number in loop(count):
                yield {axis: Span(number * size, size)}, body.at(number)
            if tail:
                yield {axis: Span(count * size, rest)}, tail

        return tiles


def _over(extents: dict[str, int], tensor: Tensor, letters: str) -> Tensor:
    """The tensor with every axis of the product, and stride 0 along those that it lacks."""
    if tensor.shape != tuple(extents[letter] for letter in letters):
        raise ValueError(f"A tensor of shape {tensor.shape} does not fit {letters} in {extents}.")
    strides = dict(zip(letters, tensor.strides, strict=True))
    return replace(tensor, shape=tuple(extents.values()), strides=tuple(strides.get(k, 0) for k in extents))


def _own(tensor: Tensor, like: Tensor | None = None) -> Tensor:
    """The tensor without the repeats that `_over` added to it, or to `like`."""
    return tensor.at(*[slice(None) if stride else 0 for stride in (like or tensor).strides])


def _bytes(tensor: Tensor) -> int:
    return _own(tensor).size * tensor.dtype.itemsize


def _is_large(tensor: Tensor) -> bool:
    target = current().target
    return target.lanes > 1 and _bytes(tensor) > target.cache_bytes // 8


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
