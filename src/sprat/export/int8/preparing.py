"""The float graph that int8 starts from: each node is one int8 kernel, or none."""

from dataclasses import dataclass, replace
from typing import Any

from sprat.graph.node import Graph, Node, Op, ancestry
from sprat.graph.operations.elementwise import Activate, Map
from sprat.graph.operations.norms import Standardize
from sprat.graph.operations.sources import Constant
from sprat.graph.operations.views import Reshape
from sprat.graph.operations.vote import Vote
from sprat.graph.rewrites.epilogues import with_epilogues
from sprat.graph.rewrites.fusion import with_formulas
from sprat.graph.rewrites.precision import with_input_scaled, with_products_centred
from sprat.graph.rewrites.rebuilding import computed, expanded, rebuilt
from sprat.kernels.activation import LINEAR, Activation, Clamp, Rectifier


@dataclass(frozen=True)
class Sum(Op):
    """Of two activations of one shape, as at the end of a residual block."""

    activation: Activation = LINEAR

    def formula(self, a: Any, b: Any) -> Any:
        return (a + b).through(Activate(self.activation))


def prepared(graph: Graph) -> Graph:
    """A clamp such as ReLU joins the kernel before it. Any other formula of one value becomes a table."""
    graph = with_input_scaled(
        with_products_centred(replace(graph, learning=frozenset()), lambda node: True, [])
    )
    graph = expanded(
        _with_inputs_standardized(graph),
        lambda node: isinstance(node.op, Standardize | Vote) or node.op.stays_in_float,
    )
    graph = with_epilogues(graph, lambda norm: True, _is_clamp)
    return with_formulas(_with_sums(graph), lambda node: not node.batched or _is_of_single_values(node))


def in_float(graph: Graph) -> set[Node]:
    """The inputs, and any spectra with all that comes before them."""
    fronts = [node for node in graph.nodes if node.op.stays_in_float]
    return {node for node in ancestry([*graph.inputs, *fronts]) if node.batched}


def _is_clamp(activation: Activation) -> bool:
    return activation == Rectifier() or isinstance(activation, Clamp)


def _with_inputs_standardized(graph: Graph) -> Graph:
    """That is where an input becomes int8."""

    def is_scaled(node: Node) -> bool:
        first, *others = graph.readers[node] or [None]
        if first is None or others:
            return False
        if isinstance(first.op, Reshape):
            return is_scaled(first)
        return isinstance(first.op, Standardize) or first.op.stays_in_float

    def standardized(x: Any) -> Any:
        return (x if x.node.shape else x[:, None]).through(Standardize(), [0], [1]).reshape(x.shape)

    scaled = {x: computed(x, standardized, [x]) for x in graph.inputs if not is_scaled(x)}
    new = rebuilt(graph, lambda node, inputs: node.remade([scaled.get(x, x) for x in inputs]))
    return replace(new, outputs=tuple(scaled.get(y, y) for y in new.outputs))


def _with_sums(graph: Graph) -> Graph:
    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        if node.op == Map("add") and all(x.batched and x.shape == node.shape for x in inputs):
            return node.remade(inputs, Sum())
        if (
            isinstance(node.op, Activate)
            and _is_clamp(node.op.activation)
            and inputs[0].op == Sum()
            and len(graph.readers[node.inputs[0]]) == 1
        ):
            return Node.of(Sum(node.op.activation), inputs[0].inputs, inputs[0].uses + node.uses)
        return None

    return rebuilt(graph, rewrite)


def _is_of_single_values(node: Node) -> bool:
    def is_alike(x: Node) -> bool:
        return x.shape == node.shape if x.batched else isinstance(x.op, Constant) and not x.shape

    return isinstance(node.op, Map | Activate) and all(map(is_alike, node.inputs))
