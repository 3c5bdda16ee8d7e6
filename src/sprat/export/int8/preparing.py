"""The float graph that int8 starts from: each node is one int8 kernel, or none."""

from dataclasses import replace
from typing import Any

from sprat.export.constants import with_weights_fixed
from sprat.export.int8.joins import is_clamp, is_of_single_values, with_joins
from sprat.graph.node import Graph, Node, ancestry
from sprat.graph.operations.norms import Standardize
from sprat.graph.operations.views import Reshape
from sprat.graph.operations.vote import Vote
from sprat.graph.rewrites.epilogues import with_epilogues
from sprat.graph.rewrites.fusion import with_formulas
from sprat.graph.rewrites.precision import with_input_scaled
from sprat.graph.rewrites.rebuilding import computed, expanded, rebuilt


def prepared(graph: Graph) -> Graph:
    """A clamp such as ReLU joins the kernel before it. Any other formula of one value becomes a table."""
    graph = with_input_scaled(with_weights_fixed(graph))
    graph = expanded(
        _with_inputs_standardized(graph),
        lambda node: isinstance(node.op, Standardize | Vote) or node.op.stays_in_float,
    )
    graph = with_epilogues(graph, lambda norm: True, is_clamp)
    return with_formulas(with_joins(graph), lambda node: not node.batched or is_of_single_values(node))


def in_float(graph: Graph) -> set[Node]:
    """The inputs, and any spectra with all that comes before them."""
    fronts = [node for node in graph.nodes if node.op.stays_in_float]
    return {node for node in ancestry([*graph.inputs, *fronts]) if node.batched}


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
