"""The float graph that int8 starts from: each node is one int8 kernel, or none."""

from dataclasses import dataclass, replace
from typing import Any

from sprat.graph.node import Graph, Node, Op
from sprat.graph.operations.elementwise import Activate, Map
from sprat.graph.operations.norms import Standardize
from sprat.graph.operations.sources import Constant
from sprat.graph.operations.views import Reshape
from sprat.graph.rewrites.epilogues import with_epilogues
from sprat.graph.rewrites.fusion import with_formulas
from sprat.graph.rewrites.precision import with_input_scaled, with_products_centred
from sprat.graph.rewrites.rebuilding import computed, expanded, rebuilt
from sprat.kernels.activation import LINEAR, Activation, Rectifier


@dataclass(frozen=True)
class Sum(Op):
    """Of two activations of one shape, as at the end of a residual block."""

    activation: Activation = LINEAR

    def formula(self, a: Any, b: Any) -> Any:
        return (a + b).through(Activate(self.activation))


def prepared(graph: Graph) -> Graph:
    """Of the activations, only ReLU is a mere clamp. Any other formula of one value becomes a table."""
    graph = with_input_scaled(
        with_products_centred(replace(graph, learning=frozenset()), lambda node: True, [])
    )
    graph = expanded(_with_inputs_standardized(graph), lambda node: isinstance(node.op, Standardize))
    graph = with_epilogues(graph, lambda norm: True, lambda activation: activation == Rectifier())
    return with_formulas(_with_sums(graph), lambda node: not node.batched or _is_of_single_values(node))


def _with_inputs_standardized(graph: Graph) -> Graph:
    """That is where an input becomes int8."""

    def is_scaled(node: Node) -> bool:
        first, *others = graph.readers[node] or [None]
        if first is None or others:
            return False
        return isinstance(first.op, Standardize) or (isinstance(first.op, Reshape) and is_scaled(first))

    scaled = {
        x: computed(
            x, lambda x: x.reshape(-1, x.node.size).through(Standardize(), [0], [1]).reshape(x.shape), [x]
        )
        for x in graph.inputs
        if not is_scaled(x)
    }
    new = rebuilt(graph, lambda node, inputs: node.remade([scaled.get(x, x) for x in inputs]))
    return replace(new, outputs=tuple(scaled.get(y, y) for y in new.outputs))


def _with_sums(graph: Graph) -> Graph:
    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        if node.op == Map("add") and all(x.batched and x.shape == node.shape for x in inputs):
            return node.remade(inputs, Sum())
        if (
            node.op == Activate(Rectifier())
            and inputs[0].op == Sum()
            and len(graph.readers[node.inputs[0]]) == 1
        ):
            return Node.of(Sum(Rectifier()), inputs[0].inputs, inputs[0].uses + node.uses)
        return None

    return rebuilt(graph, rewrite)


def _is_of_single_values(node: Node) -> bool:
    def is_alike(x: Node) -> bool:
        return x.shape == node.shape if x.batched else isinstance(x.op, Constant) and not x.shape

    return isinstance(node.op, Map | Activate) and all(map(is_alike, node.inputs))
