"""Batch norm, max-pool and activation, done by the kernel before them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sprat.graph.node import Graph, Node
from sprat.graph.operations.conv import Conv
from sprat.graph.operations.dense import Dense
from sprat.graph.operations.elementwise import Activate, Map
from sprat.graph.operations.norms import BatchNorm
from sprat.graph.operations.pool import Pool
from sprat.graph.rewrites.rebuilding import computed, rebuilt
from sprat.kernels.activation import Activation, Identity


def with_epilogues(
    graph: Graph, folds: Callable[[Node], bool], fuses: Callable[[Activation], bool] = lambda each: each.fuses
) -> Graph:
    """`folds` says whether a batch norm may become a part of the weights before it."""
    sole: set[Node] = set()  # new nodes that only one other reads

    def joined(node: Node, inputs: list[Node]) -> Node | None:
        op, x = node.op, inputs[0] if inputs else None
        if x is None or x not in sole:
            return None
        is_linear = isinstance(x.op, Conv | Dense | BatchNorm) and x.op.activation == Identity()
        if isinstance(op, Activate) and is_linear and fuses(op.activation):
            return _joined(x, node, x.inputs, activation=op.activation)
        if isinstance(op, BatchNorm) and is_linear and _is_bare(x) and folds(node):
            return _folded(x, node, inputs[1:])
        if op == Map("add") and is_linear and _is_bias(inputs[1], x):
            return _joined(x, node, [*x.inputs, inputs[1]])
        if isinstance(op, Pool) and op.greatest and op.window.size == op.window.stride:
            return pooled(x, node)
        return None

    def pooled(x: Node, pool: Node) -> Node | None:
        """An activation that never falls may wait until after the pool."""
        if isinstance(x.op, Conv) and not x.op.pool:
            may_wait = x.op.activation.rises or x.op.activation == Identity()
            return _joined(x, pool, x.inputs, pool=pool.op) if may_wait else None
        if isinstance(x.op, Activate) and x.op.activation.rises and x.inputs[0] in sole:
            earlier = pooled(x.inputs[0], pool)
            return earlier and x.remade([earlier])
        return None

    def rewrite(node: Node, inputs: list[Node]) -> Node:
        new = joined(node, inputs) or node.moved(inputs)
        if len(graph.readers[node]) == 1:
            sole.add(new)
        return new

    return rebuilt(graph, rewrite)


def _joined(product: Node, follower: Node, inputs: Any, **settings: Any) -> Node:
    op: Any = product.op
    return Node.of(replace(op, **settings), inputs, product.uses + follower.uses, product.line)


def _is_bare(x: Node) -> bool:
    return isinstance(x.op, Dense) or (isinstance(x.op, Conv) and not x.op.pool)


def _is_bias(bias: Node, x: Node) -> bool:
    """As in a formula's `x @ w + b`."""
    return isinstance(x.op, Dense) and len(x.inputs) == 2 and not bias.batched and bias.shape == x.shape[-1:]


def _folded(product: Node, norm: Node, weights: list[Node]) -> Node:
    op = norm.op
    assert isinstance(op, BatchNorm)
    (x, w, *bias), (scale, shift, mean, variance) = product.inputs, weights

    def gain_of(scale: Any, variance: Any) -> Any:
        return 1 / np.sqrt(variance + op.eps) * scale

    def bias_of(gain: Any, shift: Any, mean: Any, b: Any = 0.0) -> Any:
        return (b - mean) * gain + shift

    gain = computed(product, gain_of, [scale, variance])
    folded_w = computed(product, np.multiply, [w, gain])
    folded_b = computed(product, bias_of, [gain, shift, mean, *bias])
    return _joined(product, norm, [x, folded_w, folded_b])
