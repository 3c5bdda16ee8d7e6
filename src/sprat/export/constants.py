"""The values of nodes without a batch: weights, constants, and what is computed from them alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sprat.arrays import Array
from sprat.compiler import Executable, Program, wrap
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.layout import Layout, framed
from sprat.graph.node import Graph, Node
from sprat.graph.operations.sources import fixed_values
from sprat.graph.rewrites.precision import with_products_centred
from sprat.graph.rewrites.preparing import lowered
from sprat.kernels.copy import copy


def with_weights_fixed(graph: Graph) -> Graph:
    """For weights that never change again, so that an input's level can be taken out before any product."""
    return with_products_centred(replace(graph, learning=frozenset()), lambda node: True, [])


def evaluated(nodes: Sequence[Node]) -> dict[Node, Array]:
    known = {node: values for node in nodes if (values := fixed_values(node)) is not None}
    if others := {node: np.empty(node.shape, np.float32) for node in nodes if node not in known}:
        builder = Builder(Program(), Layout(1, 1, 1))
        outputs = lowered(builder, Graph((), tuple(others)), []).outputs
        for array, y in zip(others.values(), outputs, strict=True):
            builder.call(copy, framed(wrap(array)), y)
        if Executable(builder.program).run():
            raise IndexError("The model computes an index from its weights that is out of range.")
    return known | others


def constants_of(graph: Graph) -> dict[Node, Array]:
    """All that the batched nodes read."""
    return evaluated([x for node in graph.nodes if node.batched for x in node.inputs if not x.batched])
