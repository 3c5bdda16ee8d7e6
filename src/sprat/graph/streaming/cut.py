"""Cutting a graph where it stops being local in time.

When the window moves on by a hop, a local node's columns move with it, and only its last ones are new. The
front is the stages that compute those and add them to the columns kept. The back is all the rest.
Columns are numbered as in the graph on a whole window, which is why the results are that graph's.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from sprat.graph.node import Graph, Node, Op, ancestry
from sprat.graph.operations.recurrent import Recurrent
from sprat.graph.operations.sources import Input
from sprat.graph.streaming.reach import POINTWISE, Reach, narrowed, reach

_LEAST_FRAME_STEP = 64  # readings
_LEAST_HOPS_TO_CARRY = 4  # in a window. With fewer, two carried states save little

Carry = Callable[[Recurrent, int, int], Op]
"""The operation that goes on from hop to hop, given its units and the first reading that a hop needs."""


class Read(NamedTuple):
    stage: "Stage | None"  # None for the readings of a tick
    columns: slice


@dataclass(eq=False)
class Stage:
    graph: Graph
    reads: list[Read]  # for each input of the graph
    kept: int = 0  # columns of the one output, the newest last
    is_early: bool = False  # whether it runs at each tick, and not at each hop


class Cut(NamedTuple):
    tick: int
    """Readings. A divisor of the hop, so that no more raw sound need wait than a frame or two."""
    front: list[Stage]
    back: Stage
    multiply_adds: int
    """Of a hop."""


class _Local(NamedTuple):
    reach: Reach
    stride: int  # readings from one column to the next
    offset: int  # the first reading of column 0


def hop_unit(graph: Graph, most: int) -> int:
    """The least hop that keeps all columns which a hop of up to `most` can keep."""
    unit = 1
    for own in _Locality(graph, None, carries=False).local.values():
        if (joint := math.lcm(unit, own.stride)) <= most:
            unit = joint
    return unit


def _hull(a: range | None, b: range) -> range:
    return range(min(a.start, b.start), max(a.stop, b.stop)) if a else b


def _signals(node: Node) -> list[Node]:
    return [x for x in node.inputs if x.batched]


class _Locality:
    """The local nodes, and the columns of each that the window's result depends on."""

    def __init__(self, graph: Graph, hop: int | None, *, carries: bool) -> None:
        self.graph, self.hop, (self.root,) = graph, hop, graph.inputs
        self._carries = carries and not any(getattr(node.op, "reverse", False) for node in graph.nodes)
        self._padded: set[Node] = set()
        while True:  # a node that is computed whole needs more of its inputs, and perhaps their padding
            self.local = {self.root: _Local(POINTWISE, 1, 0)}
            for node in graph.nodes:
                if _signals(node) and (own := self._judged(node)):
                    self.local[node] = own
            if not (padded := self._find_demands()):
                break
            self._padded.add(padded)

    def has_columns(self, node: Node) -> bool:
        return node in self.local and getattr(node.op, "sequence", True)

    def _judged(self, node: Node) -> _Local | None:
        if node in self._padded or not node.shape or not all(map(self.has_columns, _signals(node))):
            return None
        sources = [self.local[x] for x in _signals(node)]
        stride, own = sources[0].stride, reach(node.op, node)
        if isinstance(node.op, Recurrent) and self._carries and self.hop:
            own = POINTWISE if _LEAST_HOPS_TO_CARRY * self.hop <= self.root.shape[0] else None
        if not own or any(x.stride != stride for x in sources) or (self.hop or 0) % (stride * own.stride):
            return None
        return _Local(own, stride * own.stride, min(x.offset for x in sources) - own.before * stride)

    def _find_demands(self) -> Node | None:
        """Returns a node whose zeros of padding count, if there is one."""
        length = self.root.shape[0]
        self.demands: dict[Node, range] = {self.root: range(length - 1, length)}
        for node in reversed(self.graph.nodes):
            if node not in self.local:
                continue
            if isinstance(node.op, Recurrent):  # it must see every column once
                self._demand(node, range(node.inputs[0].shape[0])[-self.fresh(node, self.hop or 1) :])
            if self.has_columns(node) and not all(each in self.local for each in self.graph.readers[node]):
                self._demand(node, range(node.shape[0]))
            for x in _signals(node):
                self._demand(x, needed := self.local[node].reach.of(self.demands[node]))
                if needed.start < 0 or needed.stop > x.shape[0]:
                    return node
        return None

    def _demand(self, node: Node, columns: range) -> None:
        self.demands[node] = _hull(self.demands.get(node), columns)

    def fresh(self, node: Node, readings: int) -> int:
        return readings // self.local[node].stride

    def early(self) -> tuple[int, set[Node]]:
        """The tick, and the nodes up to those that make frames of many readings."""
        strides = {node: own.stride for node, own in self.local.items()}
        framing = [
            stride
            for node, stride in strides.items()
            if any(strides[x] < _LEAST_FRAME_STEP <= stride for x in _signals(node))
        ]
        tick, early = math.lcm(*framing) if framing else self.hop or 1, {self.root}
        for node, own in self.local.items():
            follows = early.issuperset(_signals(node)) and not isinstance(node.op, Recurrent)
            reads_several_a_tick = own.reach.stride * tick > own.stride  # columns of its inputs
            if follows and tick % own.stride == 0 and (reads_several_a_tick or own.reach == POINTWISE):
                early.add(node)
        return tick, early


def cut(graph: Graph, hop: int, carry: Carry | None, *, in_ticks: bool) -> Cut:
    """For a graph with one input. Without `carry`, recurrent layers run over the whole window."""
    locality = _Locality(graph, hop, carries=carry is not None)
    local, root = locality.local, locality.root
    tick, early = locality.early()
    if not in_ticks or tick == hop:
        tick, early = hop, set()
    newest = {
        node: columns[-locality.fresh(node, tick if node in early else hop) :]
        for node, columns in locality.demands.items()
    }

    def needed(reader: Node | None, x: Node) -> range:
        return local[reader].reach.of(newest[reader]) if reader in local else range(x.shape[0])

    pieces: dict[Node, Node] = {}  # the new nodes, of the newest columns or else of all
    stages: dict[Node, Stage] = {}
    reads: dict[Node, Read] = {}
    inputs: dict[tuple[Node, Node | None], dict[range, Node]] = defaultdict(dict)

    def reading(stage: Stage | None, like: Node, start: int, count: int) -> Node:
        node = Node.of(Input((count, *like.shape[1:])), [])
        reads[node] = Read(stage, slice(start, start + count))
        return node

    def given(reader: Node | None, x: Node) -> Node:
        if x not in stages:
            return pieces.get(x, x)
        # The back reads kept columns through one input, as the graph reads a node.
        columns, known = needed(reader, x), inputs[x, reader if reader in local else None]
        if columns not in known:
            start = columns.start - newest[x].stop + stages[x].kept
            known[columns] = reading(stages[x], x, start, len(columns))
        return known[columns]

    def staged(outputs: tuple[Node, ...], kept: int = 0, is_early: bool = False) -> Stage:
        own = tuple(node for node in ancestry(outputs) if node in reads)
        return Stage(Graph(own, outputs, graph.is_tuple), [reads[node] for node in own], kept, is_early)

    for node in graph.nodes:
        if node is root:
            pieces[node] = reading(None, root, tick - len(newest[root]), len(newest[root]))
        elif node in local:
            count, own = len(newest[node]), local[node]
            if isinstance(node.op, Recurrent) and carry:
                op = carry(node.op, node.shape[-1], own.offset + newest[node].start * own.stride)
            else:
                op = narrowed(node.op, count)
            pieces[node] = node.remade([given(node, x) for x in node.inputs], op)
        elif node.batched:
            pieces[node] = node.moved([given(node, x) for x in node.inputs])
        if locality.has_columns(node):
            readers = list(dict.fromkeys(graph.readers[node]))
            spans = [needed(reader, node) for reader in readers]
            if spans != [newest[node]] or (node in early) != (readers[0] in early):
                kept = newest[node].stop - min(span.start for span in [*spans, newest[node]])
                stages[node] = staged((pieces[node],), kept, node in early)
    front, back = list(stages.values()), staged(tuple(given(None, y) for y in graph.outputs))
    work = sum(own.graph.multiply_adds * (hop // tick if own.is_early else 1) for own in [*front, back])
    return Cut(tick, front, back, work)
