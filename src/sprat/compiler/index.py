"""Positions in tensors, kept as sums of loop counters so that tracing can see their strides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from sprat.compiler.ir import I64, DType, Value, constant, emit

Position: TypeAlias = "Index | Value | int"
ALL = slice(None)  # every position of an axis


@dataclass(slots=True)
class Index:
    """`fixed + sum(factor * value for value, factor in terms) + stride * lane`, in `width` lanes."""

    fixed: int = 0
    terms: tuple[tuple[Value, int], ...] = ()
    stride: int = 0
    width: int = 1

    @staticmethod
    def of(position: Position) -> Index:
        if isinstance(position, Index):
            return position
        if not isinstance(position, Value):
            return Index(position)
        if position.width != 1 or position.dtype.kind not in "iu":
            raise TypeError("An index is a single integer.")
        return Index(0, ((position.astype(I64), 1),))

    def __add__(self, position: Position) -> Index:
        other = Index.of(position)
        stride = self.stride + other.stride
        return Index(self.fixed + other.fixed, self.terms + other.terms, stride, max(self.width, other.width))

    def __sub__(self, position: Position) -> Index:
        return self + Index.of(position) * -1

    def __mul__(self, factor: int) -> Index:
        if factor == 0:
            return Index()
        terms = tuple([(value, old * factor) for value, old in self.terms])
        return Index(self.fixed * factor, terms, self.stride * factor, self.width)

    __radd__, __rmul__ = __add__, __mul__

    def spread(self, width: int) -> Index:
        """This position and the next ones, one a lane."""
        return self if width == 1 else Index(self.fixed, self.terms, 1, width)

    def bounds(self) -> tuple[int, int] | None:
        """The least and the greatest position, unless they depend on data."""
        reach = self.stride * (self.width - 1)
        low, high = self.fixed + min(reach, 0), self.fixed + max(reach, 0)
        for value, factor in self.terms:
            if value.bounds is None:
                return None
            first, last = value.bounds if factor > 0 else value.bounds[::-1]
            low, high = low + first * factor, high + last * factor
        return low, high

    def astype(self, dtype: DType = I64) -> Value:
        """The position as a number to compute with."""
        parts = [value if factor == 1 else value * factor for value, factor in self.terms]
        if self.fixed or not parts:
            parts.append(constant(self.fixed, I64))
        first = sum(parts[1:], parts[0]).astype(dtype)
        return first + emit("iota", dtype, self.width) * self.stride if self.width > 1 else first


@dataclass(slots=True)
class Span:
    """A slice whose length is known while tracing, though its start may not be."""

    start: Position
    length: int
