"""What int8 must know of the float graph: the ranges of its activations, and its tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sprat.arrays import Array, Field, Storage
from sprat.export.constants import evaluated
from sprat.graph.node import Graph, Node
from sprat.graph.operations.elementwise import Fused
from sprat.graph.operations.sources import Constant
from sprat.graph.operations.views import Reshape
from sprat.graph.rewrites.rebuilding import computed
from sprat.graph.running.chunks import best_chunk
from sprat.graph.running.inference import Inference


def table_of(op: Fused, values: Array) -> Array:
    """A formula of one value, at each of these."""
    source = Node.of(Constant(values.astype(np.float32)), [])
    (result,) = evaluated([Node.of(replace(op, lengths=values.shape, batched=False), [source])]).values()
    return result.astype(np.float64)


def extremes(graph: Graph, samples: Sequence[Array]) -> dict[Node, Array]:
    """For each activation, `[sample, least and greatest]`."""

    def ends(x: Any) -> Any:
        flat = x.reshape(len(x), -1)
        return np.stack([flat.min(-1), flat.max(-1)], -1)

    nodes = [
        node for node in graph.nodes if node.batched and node.inputs and not isinstance(node.op, Reshape)
    ]
    watched = replace(graph, outputs=tuple(computed(node, ends, [node]) for node in nodes))
    inference = Inference(
        watched, Storage(tuple(map(Field, samples))), "values", best_chunk(watched, len(samples[0]))
    )
    return {node: found.astype(np.float64) for node, found in zip(nodes, inference.run(samples), strict=True)}
