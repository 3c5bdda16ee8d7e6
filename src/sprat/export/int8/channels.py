"""Removing channels that are dead: no input can change them, or nothing reads them.

That is proved from the integers, so it holds for all inputs, and not only for those that were seen.
"""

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
    nodes = [node for node in graph.nodes if node.batched and node.shape]
    bounds: dict[Node, Array] = {}
    for node in nodes:
        inputs = [bounds.get(x) for x in node.inputs]
        if isinstance(node.op, RowWise) and all(x is not None for x in inputs):
            bounds[node] = node.op.bounds(node, *inputs)  # type: ignore[arg-type]
        elif _passes_channels(node) and inputs[0] is not None:
            bounds[node] = inputs[0]
        else:
            bounds[node] = np.tile([[LEAST], [MOST]], node.shape[-1])
    kept = _kept(graph, nodes, bounds)

    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        op, is_whole = node.op, [x not in kept or kept[x].all() for x in (node, *node.inputs)]
        if all(is_whole):
            return None
        if isinstance(op, Reshape):
            return node.remade(inputs, Reshape((*node.shape[:-1], inputs[0].shape[-1])))
        assert isinstance(op, RowWise)
        x = node.inputs[0]
        if isinstance(op, Product) and _mixes_channels(node):
            assert op.scale
            constants = (op.weights[:, :, ~kept[x]] * bounds[x][0, ~kept[x], None]).sum((0, 1, 2))
            op = replace(op, scale=replace(op.scale, offset=op.scale.offset + op.scale.scaled(constants)))
        return node.remade(inputs, op.narrowed(np.flatnonzero(kept[x]), np.flatnonzero(kept[node])))

    return rebuilt(graph, rewrite)


def _passes_channels(node: Node) -> bool:
    is_fit = isinstance(node.op, Reshape) or (isinstance(node.op, RowWise) and node.op.keeps_channels)
    return is_fit and node.shape[-1:] == node.inputs[0].shape[-1:]


def _mixes_channels(node: Node) -> bool:
    return (
        isinstance(node.op, Product)
        and node.op.groups == 1
        and not node.op.keeps_channels
        and bool(node.inputs[0].shape)
    )


def _kept(graph: Graph, nodes: list[Node], bounds: dict[Node, Array]) -> dict[Node, Array]:
    """Nodes that pass channels on keep the same ones, so they share an array."""
    kept = {node: np.zeros(node.shape[-1], bool) for node in nodes}
    for node in filter(_passes_channels, nodes):
        joined = [kept[x] for x in node.inputs]
        kept = {
            other: kept[node] if any(own is each for each in joined) else own for other, own in kept.items()
        }
    for node in nodes:
        if not _passes_channels(node) and not _mixes_channels(node):
            for each in (node, *node.inputs):
                kept.get(each, np.zeros(0))[:] = True
    for node in graph.outputs:
        kept.get(node, np.zeros(0))[:] = True
    count = -1
    while count < (count := sum(int(own.sum()) for own in kept.values())):
        for node in reversed(nodes):
            own = kept[node]
            spare = (-own.sum() % _WORD if own.any() else _WORD) if len(own) % _WORD == 0 else not own.any()
            own[np.flatnonzero(~own)[: int(spare)]] = True
            if isinstance(node.op, Product) and _mixes_channels(node):
                low, high = bounds[node.inputs[0]]
                is_constant = (low == high) & ((low == node.op.zero) | (not any(map(any, node.op.margins))))
                kept[node.inputs[0]] |= node.op.weights[..., own].any((0, 1, 3)) & ~is_constant
    return kept
