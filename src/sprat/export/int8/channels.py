"""Removing channels that are dead: no input can change them, or nothing reads them.

That is proved from the integers, so it holds for all inputs, and not only for those that were seen.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from sprat.arrays import Array
from sprat.export.int8.operations import Product, RowWise
from sprat.graph.node import Graph, Node
from sprat.graph.operations.views import Reshape
from sprat.graph.rewrites.rebuilding import rebuilt
from sprat.kernels.int8 import LEAST, MOST

_WORD = 4  # channels that are kept together, so that rows stay aligned


def without_dead_channels(graph: Graph) -> Graph:
    nodes = [node for node in graph.nodes if node.batched]
    bounds = _bounds(nodes)
    kept = _kept(nodes, bounds)

    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        if all(kept[x].all() for x in (node, *node.inputs) if x.batched):
            return None
        op, x = node.op, node.inputs[0]
        if not isinstance(op, RowWise):
            return node.remade(inputs, Reshape((*node.shape[:-1], inputs[0].shape[-1])))
        if (product := _mixing(node)) and product.scale:
            constants = product.weights[:, :, ~kept[x]] * bounds[x][0, ~kept[x], None]
            op = replace(op, scale=product.scale.with_constant(constants.sum((0, 1, 2))))
        return node.remade(inputs, op.narrowed(np.flatnonzero(kept[x]), np.flatnonzero(kept[node])))

    return rebuilt(graph, rewrite)


def _channels(node: Node) -> int:
    return node.shape[-1] if node.shape else 1


def _passes_channels(node: Node) -> bool:
    is_fit = isinstance(node.op, Reshape) or (isinstance(node.op, RowWise) and node.op.keeps_channels)
    return is_fit and _channels(node) == _channels(node.inputs[0])


def _mixing(node: Node) -> Product | None:
    """Its operation, if that can do with any of its inputs and outputs."""
    op = node.op
    return op if isinstance(op, Product) and op.groups == 1 and not op.keeps_channels else None


def _bounds(nodes: Iterable[Node]) -> dict[Node, Array]:
    """`[least and greatest, channel]`"""
    bounds: dict[Node, Array] = {}
    for node in nodes:
        if isinstance(node.op, RowWise):
            bounds[node] = node.op.bounds(node, *[bounds[x] for x in node.inputs])
        elif _passes_channels(node):
            bounds[node] = bounds[node.inputs[0]]
        else:
            bounds[node] = np.tile([[LEAST], [MOST]], _channels(node))
    return bounds


def _kept(nodes: list[Node], bounds: dict[Node, Array]) -> dict[Node, Array]:
    """Whether each channel is needed. Needs spread until nothing changes."""
    kept = {node: np.zeros(_channels(node), bool) for node in nodes}
    before = -1
    while (count := sum(int(own.sum()) for own in kept.values())) > before:
        before = count
        for node in reversed(nodes):
            own, inputs = kept[node], [kept[x] for x in node.inputs if x.batched]
            if product := _mixing(node):
                _fill_words(own)
                low, high = bounds[node.inputs[0]]
                is_constant = (low == high) & ((low == product.zero) | (not product.is_padded))
                inputs[0] |= product.weights[..., own].any((0, 1, 3)) & ~is_constant
                continue
            needed = np.any([own, *inputs], 0) if _passes_channels(node) else True
            for each in own, *inputs:
                each |= needed
    return kept


def _fill_words(kept: Array) -> None:
    """Keeps some more channels, up to whole words and at least one."""
    unit = _WORD if len(kept) % _WORD == 0 else 1
    missing = -kept.sum() % unit if kept.any() else unit
    kept[np.flatnonzero(~kept)[:missing]] = True
