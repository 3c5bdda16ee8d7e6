"""The scales that a model has brought from an int8 file.

Each activation's range is a `Clip` layer, so that the model predicts as the file does and can be saved.
The metadata tells the weights that those ranges were made for.
"""

import hashlib
from dataclasses import replace

from sprat import nn
from sprat.export.int8.preparing import prepared
from sprat.graph.node import Graph, Node
from sprat.graph.operations.conv import Conv
from sprat.graph.operations.dense import Dense
from sprat.graph.operations.elementwise import Activate, Broadcast, Map
from sprat.graph.operations.norms import BatchNorm, Standardize
from sprat.graph.operations.pool import Pool
from sprat.graph.operations.reduce import Reduce
from sprat.graph.operations.views import Concatenate, Reshape, Slice, Transpose
from sprat.graph.rewrites.rebuilding import computed, rebuilt
from sprat.kernels.activation import Rectifier

_KEY = "int8_weights"
_RELU = Activate(Rectifier())
Range = tuple[float, float]


def _digest(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for parameter in model.named_parameters().values():
        digest.update(parameter.array.tobytes())
    return digest.hexdigest()


def mark_as_int8(model: nn.Module) -> None:
    model.metadata[_KEY] = _digest(model)


def has_scales(model: nn.Module) -> bool:
    """Whether it came from an int8 file, and still has that file's weights."""
    return _KEY in model.metadata and model.metadata[_KEY] == _digest(model)


def with_own_ranges(graph: Graph) -> tuple[Graph, dict[Node, Range]]:
    """The prepared graph, and the range of each of its nodes that the clips tell."""
    graph, ranges = prepared(_without_clips(graph)), dict[Node, Range]()
    for node in (node for node in graph.nodes if node.batched):
        if own := _range(node):
            ranges[node] = own
        elif _keeps_range(node) and all(x in ranges for x in node.inputs):
            ranges[node] = min(ranges[x][0] for x in node.inputs), max(ranges[x][1] for x in node.inputs)
    return graph, ranges


def _range(node: Node) -> Range | None:
    """That of the last clip which has become a part of the node. Int8 must be able to hold 0."""
    clips = [use.layer for use in node.uses if isinstance(use.layer, nn.Clip)]
    return (clips[-1].low, clips[-1].high) if clips and clips[-1].low <= 0 <= clips[-1].high else None


def _keeps_range(node: Node) -> bool:
    if isinstance(node.op, Reduce):
        return node.op.kind != "sum"
    return isinstance(node.op, Broadcast | Concatenate | Pool | Reshape | Slice | Transpose)


def _without_clips(graph: Graph) -> Graph:
    """Int8 clips as it rounds, so a clip only lends its range to the node before it."""
    clips = {node: own for node in graph.nodes if isinstance(node.op, Activate) and (own := _range(node))}
    sources = {clip: source for clip in clips if (source := _rounded(clip, graph))}
    lenders = {source: clip for clip, source in sources.items()}

    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        if node in lenders:
            return replace(node.moved(inputs), uses=node.uses + lenders[node].uses)
        if node in clips and node.inputs[0] in graph.inputs:
            return computed(node, lambda x: x.through(Standardize(), [0], [1]), inputs)
        if node not in sources:
            return None
        (low, high), source, followers = clips[node], sources[node], _followers(node, graph)
        is_linear = isinstance(source.op, Conv | Dense | BatchNorm | Map) and source is node.inputs[0]
        # The last layer would keep its sums in 32 bits, and a batch norm would be folded past the clip.
        if any(y is None or (low < 0 and isinstance(y.op, BatchNorm) and is_linear) for y in followers):
            return computed(node, lambda x: x.through(Map("clip"), low, high), inputs)
        return node.remade(inputs, _RELU) if low == 0 and is_linear else inputs[0]

    return rebuilt(graph, rewrite)


def _rounded(clip: Node, graph: Graph) -> Node | None:
    """The node whose rounding can do a clip's work. In a formula, the clip is a part of the table."""
    source = clip.inputs[0]
    while isinstance(source.op, Reshape) and len(graph.readers[source]) == 1:
        source = source.inputs[0]
    is_sum = source.op == Map("add") and all(x.batched for x in source.inputs)
    if isinstance(source.op, Map | Activate) and not (is_sum or source.op == _RELU):
        return None
    keeps_scale = isinstance(source.op, Broadcast | Reshape | Slice | Transpose) or (
        getattr(source.op, "greatest", False) or getattr(source.op, "kind", "") == "max"
    )
    return source if source.inputs and len(graph.readers[source]) == 1 and not keeps_scale else None


def _followers(node: Node, graph: Graph) -> list[Node | None]:
    """Its readers, past any reshapes."""
    return [
        z
        for y in graph.readers[node]
        for z in (_followers(y, graph) if y and isinstance(y.op, Reshape) else [y])
    ]
