"""Convolutions, and dense layers as those of one tap."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sprat.compiler import ALL, I32, Index, Span, Tensor, Value, blocks, loop, scratch, unrolled, wrap
from sprat.compiler.chips import Chip
from sprat.compiler.thumb.language import WORD, assembled, assembling, flat, word
from sprat.kernels.int8 import LEAST
from sprat.kernels.int8.requantize import Rounding, Scale, field, numbers
from sprat.kernels.int8.strips import Frame, strips
from sprat.kernels.int8.turns import Turns, rows_of
from sprat.kernels.matmul.dots import Dot, Integers, best_dot
from sprat.kernels.matmul.integers import Reading, in_reading_order, in_words, tiles

_MOST_SHARED_TAPS = 16  # each is unrolled


@dataclass(frozen=True)
class Plan:
    """A window's inputs are runs of neighbours in a strip, one for each tap."""

    frame: Frame
    dot: Dot
    rounding: Rounding
    groups: int
    taps: tuple[int, ...]  # where each run starts
    run: int
    step: int  # from a window to the next


class Weights(NamedTuple):
    ordered: Tensor
    scale: Tensor


def planned(
    w: Integers, scale: Scale, frame: Frame, positions: int, groups: int, chip: Chip
) -> tuple[Weights, Plan]:
    """For weights `[row, column, in, out]`, and `positions` that can share a tile."""
    by_channel, along = w.transpose(3, 1, 0, 2).reshape(w.shape[3], -1), frame.along
    dot = best_dot(chip, positions, int(abs(by_channel).sum(1).max()) * -LEAST)
    pixel = w.shape[2] * groups
    column = frame.lines * pixel
    if not chip.thumb and positions > 1:  # a C compiler keeps what two windows of a turn share, and spills
        unshared = dot.positions * dot.channels * along.stride[1] * column
        dot = replace(dot, products_a_turn=min(dot.products_a_turn, unshared))
    taps = [j * along.dilation[1] * column for j in range(along.size[1])]
    # Where inputs are widened first, neighbouring windows share the columns that they have in common.
    shares = (
        dot.phases > 1 and column % dot.terms == 0 and along.size[1] <= _MOST_SHARED_TAPS and positions > 1
    )
    if groups > 1:
        taps = [tap + line * pixel for tap in taps for line in range(frame.lines)]
    elif along.dilation[1] == 1 and not shares:
        taps = [0]
    runs = by_channel.reshape(len(by_channel), len(taps), -1)
    ordered = np.stack([in_reading_order(group, dot, np.int8) for group in np.split(runs, groups)])
    scale = scale.of_larger_sums(dot.extra_bits)
    table = scale.table(starts=dot.starts(in_words(runs, dot))).reshape(groups, -1)
    plan = Plan(frame, dot, scale.rounding, groups, tuple(taps), runs.shape[2], along.stride[1] * column)
    return Weights(wrap(ordered), wrap(table)), plan


def conv(y: Tensor, x: Tensor, w: Weights, plan: Plan, turns: Turns) -> None:
    for rows, strip in _strips(y, x, plan.frame, turns):
        out = rows.reshape(-1, plan.groups, y.shape[2] // plan.groups)
        for span in blocks(out.shape[0], plan.dot.positions):
            for group in loop(plan.groups):
                start = Index.of(span.start) * plan.step + group * (x.shape[2] // plan.groups)
                inputs, reading = _inputs(replace(strip, offset=strip.offset + start), span.length, plan)
                own = out.at(span, group), inputs, w.ordered.at(group), w.scale.at(group)
                multiply = _multiply if plan.dot.width == 1 else _multiply_in_lanes
                assembled(multiply, *own, reading, plan.dot, plan.rounding)


def _strips(y: Tensor, x: Tensor, frame: Frame, turns: Turns) -> Iterator[tuple[Tensor, Tensor]]:
    """Each turn's rows of y, and what they are computed from."""
    if frame.is_pointwise and (turns.height, y.shape[1]) == frame.shape:
        yield from ((rows, inputs) for rows, inputs in turns.alike(y, x))
    else:
        for span, strip in strips(x, frame, turns, y.shape[1], by_column=True):
            yield rows_of(y, span, turns.height), strip


def _inputs(x: Tensor, positions: int, plan: Plan) -> tuple[Tensor, Reading]:
    """What a tile reads: the strip itself, or its runs in the dot's wide form."""
    dot, words = plan.dot, -(-plan.run // plan.dot.terms)
    places = tuple(tuple(tap + p * plan.step for p in range(positions)) for tap in plan.taps)
    reading = Reading(places, words, dot.terms)
    x = flat(x, reading.extent)
    if dot.phases == 1:
        return x, reading
    # In this order, a tap's inputs for neighbouring positions are neighbours.
    runs = sorted({place for tap in places for place in tap}, key=lambda place: (place % plan.step, place))
    wide = scratch(words, dot.phases, len(runs), dtype=I32)
    assembled(_widen, wide, x, tuple(runs), dot)
    slots = tuple(tuple(map(runs.index, tap)) for tap in places)
    return wide.reshape(-1), Reading(slots, words, dot.phases * len(runs), len(runs))


def _widen(y: Tensor, x: Tensor, runs: tuple[int, ...], dot: Dot) -> None:
    for k in unrolled(y.shape[0], max(1, 8 // len(runs))):
        for first in range(0, len(runs), dot.loads_at_once):
            pair = [
                dot.widened(word(x.at(k * WORD + run))) for run in runs[first : first + dot.loads_at_once]
            ]
            for phase in range(dot.phases):
                for slot, values in enumerate(pair, first):
                    y[k, phase, slot] = values[phase]


def _multiply(
    y: Tensor, x: Tensor, w: Tensor, scale: Tensor, reading: Reading, dot: Dot, rounding: Rounding
) -> None:
    positions, channels = y.shape
    fields = scale.size // channels  # a multiplier, an offset, and with some dots what the sum starts from

    def start(c: Index) -> Value | None:
        return field(scale, c, 2, fields) if fields > 2 else None

    for first, sums in tiles(channels, x, w, reading, dot, start):
        count = len(sums) // positions
        if assembling():
            for c in range(count):
                own = numbers(scale, first + c, fields)
                for p in range(positions):
                    rounding.store(y.at(p, first + c), sums[p, c], *own)
        else:
            totals = scratch(positions, count, dtype=I32)
            for cell, total in sums.items():
                totals[cell] = total
            _finish(y.at(ALL, Span(first, count)), totals, scale.at(Span(first * 2, count * 2)), rounding)


def _multiply_in_lanes(
    y: Tensor, x: Tensor, w: Tensor, scale: Tensor, reading: Reading, dot: Dot, rounding: Rounding
) -> None:
    vectors = -(-y.shape[1] // dot.width)
    totals = scratch(y.shape[0], vectors, dot.width, dtype=I32)
    for first, sums in tiles(vectors, x, w, reading, dot, lambda c: None):
        for (p, c), total in sums.items():
            totals[p, first + c, Index().spread(dot.width)] = total
    _finish(y, totals.reshape(y.shape[0], -1), scale, rounding)


def _finish(y: Tensor, totals: Tensor, scale: Tensor, rounding: Rounding) -> None:
    """Unrolled, this would take registers that a C compiler then lacks for the products."""
    for c in loop(y.shape[1]):
        own = numbers(scale, c)
        for p in range(y.shape[0]):
            rounding.store(y.at(p, c), totals[p, c], *own)
