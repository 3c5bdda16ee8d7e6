"""Sums, products and padding of activations, as operations that have an int8 kernel."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sprat.compiler import Shape
from sprat.graph.node import Graph, Node, Op
from sprat.graph.operations.elementwise import Activate, Broadcast, Map
from sprat.graph.operations.norms import BatchNorm
from sprat.graph.operations.sources import Constant
from sprat.graph.operations.views import Concatenate, Reshape
from sprat.graph.rewrites.rebuilding import computed, rebuilt
from sprat.kernels.activation import LINEAR, Activation, Clamp, Rectifier

_FUNCTIONS = "add", "subtract", "multiply"


@dataclass(frozen=True)
class Join(Op):
    """Of two activations. They have one shape, but a product's second may have one value a channel."""

    function: str
    activation: Activation = LINEAR

    def formula(self, a: Any, b: Any) -> Any:
        return getattr(np, self.function)(a, b).through(Activate(self.activation))


@dataclass(frozen=True)
class Pad(Op):
    axis: int
    before: int
    after: int
    filling: int = 0

    def shape(self, x: Node) -> Shape:
        return tuple(self.before + n + self.after if k == self.axis else n for k, n in enumerate(x.shape))

    def formula(self, x: Any) -> Any:
        widths = [(self.before, self.after) if k == 1 + self.axis else (0, 0) for k in range(x.ndim)]
        return np.pad(x, widths, constant_values=self.filling)


def is_clamp(activation: Activation) -> bool:
    return activation == Rectifier() or isinstance(activation, Clamp)


def is_of_single_values(node: Node) -> bool:
    def is_alike(x: Node) -> bool:
        return x.shape == node.shape if x.batched else isinstance(x.op, Constant) and not x.shape

    return isinstance(node.op, Map | Activate) and all(map(is_alike, node.inputs))


def with_joins(graph: Graph) -> Graph:
    tables = _tables(graph)

    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        op = node.op
        if isinstance(op, Concatenate):
            return _padded(node, op.axis, inputs)
        if isinstance(op, Map) and op.function in _FUNCTIONS and node.batched and node not in tables:
            return (_joined if all(x.batched for x in inputs) else _scaled)(node, op.function, inputs)
        if isinstance(op, Activate) and is_clamp(op.activation) and isinstance(join := inputs[0].op, Join):
            is_free = join.activation == LINEAR and len(graph.readers[node.inputs[0]]) == 1
            clamped = replace(join, activation=op.activation)
            return Node.of(clamped, inputs[0].inputs, inputs[0].uses + node.uses) if is_free else None
        return None

    return rebuilt(graph, rewrite)


def _tables(graph: Graph) -> set[Node]:
    """The ends of formulas of one value whose steps nothing else reads, such as x * sigmoid(x)."""
    formulas: dict[Node, tuple[Node, set[Node]]] = {}  # the value, and the steps from there
    for node in (node for node in graph.nodes if node.batched and is_of_single_values(node)):
        values, steps = zip(*[formulas.get(x, (x, set())) for x in node.inputs if x.batched], strict=True)
        if len(set(values)) == 1:
            formulas[node] = values[0], {node}.union(*steps)
    return {
        node
        for node, (_, steps) in formulas.items()
        if all(steps.issuperset(graph.readers[step]) for step in steps - {node})
    }


def _is_reciprocal(x: Node) -> bool:
    """As in a norm. Its values span more orders of size than 8 bits can hold."""
    if isinstance(x.op, Broadcast | Reshape):
        return _is_reciprocal(x.inputs[0])
    return x.op == Map("power") or (x.op == Map("divide") and x.inputs[1].batched)


def _joined(node: Node, function: str, inputs: list[Node]) -> Node | None:
    def whole(x: Node) -> Node:
        return x if x.shape == node.shape else node.remade([x], Broadcast(node.shape, True))

    if function == "multiply":
        if any(map(_is_reciprocal, inputs)):
            return None
        sources = (x.inputs[0] if isinstance(x.op, Broadcast) and x.inputs[0].batched else x for x in inputs)
        gate, x = sorted(sources, key=lambda x: x.size)
        if gate.shape[-1:] == node.shape[-1:] == (gate.size,):
            return node.remade([whole(x), gate], Join(function))
    return node.remade(list(map(whole, inputs)), Join(function))


def _scaled(node: Node, function: str, inputs: list[Node]) -> Node | None:
    """By a fixed number for each channel, which is what a batch norm does."""
    x, numbers = sorted(inputs, key=lambda x: not x.batched)
    if is_of_single_values(node) or x.shape != node.shape or numbers.size not in (1, *numbers.shape[-1:]):
        return None

    def as_norm(x: Any, numbers: Any) -> Any:
        ones = np.ones(x.shape[-1], np.float32)
        each = numbers.reshape(-1) * ones
        if function == "multiply":
            gain, shift = each, 0 * ones
        elif function == "add":
            gain, shift = ones, each
        else:
            gain, shift = (ones, -1 * each) if inputs[0].batched else (-ones, each)
        return x.through(BatchNorm(0.0, 0.0), gain, shift, 0 * ones, ones)

    return computed(node, as_norm, [x, numbers]) if node.shape else None


def _padded(node: Node, axis: int, parts: list[Node]) -> Node | None:
    def is_zeros(x: Node) -> bool:
        source = x.inputs[0].op if isinstance(x.op, Broadcast) else None
        return isinstance(source, Constant) and not source.array.any()

    kept = [k for k, x in enumerate(parts) if not is_zeros(x)]
    if len(kept) != 1 or not node.batched:
        return None
    x, before = parts[kept[0]], sum(x.shape[axis] for x in parts[: kept[0]])
    return node.remade([x], Pad(axis, before, node.shape[axis] - x.shape[axis] - before))
