"""Keeping small changes from drowning in a large offset or in a spike."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.graph.node import Graph, Node
from sprat.graph.operations.conv import Conv
from sprat.graph.operations.dense import Dense
from sprat.graph.operations.norms import BatchNorm, LayerNorm, Standardize
from sprat.graph.operations.reduce import Reduce
from sprat.graph.operations.sources import Input, fixed_values
from sprat.graph.operations.views import Reshape, Slice, Transpose
from sprat.graph.rewrites.rebuilding import computed, rebuilt
from sprat.graph.tracing.symbol import operate

_FAR = 30  # standard deviations from zero, at which a mean has cost its sums five bits


def is_raw(node: Node) -> bool:
    """Whether these are an input's own values."""
    while isinstance(node.op, Reshape | Slice | Transpose):
        node = node.inputs[0]
    return isinstance(node.op, Input)


def is_whole_input(node: Node) -> bool:
    """Whether these are all of an input's values, in their order."""
    return is_whole_input(node.inputs[0]) if isinstance(node.op, Reshape) else isinstance(node.op, Input)


def with_exact_convolutions(graph: Graph) -> Graph:
    """Rules out Winograd's form, whose error follows the largest input nearby, where that can show.

    It shows in outputs that keep their positions, and when a norm takes the offset out of a raw signal.
    """
    exposed = set(graph.outputs)
    for node in reversed(graph.nodes):
        adds_up = isinstance(node.op, Reduce) or node.op.multiply_adds(node) > 0
        joins_positions = adds_up and math.prod(node.shape[:-1]) == 1
        if node in exposed and not joins_positions:
            exposed.update(node.inputs)

    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        if not isinstance(node.op, Conv):
            return None
        is_signal, reads_input = node.op.axes == 1, is_raw(node.inputs[0])
        is_normed = any(each and isinstance(each.op, BatchNorm | LayerNorm) for each in graph.readers[node])
        harms = (node in exposed and (is_signal or reads_input)) or (is_signal and reads_input and is_normed)
        return node.remade(inputs, replace(node.op, exact=True)) if harms else None

    return rebuilt(graph, rewrite)


class Assumption:
    """What a rewrite has made of some weights. `decide` says whether it would still do the same."""

    def __init__(self, arrays: list[Array], decide: Callable[[], bool] = lambda: False) -> None:
        self._arrays, self._decide, self._seen = arrays, decide, [array.tobytes() for array in arrays]

    def holds(self) -> bool:
        now = [array.tobytes() for array in self._arrays]
        if now != self._seen and self._decide():
            self._seen = now
        return now == self._seen


def with_products_centred(
    graph: Graph, is_fixed: Callable[[Node], bool], assumptions: list[Assumption]
) -> Graph:
    """Where a batch norm takes a large mean out of a product of raw input, take it out of the input.

    Float32 sums of numbers such as 101325 ± 5 keep three digits of the change, each chip other ones. The
    running mean tells the input's level, and the bias makes up for taking it out, in float64.
    """

    def rewrite(norm: Node, inputs: list[Node]) -> Node | None:
        if not isinstance(op := norm.op, BatchNorm) or not _can_be_centred(product := inputs[0], is_fixed):
            return None
        mean, variance, *weights = map(_values, (*inputs[3:], *product.inputs[1:]))

        def is_near() -> bool:
            return not np.any(mean * mean > _FAR**2 * (variance + op.eps))

        if is_near() or not all(np.isfinite(array).all() for array in (mean, variance, *weights)):
            assumptions.append(Assumption([mean, variance], is_near))
            return None
        assumptions.append(Assumption([mean, *weights]))
        gain = 1 / np.sqrt(variance + np.float64(op.eps) + 1e-30)
        level, bias = _level(product, mean, gain, *weights)

        def centred(x: Any, w: Any) -> Any:
            return operate(product.op, operate(Standardize(), x, level, np.ones_like(level)), w, bias)

        _, scale, shift, running_mean, running_variance = inputs
        moved_mean = computed(norm, lambda running: running - mean, [running_mean])
        centred_product = computed(product, centred, product.inputs[:2])
        return norm.remade([centred_product, scale, shift, moved_mean, running_variance])

    return rebuilt(graph, rewrite)


def _values(node: Node) -> Array:
    values = fixed_values(node)
    assert values is not None
    return values


def _can_be_centred(product: Node, is_fixed: Callable[[Node], bool]) -> bool:
    """Zeros around the input would be far from its level, and make the variance as large as the mean."""
    op = product.op
    is_unpadded = isinstance(op, Dense) or (isinstance(op, Conv) and not any(op.margins[0] + op.margins[1]))
    is_known = all(fixed_values(node) is not None and is_fixed(node) for node in product.inputs[1:])
    return is_unpadded and is_known and is_raw(product.inputs[0])


def _level(product: Node, mean: Array, gain: Array, w: Array, bias: Any = 0.0) -> tuple[Array, Array]:
    """The constant input that gives `mean` most nearly, and the bias for input and output without them."""
    channels, outputs = product.inputs[0].shape[-1], len(mean)
    groups = channels // w.shape[-2]
    own_group = np.kron(np.eye(groups), np.ones((channels // groups, outputs // groups)))
    sums = np.tile(w.reshape(-1, *w.shape[-2:]).sum(0, np.float64), (groups, 1)) * own_group
    rest = mean.astype(np.float64) - bias
    level = np.linalg.lstsq((sums * gain).T, rest * gain)[0].astype(np.float32)
    return level, level @ sums - rest


def with_input_scaled(graph: Graph) -> Graph:
    """A batch norm on the raw input becomes a Standardize, and a batch norm of what that gives.

    Int8, and runtimes that fold the mean into the bias, would lose small changes on a large offset.
    """

    def rewrite(norm: Node, inputs: list[Node]) -> Node | None:
        if not isinstance(op := norm.op, BatchNorm) or not is_whole_input(inputs[0]):
            return None
        mean, variance = map(_values, inputs[3:])
        std = np.sqrt((variance + op.eps) / (1 + op.eps))

        def in_two(x: Any, w: Any, b: Any) -> Any:
            return operate(op, operate(Standardize(), x, mean, std), w, b, 0 * mean, np.ones_like(std))

        return computed(norm, in_two, inputs[:3])

    return rebuilt(graph, rewrite)
