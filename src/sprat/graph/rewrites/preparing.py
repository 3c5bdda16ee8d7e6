"""The rewrites that come before lowering, in their order."""

from collections.abc import Callable

from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.walk import Walk
from sprat.graph.node import Graph, Node, Tensors
from sprat.graph.operations.conv import Conv
from sprat.graph.rewrites.epilogues import with_epilogues
from sprat.graph.rewrites.fusion import with_formulas
from sprat.graph.rewrites.late_norms import with_late_norms
from sprat.graph.rewrites.modes import without_draws
from sprat.graph.rewrites.precision import Assumption, with_exact_convolutions, with_products_centred
from sprat.graph.rewrites.rebuilding import expanded


def lowered(
    builder: Builder,
    graph: Graph,
    inputs: Tensors,
    *,
    wants_dx: bool = False,
    assumptions: list[Assumption] | None = None,
    is_fixed: Callable[[Node], bool] = lambda node: True,
) -> Walk:
    """Given a list, rewrites may use the weights' present values, and add to it what they have assumed.

    On a chip, `is_fixed` tells the nodes without a batch that never change.
    """
    graph = with_exact_convolutions(without_draws(graph, training=builder.training))
    if assumptions is not None:
        graph = with_products_centred(graph, is_fixed, assumptions)
    graph = expanded(graph)
    taped = graph.differentiated(from_inputs=wants_dx)

    def folds(norm: Node) -> bool:
        """Folding is a pass over the weights, in every step unless it is done ahead, or for a chip."""
        product = norm.inputs[0]
        if norm in taped:
            return False
        if builder.program.target.is_chip:
            return all(map(is_fixed, (*product.inputs[1:], *norm.inputs[1:])))
        if builder.ahead:
            return True
        outputs = product.size * builder.layout.shard_size
        return isinstance(product.op, Conv) and product.inputs[1].size <= outputs

    graph = with_epilogues(graph, folds)
    if builder.training and not (builder.program.target.is_chip or builder.layout.helpers):
        graph = with_late_norms(graph, graph.differentiated(from_inputs=wants_dx))
    return Walk(builder, with_formulas(graph), inputs, wants_dx=wants_dx)
