"""Running layers row by row, where that shrinks the arena.

Layers in one loop take turns as soon as their input is there, so that what passes between them is a ring of a
few rows. The rows of the loop's first input are its ticks.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.compiler import round_up
from sprat.export.int8.operations import RowWise, Total, image_shape
from sprat.export.steps import Pace
from sprat.graph.node import Graph, Node
from sprat.graph.operations.views import Reshape
from sprat.kernels.int8.turns import Turns

_TOLERANCE = 1.1  # times the least arena, within which fewer layers in loops are better: rings cost time
_MOST_LAYERS = 40  # in a loop


class Schedule(NamedTuple):
    paces: dict[Node, Pace]
    rings: dict[Node, int]  # the rows that are kept
    fleeting: set[Node]


WHOLE = Schedule({}, {}, set())


def source(node: Node) -> Node:
    """A reshape that keeps the rows is another name for the same memory."""
    while isinstance(node.op, Reshape) and image_shape(node.shape)[0] == image_shape(node.inputs[0].shape)[0]:
        node = node.inputs[0]
    return node


class _Loop:
    """Grows by a layer at a time."""

    def __init__(self, turns: Mapping[Node, Turns]) -> None:
        self._turns = turns
        self.paces: dict[Node, Pace] = {}
        self._ticks_a_row: dict[Node, int] = {}
        self._kept: dict[Node, int] = {}
        self._multiples: dict[Node, int] = {}
        self.lasting: set[Node] = set()

    def add(self, node: Node) -> bool:
        op, inner = node.op, [x for x in map(source, node.inputs) if x in self.paces]
        if not isinstance(op, RowWise) or any(isinstance(x.op, Total) for x in inner):
            return False
        if any(image_shape(x.shape)[0] != image_shape(node.inputs[0].shape)[0] for x in inner):
            return False  # a gate for all rows must be whole before the first
        (height, rows, _), stride = self._turns[node], op.window.stride[0]
        starts = np.arange(0, height, rows)
        last_row = image_shape(node.inputs[0].shape)[0] - 1
        oldest = (starts * stride - op.margins[0][0]).clip(0, last_row)
        newest = (starts * stride - op.margins[0][0] + op.window.span(0, rows) - 1).clip(0, last_row)
        self._ticks_a_row[node] = stride * max((self._ticks_a_row[x] for x in inner), default=1)
        period = rows * self._ticks_a_row[node]
        ticks = period * np.arange(len(starts))
        ticks += max((int((self._ready(x, newest) - ticks).max()) for x in inner), default=0)
        self.paces[node] = Pace(self, int(ticks[0]), period, len(starts))
        self._kept[node] = self._multiples[node] = rows
        for x in inner:
            pace, own = self.paces[x], self._turns[x].rows
            written = np.minimum((ticks - pace.first) // pace.period + 1, pace.turns) * own
            self._kept[x] = max(self._kept[x], int((written - oldest).max()))
            if op.window.span(0, rows) <= rows * stride and not op.margins[0][0]:  # it can read in place
                self._multiples[x] = math.lcm(self._multiples[x], rows * stride)
            if (self._ready(x, oldest) < ticks).any():
                self.lasting.add(x)
        return True

    def _ready(self, x: Node, rows: Array) -> Array:
        ticks: Array = self.paces[x].first + rows // self._turns[x].rows * self.paces[x].period
        return ticks

    def ring(self, node: Node) -> int:
        return min(round_up(self._kept[node], self._multiples[node]), image_shape(node.shape)[0])


class Needs(NamedTuple):
    """Of each node, when it runs whole."""

    turns: Mapping[Node, Turns]
    room: Mapping[Node, int]  # the bytes of its result, unless that is a view
    scratch: Mapping[Node, int]


class _Run(NamedTuple):
    """Some nodes in a row, from `start` on."""

    start: int
    peak: int
    schedule: Schedule


def scheduled(graph: Graph, needs: Needs, enough: int) -> Schedule:
    """The least arena, or one of `enough` bytes, with the fewest layers in loops."""
    nodes = [node for node in graph.nodes if node in needs.scratch and source(node) is node]
    last_use = _last_uses(graph, nodes, needs)
    runs: list[list[_Run]] = [[] for _ in nodes]  # by their last node
    for start, first in enumerate(nodes):
        inherited = sum(needs.room.get(x, 0) for x in nodes[:start] if last_use[x] >= start)
        runs[start].append(_Run(start, inherited + needs.room.get(first, 0) + needs.scratch[first], WHOLE))
        loop = _Loop(needs.turns)
        for end, node in enumerate(nodes[start : start + _MOST_LAYERS], start):
            if not loop.add(node):
                break
            rings = {
                x: loop.ring(x) for x in loop.paces if last_use[x] <= end and not isinstance(x.op, Total)
            }
            schedule = Schedule(dict(loop.paces), rings, rings.keys() - loop.lasting)
            runs[end].append(_Run(start, inherited + _peak(schedule, needs, start, last_use), schedule))
    return _chosen(runs, enough)


def _last_uses(graph: Graph, nodes: list[Node], needs: Needs) -> dict[Node, int]:
    """What a view shows lives as long as the view."""
    last_use = dict.fromkeys(map(source, graph.outputs), len(nodes))
    for k, node in reversed(list(enumerate(nodes))):
        for x in map(source, node.inputs):
            last_use[x] = max(last_use.get(x, 0), k if node in needs.room else last_use[node])
    return last_use


def _peak(schedule: Schedule, needs: Needs, start: int, last_use: Mapping[Node, int]) -> int:
    lasting, passing = 0, np.array([needs.scratch[node] for node in schedule.paces])
    for k, node in enumerate(schedule.paces):
        height = image_shape(node.shape)[0]
        room = needs.room[node] // height * schedule.rings.get(node, height)
        if node in schedule.fleeting:
            passing[k : last_use[node] - start + 1] += room
        else:
            lasting += room
    return lasting + int(passing.max())


def _chosen(runs: list[list[_Run]], enough: int) -> Schedule:
    peaks = [0]
    for ending in runs:
        peaks.append(min(max(peaks[run.start], run.peak) for run in ending))
    allowed, best = max(peaks[-1] * _TOLERANCE, enough), {0: WHOLE}
    for end, ending in enumerate(runs, 1):
        fitting = [run for run in ending if run.peak <= allowed and run.start in best]
        if fitting:
            run = min(fitting, key=lambda run: len(best[run.start].paces) + len(run.schedule.paces))
            before, own = best[run.start], run.schedule
            best[end] = Schedule(
                before.paces | own.paces, before.rings | own.rings, before.fleeting | own.fleeting
            )
    return best[len(runs)]
