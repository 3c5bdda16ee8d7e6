"""Strided views of memory. Inside a kernel, indexing one records a load or a store."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any, TypeAlias

from sprat.compiler.index import Index, Position, Span
from sprat.compiler.ir import BOOL, F32, I32, DType, Operand, Value, conform, constant, current, emit

Shape: TypeAlias = tuple[int, ...]
Key: TypeAlias = "Position | tuple[Position, ...]"

ANY = 1 << 56  # the length of an axis that is only known at run time
ALIGNMENT = 64
LINE_FLOATS = ALIGNMENT // F32.itemsize  # in a cache line, which two threads should not both write


def dense_strides(shape: Sequence[int]) -> Shape:
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


@dataclass(slots=True, eq=False)
class Tensor:
    """`x[n, t, c]` loads, `x[n, t, c] = v` stores, and `x.at(n)` is a view.

    Every access that depends on loop counters alone is checked against the shape while tracing.
    """

    base: Any  # a Pointer inside a kernel, a Buffer in a program
    dtype: DType
    shape: Shape
    strides: Shape  # in elements
    offset: Index = field(default_factory=Index)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, key: Key) -> Value:
        return (self.at(*key) if isinstance(key, tuple) else self.at(key)).value

    def __setitem__(self, key: Key, value: Operand) -> None:
        (self.at(*key) if isinstance(key, tuple) else self.at(key)).value = value

    @property
    def value(self) -> Value:
        """The one element of a view without axes."""
        return emit("load", self.dtype, self.offset.width, detail=self._cell())

    @value.setter
    def value(self, new: Operand) -> None:
        self.base.written = True
        width = self.offset.width
        emit("store", self.dtype, width, conform(new, self.dtype, width), detail=self._cell())

    def prefetch(self, write: bool = False) -> None:
        """Ask for the cache line of the first element. This is safe at any address."""
        emit("prefetch", self.dtype, 1, constant(write, I32), detail=(self.base, self.offset))

    def address(self) -> Value:
        """Where the first element lies, for `native` instructions."""
        return emit("address", self.dtype, 1, detail=(self.base, self.offset))

    def _cell(self) -> tuple[Any, Index]:
        if self.shape or self.dtype == BOOL:
            raise IndexError(f"Only single numbers are loaded and stored, not {self.shape} of {self.dtype}.")
        return self.base, self.offset

    def at(self, *keys: Position | Span | slice | EllipsisType | None) -> Tensor:
        """A view, by NumPy's rules: a position drops its axis, a span keeps it, None adds one."""
        offset, axis = self.offset, 0
        shape: list[int] = []
        strides: list[int] = []
        for key in keys:
            if key is None:
                shape.append(1)
                strides.append(0)
            elif key is ...:
                end = axis + len(self.shape) - sum(k is not None and k is not ... for k in keys)
                shape += self.shape[axis:end]
                strides += self.strides[axis:end]
                axis = end
            else:
                extent, stride, length = self.shape[axis], self.strides[axis], 1
                if isinstance(key, slice):
                    picked = range(extent)[key]
                    start, length = Index(picked.start), len(picked)
                    shape.append(length)
                    strides.append(stride * picked.step)
                elif isinstance(key, Span):
                    start, length = Index.of(key.start), key.length
                    shape.append(length)
                    strides.append(stride)
                else:
                    start = Index.of(key)
                bounds = start.bounds()
                if bounds and not isinstance(key, slice) and (bounds[0] < 0 or bounds[1] + length > extent):
                    raise IndexError(f"Positions {bounds} (+{length}) leave axis {axis} of {self.shape}.")
                offset, axis = offset + start * stride, axis + 1
        return Tensor(
            self.base, self.dtype, (*shape, *self.shape[axis:]), (*strides, *self.strides[axis:]), offset
        )

    def _restride(self, shape: Sequence[int], strides: Sequence[int]) -> Tensor:
        return Tensor(self.base, self.dtype, tuple(shape), tuple(strides), self.offset)

    def transpose(self, *order: int) -> Tensor:
        return self._restride([self.shape[axis] for axis in order], [self.strides[axis] for axis in order])

    def move(self, source: int, destination: int) -> Tensor:
        order = list(range(len(self.shape)))
        order.insert(destination % len(order), order.pop(source))
        return self.transpose(*order)

    def broadcast(self, shape: Shape) -> Tensor:
        padded = self.at(*[None] * (len(shape) - len(self.shape)))
        if any(old not in (1, new) for old, new in zip(padded.shape, shape, strict=True)):
            raise ValueError(f"Cannot broadcast {self.shape} to {shape}.")
        return self._restride(shape, [s * (n > 1) for n, s in zip(padded.shape, padded.strides, strict=True)])

    def reshape(self, *shape: int) -> Tensor:
        """Never copies: the axes that are joined must follow each other in memory."""
        return self._restride(*_reshaped(self.shape, self.strides, shape))

    def windows(self, axis: int, size: int, step: int = 1, dilation: int = 1) -> Tensor:
        """Replace an axis with two: each window that fits, and the place inside it."""
        count = (self.shape[axis] - (size - 1) * dilation - 1) // step + 1
        shape, strides = list(self.shape), list(self.strides)
        shape[axis : axis + 1] = count, size
        strides[axis : axis + 1] = strides[axis] * step, strides[axis] * dilation
        return self._restride(shape, strides)


@functools.lru_cache(4096)
def _reshaped(old: Shape, old_strides: Shape, shape: Shape) -> tuple[Shape, Shape]:
    shape = tuple([math.prod(old) // -math.prod(shape) if n == -1 else n for n in shape])
    if math.prod(shape) != math.prod(old):
        raise ValueError(f"Cannot reshape {old} to {shape}.")
    pending, strides = list(zip(*_merged(old, old_strides), strict=True)), []
    left, stride = 1, 1
    for extent in reversed(shape):
        if left == 1 and extent > 1:
            left, stride = pending.pop()
        if left % extent:
            raise ValueError(f"Cannot view {old} with strides {old_strides} as {shape}.")
        strides.append(stride)
        left, stride = left // extent, stride * extent
    return shape, tuple(strides[::-1])


def merged(*tensors: Tensor) -> list[Tensor]:
    """Views of equally shaped tensors with as few axes as their strides allow, but at least one."""
    if any(tensor.shape != tensors[0].shape for tensor in tensors):
        raise ValueError(f"Shapes differ: {[tensor.shape for tensor in tensors]}.")
    shape, *strides = _merged(tensors[0].shape, *[tensor.strides for tensor in tensors])
    return [tensor._restride(shape, own) for tensor, own in zip(tensors, strides, strict=True)]


@functools.lru_cache(4096)
def _merged(old: Shape, *strides: Shape) -> tuple[Shape, ...]:
    """The new shape, and then each tensor's strides."""
    shape: list[int] = []
    columns: list[list[int]] = []
    for extent, *column in zip(old, *strides, strict=True):
        if extent == 1:
            continue
        if columns and columns[-1] == [stride * extent for stride in column]:
            shape[-1] *= extent
            columns[-1] = column
        else:
            shape.append(extent)
            columns.append(column)
    return tuple(shape or [1]), *zip(*columns or [[1] * len(strides)], strict=True)


def scratch(*shape: int, dtype: DType = F32) -> Tensor:
    """Uninitialised memory of the running kernel, until the enclosing loop or branch ends."""
    function = current()
    start = function.workspace_used
    alignment = ALIGNMENT if function.target.lanes > 1 else 8
    function.workspace_used += round_up(math.prod(shape) * dtype.itemsize, alignment)
    function.workspace_bytes = max(function.workspace_bytes, function.workspace_used)
    return Tensor(function.workspace, dtype, shape, dense_strides(shape), Index(start // dtype.itemsize))
