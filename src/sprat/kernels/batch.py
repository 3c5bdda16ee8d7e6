"""Taking a batch out of the arrays of a data set, and putting results back."""

import operator
from dataclasses import replace
from typing import NamedTuple

from sprat.compiler import (
    ANY,
    F32,
    HALT,
    I32,
    I64,
    U32,
    Index,
    Position,
    Program,
    Span,
    Tensor,
    Value,
    Var,
    constant,
    integer,
    lanes,
    loop,
    maximum,
    minimum,
    shuffle,
    vector_width,
    when,
    where,
)
from sprat.kernels.copy import Convert, copy, fill, interleave
from sprat.kernels.prefetch import prefetch
from sprat.kernels.reduce import across_lanes

COUNT, SIZE, STEPS_BEFORE, KEY, SEED = range(5)  # the words of `Batch.control`
CONTROL_WORDS = 5
_ROWS_AHEAD, _BYTES_AHEAD = 3, 1024
_TRANSPOSED_VALUES = 16  # in a sample; fewer are not worth the code of a transpose


class Batch(NamedTuple):
    """One shard's part of a step: step s takes the samples from s * SIZE on, of COUNT in all.

    A shard computes all the places of a round. Those past the batch's end repeat its last sample, and
    `holds` tells the kernels that sum over samples to leave them out.
    """

    control: Tensor
    step: Value
    start: Value  # the place in the batch of this shard's first sample
    passed: Tensor | None = None  # the samples of the step's earlier rounds

    @property
    def first(self) -> Value:
        """The place in the batch of this shard's first sample in this round."""
        return self.start + self.passed.value if self.passed else self.start

    def size(self) -> Value:
        return minimum(self.control[COUNT] - self.step * self.control[SIZE], self.control[SIZE])

    def holds(self, sample: Index) -> Value:
        return sample.astype(I32) < (self.size() - self.first).astype(I32)

    def position(self, sample: Position) -> Value:
        """Where one of this shard's samples stands among all COUNT."""
        place = minimum(self.first + Index.of(sample).astype(), self.size() - 1)
        return self.step * self.control[SIZE] + place


def add_round(total: Tensor, share: Tensor, passed: Tensor) -> None:
    is_first = passed.value.equals(0)
    for k in lanes(total.size):
        total[k] = where(is_first, 0.0, total[k]) + share[k]


def next_round(passed: Tensor, batch: Batch, samples: Value) -> None:
    """`samples` are those of all shards in a round. `passed` ends as 0 when this shard has none left."""
    passed.value = where(batch.first + samples < batch.size(), passed.value + samples, 0)


LEFT, DONE, SAMPLES = range(3)  # the words of `next_epoch`'s counts


def next_epoch(counts: Tensor, losses: Tensor, totals: Tensor, batch: Batch) -> None:
    """After an epoch's last step, if more are left: note its mean loss, and take in the next samples."""
    start = (batch.step + 1) * batch.control[SIZE]
    with when((counts[LEFT] > 0) & (start >= batch.control[COUNT])):
        losses[counts[DONE]] = where(totals[1] > 0.0, totals[0] / totals[1], totals[1])
        totals[0], totals[1] = 0.0, 0.0
        counts[LEFT], counts[DONE] = counts[LEFT] - 1, counts[DONE] + 1
        batch.control[COUNT] = start + counts[SAMPLES]


def to_float(divisor: float) -> Convert:
    return lambda value: value.astype(F32) / divisor if divisor != 1 else value.astype(F32)


def gather(
    x: Tensor, source: Tensor, order: Tensor | None, batch: Batch, divisor: float, halt: Tensor | None = None
) -> None:
    """x[g, ..., lane] = source[order[position of the sample]] / divisor. It may watch for bad values."""
    groups, width, watch = x.shape[0], x.shape[-1], Watch()
    convert = to_float(divisor)
    for g in loop(groups):
        positions = [batch.position(g * width + lane) for lane in range(width)]
        rows = [source.at(order[position] if order else position) for position in positions]
        for lane in range(width):
            ahead = batch.position(g * width + lane + max(width, _ROWS_AHEAD))
            prefetch(source.at(order[ahead] if order else ahead), most_bytes=_BYTES_AHEAD)
        interleave(x.at(g), rows, (lambda value: watch.see(convert(value))) if halt else convert)
    if halt:
        watch.report(halt)


def scatter(results: Tensor, y: Tensor, batch: Batch) -> None:
    """results[position of the sample] = y[g, ..., lane]."""
    groups, width = y.shape[0], y.shape[-1]
    held = minimum(maximum(batch.size() - batch.first, 0), groups * width)
    done = constant(0, I64)
    values = y.size // (groups * width)  # in a sample; a single one needs no transpose
    if width > 1 and (values == 1 or values >= _TRANSPOSED_VALUES):
        for g in loop(held // width):
            copy(results.at(Span(batch.position(g * width), width)), y.at(g).move(-1, 0))
        done = held - held % width
    for left in loop(held - done):
        sample = left.astype() + done
        copy(results.at(batch.position(sample)), y.at(sample // width, ..., sample % width))


class Watch:
    """Notices values that are not finite."""

    def __init__(self) -> None:
        self.lanes = vector_width()
        self.spoilt = Var(constant(0, U32, self.lanes))

    def see(self, value: Value) -> Value:
        flags = (value - value).view(U32)
        if 1 < flags.width < self.lanes:
            flags = shuffle(flags, flags, [lane % flags.width for lane in range(self.lanes)])
        self.spoilt.value |= flags
        return value

    def has_found(self) -> Value:
        return across_lanes(self.spoilt.value, operator.or_).differs(0)

    def report(self, halt: Tensor) -> None:
        with when(self.has_found()):
            halt.value = 1


def halt_unless_finite(program: Program, x: Tensor) -> None:
    """One compiled kernel serves all sizes."""
    program.call(check_finite, HALT, replace(x.reshape(-1), shape=(ANY,), strides=(1,)), integer(x.size))


def check_finite(halt: Tensor, x: Tensor, count: Value) -> None:
    watch = Watch()
    for turn in loop(count // watch.lanes):
        watch.see(x[(turn * watch.lanes).spread(watch.lanes)])
    for left in loop(count % watch.lanes):
        watch.see(x[count - 1 - left.astype()])
    watch.report(halt)


def silence_padding(dy: Tensor, batch: Batch) -> None:
    """Zero the gradient of the places that only repeat the last sample."""
    groups, width = dy.shape[0], dy.shape[-1]
    held = maximum(batch.size() - batch.first, 0)
    for spare in loop(groups * width - held):
        sample = spare.astype() + held
        fill(dy.at(sample // width, ..., sample % width))
