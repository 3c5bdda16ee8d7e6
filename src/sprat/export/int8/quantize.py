"""A graph in int8, given the range of each activation. Each operation has one rule."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.compiler import I32, Tensor, wrap
from sprat.compiler.target import INTEGER_CHIP
from sprat.export.checks import Subject
from sprat.export.constants import constants_of
from sprat.export.int8.floats import table_of
from sprat.export.int8.preparing import Sum
from sprat.export.lowering import ChipBuilder, blank_prediction, lower_label
from sprat.export.steps import Form, Prediction
from sprat.graph.lowering.conv_product import Convolution
from sprat.graph.node import Graph, Node
from sprat.graph.operations.conv import Conv
from sprat.graph.operations.dense import Dense
from sprat.graph.operations.elementwise import Broadcast, Fused
from sprat.graph.operations.norms import BatchNorm, Standardize
from sprat.graph.operations.pool import Pool, as_image
from sprat.graph.operations.reduce import Reduce
from sprat.graph.operations.views import Concatenate, Reshape, Slice, Transpose
from sprat.graph.rewrites.precision import is_whole_input
from sprat.kernels import int8
from sprat.kernels.activation import Activation, Identity
from sprat.kernels.conv.forms import Direct
from sprat.kernels.copy import copy
from sprat.kernels.int8 import LEAST, MOST, Requantize
from sprat.kernels.pool import Window, max_pool

I8 = np.dtype(np.int8)
Ranges = Mapping[Node, tuple[float, float]]


class Grid(NamedTuple):
    """An integer q stands for (q - zero) * scale. Only the last layer's scale may differ by channel."""

    q: Tensor
    scale: Any
    zero: int


def unsupported(graph: Graph) -> Node | None:
    """The first node that has no rule."""

    def has_rule(node: Node) -> bool:
        batched = [x.batched for x in node.inputs]
        if isinstance(node.op, Standardize) and len(batched) > 3:
            return is_whole_input(node.inputs[0])  # limits are applied to floats
        if isinstance(node.op, Reduce) and node.op.is_term(node):
            return False
        return (
            type(node.op) in RULES
            and batched[0]
            and (isinstance(node.op, Sum | Concatenate) or not any(batched[1:]))
        )

    return next(
        (node for node in graph.nodes if node.batched and node not in graph.inputs and not has_rule(node)),
        None,
    )


def _floats(values: Array) -> Tensor:
    return wrap(np.array(values, np.float32))


def _before_reshapes(node: Node, graph: Graph) -> Node:
    while isinstance(node.op, Reshape) and len(graph.readers[node]) == 1:
        node = node.inputs[0]
    return node


class Quantizer:
    """The last layer's sums stay in 32 bits, so that close classes do not tie."""

    def __init__(self, subject: Subject, graph: Graph, ranges: Ranges) -> None:
        self.subject, self.graph, self.ranges = subject, graph, ranges
        self.builder, self.prediction = ChipBuilder(target=INTEGER_CHIP), blank_prediction(subject)
        self.call = self.builder.call
        self.values = {node: array.astype(np.float64) for node, array in constants_of(graph).items()}
        inputs = zip(graph.inputs, subject.inputs.views(self.prediction.input), strict=True)
        self.grids = {node: Grid(x, None, 0) for node, x in inputs}
        self.ends = list(map(self._end, graph.outputs))
        self.last = {node for node, _, _ in self.ends if len(graph.readers[node]) == 1}

    def _end(self, output: Node) -> tuple[Node, Array, Array]:
        """The last node in integers. A regression's final scaling joins the conversion to floats."""
        node = _before_reshapes(output, self.graph)
        is_scaling = (
            isinstance(node.op, Standardize) and len(node.inputs) == 3 and not is_whole_input(node.inputs[0])
        )
        if self.subject.task == "values" and is_scaling:
            return (
                _before_reshapes(node.inputs[0], self.graph),
                self.values[node.inputs[1]],
                self.values[node.inputs[2]],
            )
        return node, np.zeros(1), np.ones(1)

    def predicted(self) -> Prediction:
        prediction, task = self.prediction, self.subject.task
        for node in Graph((), tuple(node for node, _, _ in self.ends)).nodes:
            if node.batched and node.inputs:
                self.builder.enter(node)
                RULES[type(node.op)](self, node, node.op, *[self._argument(x, node) for x in node.inputs])
        for (node, mean, std), y in zip(
            self.ends, self.subject.outputs.views(prediction.output), strict=True
        ):
            logits, scale = self._logits(node)
            if task == "values":
                scale, mean, std = (
                    np.resize(part, math.lcm(scale.size, std.size)) for part in (scale, mean, std)
                )
                self.call(int8.dequantize, y, logits, _floats(mean / scale), _floats(scale / std))
            else:
                lower_label(self.builder.program, prediction, logits.reshape(*y.shape), task)
                ending = int8.softmax if task == "classes" else int8.sigmoid
                self.call(ending, y, logits.reshape(*y.shape), float(scale[0]) / math.log(2))
        prediction.steps, prediction.form = self.builder.program.steps, Form.INT8
        return prediction

    def _argument(self, x: Node, reader: Node) -> Grid | Array:
        if not x.batched:
            return self.values[x]
        if not reader.op.takes_views:
            self.grids[x] = self.grids[x]._replace(q=self.builder.dense(self.grids[x].q))
        return self.grids[x]

    def _output(self, node: Node, scale: Any, zero: int, dtype: Any = I8) -> Tensor:
        self.grids[node] = Grid(self.builder.empty(node.shape, dtype), scale, zero)
        return self.grids[node].q

    def _calibrated(self, node: Node, finest: float = 0.0) -> Grid:
        """The range takes in 0, which padding and ReLU need exactly."""
        low, high = min(self.ranges[node][0], 0.0), max(self.ranges[node][1], 0.0)
        scale = max((high - low) / (MOST - LEAST), finest) or 1.0
        self._output(node, scale, LEAST - round(low / scale))
        return self.grids[node]

    def _requantized(
        self, node: Node, unit: Any, bias: Any, reach: Any, activation: Activation
    ) -> tuple[Tensor, Requantize]:
        """For y = activation(sum * unit + bias), where no input takes a sum beyond `reach`."""
        unit, bias, reach = np.broadcast_arrays(np.atleast_1d(unit), bias, np.maximum(reach, -LEAST))
        if reach.max() >= 2**31:
            raise ValueError(
                f"{self.subject.place_of(node)} adds up too many terms for int8. Export it in float."
            )
        if node in self.last:
            scale = np.maximum(8 * unit, abs(bias) / 2**26)
            scale, zero = scale if self.subject.task == "values" else scale.max(keepdims=True), 0
            q = self._output(node, scale, zero, I32)
        else:
            q, scale, zero = self._calibrated(node, (reach * unit + abs(bias)).max() / 2**22)
        gain, offset = unit / scale, bias / scale + zero + 0.5
        most_shift = math.floor(math.log2(2**30 / (reach * gain + abs(offset)).max()))
        most_bits = math.floor(math.log2((2**31 - 1) / gain.max()))
        shift = min(most_shift, max(most_bits - 32, 6))
        cut = min(32, most_bits - shift)
        numbers = (np.rint(gain * 2.0 ** (cut + shift)), np.rint(offset * 2.0**shift))
        multiplier, offsets = (wrap(array.astype(np.int32)) for array in numbers)
        return q, Requantize(multiplier, offsets, cut, shift, None if activation == Identity() else zero)

    def _product(
        self, node: Node, x: Grid, w: Array, b: Any, activation: Activation
    ) -> tuple[Tensor, Tensor, Requantize]:
        """Weights have a scale for each output channel, and no zero point."""
        weights = w.reshape(-1, w.shape[-1])
        peaks = abs(weights).max(0)
        scales = np.where(peaks > 0, peaks, min(peaks[peaks > 0], default=1.0)) / MOST
        integers, unit = np.rint(weights / scales), scales * x.scale
        bias = b - x.zero * integers.sum(0) * unit
        y, scale = self._requantized(node, unit, bias, abs(integers).sum(0) * -LEAST, activation)
        return y, wrap(np.ascontiguousarray(integers, I8).reshape(w.shape)), scale

    def dense(self, node: Node, op: Dense, x: Grid, w: Array, b: Any = 0.0) -> None:
        y, weights, scale = self._product(node, x, w, b, op.activation)
        self.call(int8.dense, y, x.q, weights, scale)

    def conv(self, node: Node, op: Conv, x: Grid, w: Array, b: Any = 0.0) -> None:
        y, weights, scale = self._product(
            node, x, w.reshape(*op.window.size, *w.shape[-2:]), b, op.activation
        )
        product = Convolution(self.builder.program, Direct(op.window, op.groups), op.margins, op.pool_size)
        plan = product.plan(as_image(y), weights, op.margins[0][0])
        self.call(int8.conv, as_image(y), as_image(x.q), weights, scale, plan, x.zero)

    def _affine(self, node: Node, x: Grid, gain: Any, bias: Any, activation: Activation) -> None:
        unit = np.atleast_1d(gain * x.scale)
        y, scale = self._requantized(
            node, np.maximum(abs(unit), 1e-30), bias - x.zero * unit, -LEAST, activation
        )
        scale.multiplier.base.keep[unit < 0] *= -1
        self.call(int8.weighted_sum, y, (x.q,), (1,), scale)

    def standardize(
        self, node: Node, op: Standardize, x: Grid, mean: Array, std: Array, *limits: Array
    ) -> None:
        if x.scale is not None:
            self._affine(node, x, 1 / std, -mean / std, Identity())
            return
        y, scale, zero = self._calibrated(node)
        low = mean + (LEAST - 0.5 - zero) * scale * std
        least, most = map(_floats, limits) if limits else (None, None)
        self.call(int8.quantize, y, x.q, _floats(low), _floats(1 / (scale * std)), least, most)
        ends = (np.clip(end, *limits) if limits else end for end in (low, low + 256 * scale * std))
        self.prediction.limits = None if self.subject.inputs.are_several else (next(ends), next(ends))

    def batch_norm(
        self, node: Node, op: BatchNorm, x: Grid, w: Array, b: Array, mean: Array, var: Array
    ) -> None:
        gain = w / np.sqrt(var + op.eps)
        self._affine(node, x, gain, b - mean * gain, op.activation)

    def sum(self, node: Node, op: Sum, *terms: Grid) -> None:
        unit = max(x.scale for x in terms) / 2**12
        weights = tuple(round(x.scale / unit) for x in terms)
        bias = -unit * sum(weight * x.zero for weight, x in zip(weights, terms, strict=True))
        y, scale = self._requantized(node, unit, bias, sum(weights) * -LEAST, op.activation)
        self.call(int8.weighted_sum, y, tuple(x.q for x in terms), weights, scale)

    def _pooled(self, node: Node, x: Grid, image: Tensor, window: Window, kind: str) -> None:
        def like_image(y: Tensor) -> Tensor:
            return y.reshape(image.shape[0], -1, window.count(1, image.shape[2]), *image.shape[3:])

        if kind == "max":
            self.call(
                max_pool,
                like_image(self._output(node, x.scale, x.zero)),
                None,
                image,
                window,
                None,
                Identity(),
            )
            return
        count = math.prod(window.size)
        unit = x.scale / count if kind == "mean" else x.scale
        y, scale = self._requantized(node, unit, -x.zero * unit * count, count * -LEAST, Identity())
        self.call(int8.average_pool, like_image(y), image, window, scale)

    def pool(self, node: Node, op: Pool, x: Grid) -> None:
        self._pooled(node, x, as_image(x.q), op.window, "max" if op.greatest else "mean")

    def reduce(self, node: Node, op: Reduce, x: Grid) -> None:
        image = x.q.reshape(math.prod(node.shape[: op.start]), op.count(node), 1, -1, 1)
        self._pooled(node, x, image, Window((op.count(node), 1), (1, 1)), op.kind)

    def formula(self, node: Node, op: Fused, x: Grid) -> None:
        y, scale, zero = self._calibrated(node)
        values = np.nan_to_num(table_of(op, (np.arange(LEAST, MOST + 1) - x.zero) * x.scale))
        self.call(int8.look_up, y, x.q, wrap(np.clip(np.rint(values / scale) + zero, LEAST, MOST).astype(I8)))

    def view(self, node: Node, op: Any, x: Grid) -> None:
        self.grids[node] = x._replace(q=op.lower(self.builder, node, [x.q], [False])[0])

    def broadcast(self, node: Node, op: Broadcast, x: Grid) -> None:
        self.call(copy, y := self._output(node, x.scale, x.zero), x.q.broadcast(y.shape))

    def concatenate(self, node: Node, op: Concatenate, *parts: Grid) -> None:
        """Each part goes through a table onto the common grid."""
        y, scale, zero = self._calibrated(node)
        for place, x in zip(op.parts(node, y), parts, strict=True):
            table = np.clip(
                np.rint((np.arange(LEAST, MOST + 1) - x.zero) * x.scale / scale) + zero, LEAST, MOST
            )
            self.call(int8.look_up, place, x.q, wrap(table.astype(I8)))

    def _logits(self, node: Node) -> tuple[Tensor, Array]:
        """As int32 without a zero point, and their scale."""
        x = self.grids[node]
        if x.q.dtype != I32:
            self.last.add(wide := replace(node))
            y, scale = self._requantized(wide, x.scale / 2**8, -x.zero * x.scale, 2**15, Identity())
            self.call(int8.weighted_sum, y, (self.builder.dense(x.q),), (2**8,), scale)
            x = self.grids[wide]
        return x.q, x.scale


RULES: dict[type, Callable[..., None]] = {
    BatchNorm: Quantizer.batch_norm,
    Broadcast: Quantizer.broadcast,
    Concatenate: Quantizer.concatenate,
    Conv: Quantizer.conv,
    Dense: Quantizer.dense,
    Fused: Quantizer.formula,
    Pool: Quantizer.pool,
    Reduce: Quantizer.reduce,
    Reshape: Quantizer.view,
    Slice: Quantizer.view,
    Standardize: Quantizer.standardize,
    Sum: Quantizer.sum,
    Transpose: Quantizer.view,
}
