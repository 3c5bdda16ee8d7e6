"""The scales that a model has brought from an int8 file.

Each activation's range is a `Clip` layer, so that the model predicts as the file does and can be saved.
The metadata tells the weights that those ranges were made for.
"""

import hashlib
from collections.abc import Sequence

from sprat import nn
from sprat.by_name import facts_of
from sprat.export.int8.joins import Pad
from sprat.graph.node import Graph, Node, Use
from sprat.graph.operations.elementwise import Activate, Broadcast, Map
from sprat.graph.operations.pool import Pool
from sprat.graph.operations.reduce import Reduce
from sprat.graph.operations.views import Concatenate, Reshape, Slice, Transpose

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
    return _KEY in facts_of(model) and model.metadata[_KEY] == _digest(model)


def own_ranges(graph: Graph) -> dict[Node, Range]:
    """For the nodes of a prepared graph, as far as its clips tell.

    Most clips have joined the kernel before them. Any other is a table that changes nothing, and so costs
    nothing, once the node before it has the same range.
    """
    ranges: dict[Node, Range] = {}
    for node in (node for node in graph.nodes if node.batched):
        if own := _range(node.uses[::-1]) or _next_range(node, graph):
            ranges[node] = own
        elif _keeps_range(node) and all(x in ranges for x in node.inputs):
            ranges[node] = min(ranges[x][0] for x in node.inputs), max(ranges[x][1] for x in node.inputs)
    return ranges


def unclipped(graph: Graph) -> Node | None:
    """The end of a formula that the file has left in float. Its table would get an earlier clip's range."""

    def is_open(node: Node) -> bool:
        is_inner = all(y and isinstance(y.op, Map | Activate) for y in graph.readers[node])
        return isinstance(node.op, Map | Activate) and not (is_inner or _range(node.uses))

    return next((node for node in graph.nodes if node.batched and is_open(node)), None)


def _range(uses: Sequence[Use]) -> Range | None:
    """That of the first clip. Int8 must be able to hold 0."""
    clip = next((use.layer for use in uses if isinstance(use.layer, nn.Clip)), None)
    return (clip.low, clip.high) if clip and clip.low <= 0 <= clip.high else None


def _next_range(node: Node, graph: Graph) -> Range | None:
    reader, *others = graph.readers[node] or [None]
    if reader is None or others:
        return None
    if isinstance(reader.op, Reshape | Slice | Transpose):
        return _next_range(reader, graph)
    return _range(reader.uses[:1])


def _keeps_range(node: Node) -> bool:
    if isinstance(node.op, Reduce):
        return node.op.kind != "sum"
    return isinstance(node.op, Broadcast | Concatenate | Pad | Pool | Reshape | Slice | Transpose)
