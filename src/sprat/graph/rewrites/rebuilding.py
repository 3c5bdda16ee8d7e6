"""Making a graph anew, node by node."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sprat.graph.node import Graph, Node
from sprat.graph.tracing.symbol import Symbol, Trace, symbol
from sprat.graph.tracing.trace import BATCHES, within

Rewrite = Callable[[Node, list[Node]], Node | None]
"""Given an old node and its new inputs: what stands in its place, or None for the same operation."""


def rebuilt(graph: Graph, rewrite: Rewrite) -> Graph:
    """A node that is made anew gets a new number, so all after it are made anew too, and keep their order."""
    new: dict[Node, Node] = {}
    has_changed = False
    for node in graph.nodes:
        inputs = [new[each] for each in node.inputs]
        replacement = None if node in graph.inputs else rewrite(node, inputs)
        has_changed |= replacement is not None
        is_kept = not has_changed or node in graph.inputs
        new[node] = replacement or (node if is_kept else node.moved(inputs))
    return replace(graph, outputs=tuple(new[node] for node in graph.outputs)) if has_changed else graph


def computed(like: Node, function: Callable[..., Any], inputs: Sequence[Node]) -> Node:
    """What a formula makes of some nodes, as a part of the layer that `like` comes from."""
    with within(own := Trace(BATCHES[0], like.uses)):
        return symbol(function(*[Symbol(node, own) for node in inputs])).node


def expanded(graph: Graph, is_kept: Callable[[Node], bool] = lambda node: False) -> Graph:
    """Operations that are defined by a formula give way to it."""

    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        return computed(node, node.op.formula, inputs) if node.op.has_formula and not is_kept(node) else None

    return rebuilt(graph, rewrite)
