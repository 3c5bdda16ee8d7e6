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


class _Option(NamedTuple):
    start: int
    peak: int
    schedule: Schedule


def scheduled(
    graph: Graph,
    turns: Mapping[Node, Turns],
    sizes: Mapping[Node, int],
    scratch: Mapping[Node, int],
    least: int,
) -> Schedule:
    """`sizes` has the bytes of each node that takes room, and `scratch` those that its kernel needs besides.

    An arena of `least` bytes is small enough.
    """
    nodes = [node for node in graph.nodes if node in scratch and source(node) is node]
    last_use = {source(x): k for k, node in enumerate(nodes) for x in node.inputs}
    last_use |= dict.fromkeys(map(source, graph.outputs), len(nodes))
    for k, node in reversed(list(enumerate(nodes))):  # what a view shows lives as long as the view
        if node not in sizes:
            for x in map(source, node.inputs):
                last_use[x] = max(last_use[x], last_use.get(node, k))
    options: list[list[_Option]] = [[] for _ in nodes]  # by their last node
    for start in range(len(nodes)):
        inherited = sum(sizes.get(x, 0) for x in nodes[:start] if last_use.get(x, 0) >= start)
        options[start].append(
            _Option(start, inherited + sizes.get(nodes[start], 0) + scratch[nodes[start]], WHOLE)
        )
        loop = _Loop(turns)
        for end, node in enumerate(nodes[start : start + _MOST_LAYERS], start):
            if not loop.add(node):
                break
            members = nodes[start : end + 1]
            rings = {x: loop.ring(x) for x in members if last_use[x] <= end and not isinstance(x.op, Total)}
            rooms = {
                x: sizes[x] * rings[x] // image_shape(x.shape)[0] if x in rings else sizes[x] for x in members
            }
            fleeting = rings.keys() - loop.lasting
            passing = max(
                scratch[x] + sum(rooms[y] for y in fleeting if nodes.index(y) <= k <= last_use[y])
                for k, x in enumerate(members, start)
            )
            peak = inherited + passing + sum(rooms[x] for x in members if x not in fleeting)
            options[end].append(_Option(start, peak, Schedule(dict(loop.paces), rings, fleeting)))
    return _chosen(options, least)


def _chosen(options: list[list[_Option]], least: int) -> Schedule:
    peaks = [0]
    for ending in options:
        peaks.append(min(max(peaks[each.start], each.peak) for each in ending))
    allowed, best = max(peaks[-1] * _TOLERANCE, least), {0: WHOLE}
    for end, ending in enumerate(options, 1):
        fitting = [
            Schedule(*[a | b for a, b in zip(best[each.start], each.schedule, strict=True)])  # type: ignore[operator]
            for each in ending
            if each.peak <= allowed and each.start in best
        ]
        if fitting:
            best[end] = min(fitting, key=lambda schedule: len(schedule.paces))
    return best[len(options)]
