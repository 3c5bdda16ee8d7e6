"""The scales that a model has brought from an int8 file.

Each activation's range is a `Clip` layer, so that the model predicts as the file does and can be saved.
The metadata tells the weights that those ranges were made for.
"""

import hashlib
from dataclasses import replace

from sprat import nn
from sprat.export.int8.preparing import prepared
from sprat.graph.node import Graph, Node
from sprat.graph.operations.elementwise import Activate, Broadcast, Map
from sprat.graph.operations.norms import Standardize
from sprat.graph.operations.pool import Pool
from sprat.graph.operations.reduce import Reduce
from sprat.graph.operations.views import Concatenate, Reshape, Slice, Transpose
from sprat.graph.rewrites.rebuilding import computed, rebuilt
from sprat.kernels.activation import Clamp

_KEY = "int8_weights"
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
        clips = [use.layer for use in node.uses if isinstance(use.layer, nn.Clip)]
        if clips and clips[-1].low <= 0 <= clips[-1].high:
            ranges[node] = clips[-1].low, clips[-1].high
        elif _keeps_range(node) and all(x in ranges for x in node.inputs):
            ranges[node] = min(ranges[x][0] for x in node.inputs), max(ranges[x][1] for x in node.inputs)
    return graph, ranges


def _keeps_range(node: Node) -> bool:
    if isinstance(node.op, Reduce):
        return node.op.kind != "sum"
    if isinstance(node.op, Activate):
        return node.op.activation == nn.ReLU().function
    return isinstance(node.op, Broadcast | Concatenate | Pool | Reshape | Slice | Transpose)


def _without_clips(graph: Graph) -> Graph:
    """Int8 clips by itself, so each clip becomes a part of the node before it.

    One at the end stays, since the last layer would otherwise keep its sums in 32 bits.
    """

    def is_clip(node: Node) -> bool:
        is_layer = (
            isinstance(node.op, Activate) and bool(node.uses) and isinstance(node.uses[0].layer, nn.Clip)
        )
        return is_layer and node.uses[0].layer.low <= 0 <= node.uses[0].layer.high

    def is_last(node: Node | None) -> bool:
        return node is None or any(
            is_last(y) for y in graph.readers[node] if not y or isinstance(y.op, Reshape)
        )

    owners: dict[Node, Node] = {}  # for each node that a clip joins, that clip
    for clip in filter(is_clip, graph.nodes):
        source = clip.inputs[0]
        while isinstance(source.op, Reshape) and len(graph.readers[source]) == 1:
            source = source.inputs[0]
        if source.inputs and len(graph.readers[source]) == 1 and not isinstance(source.op, Slice | Transpose):
            owners[source] = clip
    joined = set(owners.values())

    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        if is_clip(node) and node.inputs[0] in graph.inputs:  # where an input becomes int8
            return computed(node, lambda x: x.through(Standardize(), [0], [1]), inputs)
        if node in joined and not is_last(node):
            return inputs[0]
        if node in joined:
            assert isinstance(node.op, Activate) and isinstance(clamp := node.op.activation, Clamp)
            return computed(node, lambda x: x.through(Map("clip"), clamp.low, clamp.high), inputs)
        return replace(node.moved(inputs), uses=node.uses + owners[node].uses) if node in owners else None

    return rebuilt(graph, rewrite)
