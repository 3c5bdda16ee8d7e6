"""From a sum to an activation, with the same bits on every core."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sprat.compiler import I32, I64, U32, Index, Operand, Tensor, Value, current, maximum, minimum, saturated
from sprat.compiler.ir import conform
from sprat.compiler.thumb.language import assembling, instruction
from sprat.kernels.int8 import LEAST, MOST

VECTOR = 4  # int32 values in one of Helium's registers


@dataclass(frozen=True)
class Rounding:
    """q = (((sum << lift) * multiplier >> 32) + offset) >> shift, between `low` and `high`."""

    lift: int
    shift: int
    low: int | None = LEAST
    high: int | None = MOST

    @property
    def is_wide(self) -> bool:
        """Whether results stay in 32 bits."""
        return self.high is None

    def store(self, y: Tensor, total: Value, multiplier: Value, offset: Value) -> None:
        y.value = self.rounded(total, multiplier, offset).astype(y.dtype)

    def rounded(self, total: Value, multiplier: Value, offset: Value) -> Value:
        if self.lift:  # C may not shift a negative number
            total = total << self.lift if assembling() else total * 2**self.lift
        scaled = _high_product(total, multiplier, offset)
        if (self.low, self.high) == (LEAST, MOST):
            return _saturated(scaled, self.shift)
        q = scaled >> self.shift if self.shift else scaled
        q = q if self.low is None else greater(q, self.low)
        return q if self.high is None else _lesser(q, self.high)


@dataclass(frozen=True, eq=False)
class Scale:
    """Each channel's numbers. The offset holds the bias, both zero points and the rounding.

    A multiplier ends in 8 bits of 0, less the `lift`, for sums that come out 256 times too large.
    """

    multiplier: NDArray[np.int64]
    offset: NDArray[np.int64]
    rounding: Rounding

    def of(self, channels: NDArray[np.int64]) -> "Scale":
        """One channel's numbers serve all."""
        picks = channels % len(self.offset)
        return Scale(self.multiplier[picks], self.offset[picks], self.rounding)

    def with_constant(self, terms: NDArray[np.int64]) -> "Scale":
        """For sums that lack these terms."""
        return replace(
            self, offset=self.offset + ((terms << self.rounding.lift) * self.multiplier + 2**31 >> 32)
        )

    def bounds(self, sums: NDArray[np.int64]) -> NDArray[np.int64]:
        """The least and greatest result of each channel, for those of its sum."""
        scaled = ((sums << self.rounding.lift) * self.multiplier >> 32) + self.offset
        ends = np.sort(scaled >> self.rounding.shift, 0)
        low, high = self.rounding.low, self.rounding.high
        clipped: NDArray[np.int64] = ends.clip(-(2**31) if low is None else low, high)
        return clipped

    def of_larger_sums(self, bits: int) -> "Scale":
        lift = self.rounding.lift - bits
        return Scale(self.multiplier >> max(-lift, 0), self.offset, replace(self.rounding, lift=max(lift, 0)))

    def table(self, width: int = 1, starts: NDArray[np.int64] | None = None) -> NDArray[np.int32]:
        """As `numbers` reads it: for each vector of channels, their multipliers and then their offsets."""
        columns = np.stack([self.multiplier, self.offset, *([] if starts is None else [starts])], 1)
        return by_vector(columns, width).astype(np.int32)


def by_vector(columns: NDArray[np.int64], width: int) -> NDArray[np.int64]:
    """`[channel, field]`, so that a field of `width` channels is one load. The last few go singly."""
    whole = len(columns) // width * width
    vectors = columns[:whole].reshape(-1, width, columns.shape[1]).transpose(0, 2, 1)
    return np.concatenate([vectors.ravel(), columns[whole:].ravel()])


def field(table: Tensor, channel: Index, number: int, fields: int) -> Value:
    """Of a table that `by_vector` has made."""
    first = Index(channel.fixed, channel.terms)
    return table[(first * fields + number * channel.width).spread(channel.width)].astype(I32)


def numbers(table: Tensor, channel: Index, fields: int = 2) -> tuple[Value, Value]:
    return field(table, channel, 0, fields), field(table, channel, 1, fields)


def _high_product(a: Value, b: Value, addend: Value) -> Value:
    chip = assembling()
    if chip and a.width > 1:
        return instruction("vmulh.s32 {out}, {0}, {1}", a, b, like=a) + addend
    if chip and chip.has_dsp:
        return instruction("smmla {out}, {0}, {1}, {2}", a, b, addend)
    if chip and chip.thumb == 2:
        return instruction("smull {spare}, {out}, {0}, {1}", a, b) + addend
    return high_product(a, b) + addend


def high_product(a: Value, b: Value) -> Value:
    """a * b >> 32."""
    if current().target.chip.has_long_product:
        return (a.astype(I64) * b.astype(I64) >> 32).astype(I32)
    (a_high, a_low), (b_high, b_low) = ((x >> 16, x & 0xFFFF) for x in (a, b))
    first = a_high * b_low + (a_low.astype(U32) * b_low.astype(U32) >> 16).astype(I32)
    second = a_low * b_high + (first & 0xFFFF)
    return a_high * b_high + (first >> 16) + (second >> 16)


def _saturated(x: Value, shift: int) -> Value:
    chip = assembling()
    if chip and x.width > 1:
        narrowing = "vqmovnb.s32 {out}, {out}; vqmovnb.s16 {out}, {out}"  # of which the low byte counts
        return instruction(narrowing, x >> shift, like=x, in_place=True)
    if chip and chip.thumb == 2:
        return instruction(f"ssat {{out}}, #8, {{0}}, asr #{shift}", x)
    return _lesser(greater(x >> shift, LEAST), MOST) if chip else saturated(x >> shift)


def greater(a: Value, b: Operand) -> Value:
    return _chosen(a, b, "max", "lt", "ge") if assembling() else maximum(a, b)


def _lesser(a: Value, b: Operand) -> Value:
    return _chosen(a, b, "min", "gt", "le") if assembling() else minimum(a, b)


def _chosen(a: Value, b: Operand, name: str, changes: str, stays: str) -> Value:
    if a.width > 1:
        lanes = f"s{8 * a.dtype.itemsize}"
        return instruction(f"v{name}.{lanes} {{out}}, {{0}}, {{1}}", a, conform(b, a.dtype, a.width), like=a)
    if current().target.chip.thumb == 2:
        return instruction(
            f"cmp {{out}}, {{1}}; it {changes}; mov{changes} {{out}}, {{1}}", a, b, in_place=True
        )
    return instruction(f"cmp {{out}}, {{1}}; b{stays} 1f; mov {{out}}, {{1}}; 1:", a, b, in_place=True)
