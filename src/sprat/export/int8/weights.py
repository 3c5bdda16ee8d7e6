"""Int8 weights under float activations, for graphs that have no form in integers alone."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.compiler import Tensor
from sprat.export.constants import constants_of, with_weights_fixed
from sprat.graph.lowering.builder import Builder
from sprat.graph.node import Graph, Lowered, Node, Op, Tensors, Wanted
from sprat.graph.operations.conv import Conv
from sprat.graph.operations.dense import Dense
from sprat.graph.operations.einsum import Einsum
from sprat.graph.operations.lookup import LookUp
from sprat.graph.operations.recurrent import Recurrent
from sprat.graph.operations.sources import Constant
from sprat.graph.operations.views import Reshape
from sprat.graph.rewrites.epilogues import with_epilogues
from sprat.graph.rewrites.rebuilding import expanded, rebuilt
from sprat.kernels.activation import LINEAR, Activation
from sprat.kernels.dense import rescale
from sprat.kernels.int8 import MOST


@dataclass(frozen=True)
class Rescale(Op):
    """activation(sums * scale + bias), in the place of the sums, which nothing else may read."""

    activation: Activation = LINEAR

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        y, scale, *bias = inputs

        def aligned(x: Tensor) -> Tensor:
            return x.at(slice(None), *[None] * (len(y.shape) - len(x.shape)))

        builder.call(rescale, y, aligned(scale), aligned(bias[0]) if bias else None, self.activation)
        return y, lambda dy: []


def with_int8_weights(graph: Graph) -> Graph | None:
    """None if it has no weight that would shrink."""
    graph = with_weights_fixed(graph)
    graph = with_epilogues(expanded(graph), lambda norm: True)
    values = constants_of(graph)

    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        rule = _RULES.get(type(node.op)) if node.batched else None
        return rule(node, inputs, [values.get(x) for x in node.inputs]) if rule else None

    new = rebuilt(graph, rewrite)
    return None if new is graph else new


class _Quantized(NamedTuple):
    integers: Node
    scales: Node


def _quantized(node: Node, w: Array, axes: Any) -> _Quantized | None:
    """Integers, and a scale for all that differ only along `axes`. A scale for each number saves nothing."""
    peaks = abs(w.astype(np.float64)).max(tuple(axes), keepdims=True)
    if peaks.size == w.size:
        return None
    integers = np.rint(w / np.where(peaks > 0, peaks, 1) * MOST).astype(np.int8, order="C")
    scales = (peaks / MOST).astype(np.float32, order="C").squeeze(tuple(axes))
    return _Quantized(Node.of(Constant(integers), [], node.uses), Node.of(Constant(scales), [], node.uses))


def _product(node: Node, inputs: list[Node], values: list[Any]) -> Node | None:
    """A scale is never negative, so it may wait until after a fused max-pool."""
    op: Any = node.op
    if not (pair := _quantized(node, values[1], range(values[1].ndim - 1))):
        return None
    sums = node.remade([inputs[0], pair.integers], replace(op, activation=LINEAR))
    return node.remade([sums, pair.scales, *inputs[2:]], Rescale(op.activation))


def _einsum(node: Node, inputs: list[Node], values: list[Any]) -> Node | None:
    assert isinstance(node.op, Einsum)
    side = 1 if values[0] is None else 0  # of the weights
    own, result = node.op.letters[side], node.op.letters[2]
    summed = [axis for axis, letter in enumerate(own) if letter not in result]
    if values[side] is None or not (pair := _quantized(node, values[side], summed)):
        return None
    assert isinstance(pair.scales.op, Constant)
    kept = "".join(letter for letter in result if letter in own)
    scales = np.einsum(f"{''.join(k for k in own if k in kept)}->{kept}", pair.scales.op.array)
    shape = [length if letter in own else 1 for letter, length in zip(result, node.shape, strict=True)]
    scale = Node.of(Constant(np.array(scales, order="C").reshape(shape)), [], node.uses)
    sums = node.remade([pair.integers, inputs[1]] if side == 0 else [inputs[0], pair.integers])
    return node.remade([sums, scale], Rescale())


def _look_up(node: Node, inputs: list[Node], values: list[Any]) -> Node | None:
    indices, features = inputs[0], range(1, values[1].ndim)
    if not (pair := _quantized(node, values[1], features)):
        return None
    rows, scales = (node.remade([indices, table]) for table in pair)
    return node.remade([rows, node.remade([scales], Reshape(scales.shape + (1,) * len(features)))], Rescale())


def _recurrent(node: Node, inputs: list[Node], values: list[Any]) -> Node | None:
    if not (u := _quantized(node, values[2], [0])):
        return None
    x, _, _, *biases = inputs
    if w := _quantized(node, values[1], [0]):
        return node.remade([x, w.integers, u.integers, *biases, u.scales, w.scales])
    return node.remade([x, inputs[1], u.integers, *biases, u.scales])


_RULES = {Conv: _product, Dense: _product, Einsum: _einsum, LookUp: _look_up, Recurrent: _recurrent}
