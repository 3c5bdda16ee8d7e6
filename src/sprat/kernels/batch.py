"""Taking a batch out of the arrays of a data set, and putting results back."""

import operator
from dataclasses import replace
from typing import NamedTuple

from sprat.compiler import (
    ANY,
    F32,
    HALT,
    I32,
    U32,
    Index,
    Position,
    Program,
    Tensor,
    Value,
    Var,
    constant,
    integer,
    loop,
    maximum,
    minimum,
    vector_width,
    when,
)
from sprat.kernels.copy import Convert, copy, fill, interleave
from sprat.kernels.prefetch import prefetch
from sprat.kernels.reduce import across_lanes

COUNT, SIZE, STEPS_BEFORE, KEY, SEED = range(5)  # the words of `Batch.control`
CONTROL_WORDS = 5
_ROWS_AHEAD, _BYTES_AHEAD = 3, 1024


class Batch(NamedTuple):
    """One shard's part of a step: step s takes the samples from s * SIZE on, of COUNT in all.

    A shard always computes all its places. Those past the batch's end repeat its last sample, and
    `holds` tells the kernels that sum over samples to leave them out.
    """

    control: Tensor
    step: Value
    first: Value  # the place in the batch of this shard's first sample

    def size(self) -> Value:
        return minimum(self.control[COUNT] - self.step * self.control[SIZE], self.control[SIZE])

    def holds(self, sample: Index) -> Value:
        return sample.astype(I32) < (self.size() - self.first).astype(I32)

    def position(self, sample: Position) -> Value:
        """Where one of this shard's samples stands among all COUNT."""
        place = minimum(self.first + Index.of(sample).astype(), self.size() - 1)
        return self.step * self.control[SIZE] + place


def to_float(divisor: float) -> Convert:
    return lambda value: value.astype(F32) / divisor if divisor != 1 else value.astype(F32)


def gather(x: Tensor, source: Tensor, order: Tensor | None, batch: Batch, divisor: float) -> None:
    """x[g, ..., lane] = source[order[position of the sample]] / divisor."""
    groups, width = x.shape[0], x.shape[-1]
    for g in loop(groups):
        positions = [batch.position(g * width + lane) for lane in range(width)]
        rows = [source.at(order[position] if order else position) for position in positions]
        for lane in range(width):
            ahead = batch.position(g * width + lane + max(width, _ROWS_AHEAD))
            prefetch(source.at(order[ahead] if order else ahead), most_bytes=_BYTES_AHEAD)
        interleave(x.at(g), rows, to_float(divisor))


def scatter(results: Tensor, y: Tensor, batch: Batch) -> None:
    """results[position of the sample] = y[g, ..., lane]."""
    groups, width = y.shape[0], y.shape[-1]
    held = minimum(maximum(batch.size() - batch.first, 0), groups * width)
    for sample in loop(held):
        copy(results.at(batch.position(sample)), y.at(sample.astype() // width, ..., sample.astype() % width))


def halt_unless_finite(program: Program, x: Tensor) -> None:
    """One compiled kernel serves all sizes."""
    program.call(check_finite, HALT, replace(x.reshape(-1), shape=(ANY,), strides=(1,)), integer(x.size))


def check_finite(halt: Tensor, x: Tensor, count: Value) -> None:
    lanes = vector_width()
    remainder = [(1, Index.of(count - count % lanes), count % lanes)] if lanes > 1 else []
    for width, start, turns in [(lanes, Index(), count // lanes), *remainder]:
        spoilt = Var(constant(0, U32, width))
        for turn in loop(turns):
            value = x[(turn * width + start).spread(width)]
            spoilt.value |= (value - value).view(U32)
        with when(across_lanes(spoilt.value, operator.or_).differs(0)):
            halt.value = 1


def silence_padding(dy: Tensor, batch: Batch) -> None:
    """Zero the gradient of the places that only repeat the last sample."""
    groups, width = dy.shape[0], dy.shape[-1]
    held = maximum(batch.size() - batch.first, 0)
    for spare in loop(groups * width - held):
        sample = spare.astype() + held
        fill(dy.at(sample // width, ..., sample % width))
