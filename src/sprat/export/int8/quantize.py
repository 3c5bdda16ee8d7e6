"""A graph in integers, given the range of each activation. Each operation has one rule."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.export.checks import Subject
from sprat.export.constants import constants_of
from sprat.export.int8.channels import without_dead_channels
from sprat.export.int8.endings import Member, ending
from sprat.export.int8.floats import table_of
from sprat.export.int8.grids import Grid, finest_step, repeated, scale_for, weight_steps
from sprat.export.int8.joins import Join, Pad
from sprat.export.int8.lowering import integer_prediction
from sprat.export.int8.operations import Gate, LookUp, Mix, Pooled, Product, Quantize, Total
from sprat.export.int8.preparing import in_float
from sprat.export.prediction import Prediction
from sprat.graph.node import Graph, Node, Op, ancestry
from sprat.graph.operations.conv import Conv
from sprat.graph.operations.dense import Dense
from sprat.graph.operations.elementwise import Broadcast, Fused
from sprat.graph.operations.norms import BatchNorm, Standardize
from sprat.graph.operations.pool import Pool
from sprat.graph.operations.reduce import Reduce
from sprat.graph.operations.views import Concatenate, Reshape, Slice, Transpose
from sprat.graph.operations.vote import Vote
from sprat.graph.rewrites.precision import is_whole_input
from sprat.kernels.activation import LINEAR, Activation, Clamp, Rectifier
from sprat.kernels.int8 import LEAST, MOST
from sprat.kernels.int8.requantize import Scale
from sprat.kernels.pool import Window

Ranges = Mapping[Node, tuple[float, float]]
_MOST_WEIGHT = 2**14  # of a term in a sum
_LEVELS = np.arange(LEAST, MOST + 1)


def unsupported(graph: Graph) -> Node | None:
    """The first node that has no rule."""
    floats = in_float(graph)

    def is_supported(node: Node) -> bool:
        if isinstance(node.op, Vote):
            return graph.outputs == (node,)
        has_limits = isinstance(node.op, Standardize) and len(node.inputs) > 3
        if has_limits and node not in floats:  # they are applied to floats
            return is_whole_input(node.inputs[0]) or node.inputs[0] in floats
        return node not in graph.outputs if node in floats else _has_rule(node)

    return next((node for node in graph.nodes if node.batched and not is_supported(node)), None)


def _has_rule(node: Node) -> bool:
    first, *others = (x.batched for x in node.inputs)
    joins = isinstance(node.op, Join | Concatenate)
    return type(node.op) in RULES and first and (all(others) if joins else not any(others))


def _before_reshapes(node: Node, may_pass: Callable[[Node], bool] = lambda reshape: True) -> Node:
    while isinstance(node.op, Reshape) and may_pass(node):
        node = node.inputs[0]
    return node


def _stays_wide(node: Node, graph: Graph) -> bool:
    """Whether a last node can keep its sums in 32 bits. Pools and clamps work on int8."""
    is_narrowed = getattr(node.op, "pool", None) or isinstance(getattr(node.op, "activation", None), Clamp)
    return len(graph.readers[node]) == 1 and not is_narrowed


class _End(NamedTuple):
    """A last node in integers, and the scaling of a regression that follows it."""

    node: Node
    mean: Array
    std: Array


class Quantizer:
    """The last layer's sums stay in 32 bits, so that close classes do not tie."""

    def __init__(self, subject: Subject, graph: Graph, ranges: Ranges, *, finely: bool = False) -> None:
        """`finely` is for agreeing with another engine: one rounding that differs sets off many."""
        self.subject, self.graph, self.ranges, self.finely = subject, graph, ranges, finely
        self.values = {node: array.astype(np.float64) for node, array in constants_of(graph).items()}
        self.grids = {node: Grid(node, None) for node in in_float(graph)}
        self.limits: tuple[Array, Array] | None = None
        voters = [node.inputs if isinstance(node.op, Vote) else (node,) for node in graph.outputs]
        self.ends = [list(map(self._end, members)) for members in voters]  # by output and by member
        self.last = {end.node for ends in self.ends for end in ends if _stays_wide(end.node, graph)}

    def predicted(self) -> Prediction:
        """In the form that this CPU runs."""
        for node in ancestry(end.node for ends in self.ends for end in ends):
            if node.batched and node not in self.grids:
                inputs = [self._argument(x, node) for x in node.inputs]
                self.grids[node] = RULES[type(node.op)](self, node, node.op, *inputs)
        outputs = []
        for output, ends in zip(self.graph.outputs, self.ends, strict=True):
            members = [Member(self._wide(end.node), end.mean, end.std) for end in ends]
            outputs.append(ending(self.subject, output.shape, members))
        graph = without_dead_channels(replace(self.graph, outputs=tuple(outputs)))
        return replace(integer_prediction(self.subject, graph), limits=self.limits)

    def _end(self, output: Node) -> _End:
        """A regression's final scaling joins the conversion to floats."""
        node = _before_reshapes(output, self._is_read_once)
        is_scaling = isinstance(node.op, Standardize) and len(node.inputs) == 3
        if self.subject.task == "values" and is_scaling and not is_whole_input(node.inputs[0]):
            x, mean, std = node.inputs
            return _End(_before_reshapes(x, self._is_read_once), self.values[mean], self.values[std])
        return _End(node, np.zeros(1), np.ones(1))

    def _is_read_once(self, node: Node) -> bool:
        return len(self.graph.readers[node]) == 1

    def _argument(self, x: Node, reader: Node) -> Grid | Array:
        if not x.batched:
            return self.values[x]
        takes_floats = isinstance(reader.op, Reshape | Standardize | BatchNorm)
        return self.grids[x] if takes_floats else self._integers(x)

    def _integers(self, node: Node) -> Grid:
        if self.grids[node].scale is None:
            self.grids[node] = self._quantized(
                _before_reshapes(node), self.grids[node], np.zeros(1), np.ones(1)
            )
        return self.grids[node]

    def _grid(self, node: Node, finest: float = 0.0) -> tuple[float, int]:
        """The range takes in 0, which padding and ReLU need exactly."""
        low, high = min(self.ranges[node][0], 0.0), max(self.ranges[node][1], 0.0)
        scale = max((high - low) / (MOST - LEAST), finest) or 1.0
        return scale, LEAST - round(low / scale)

    def _requantized(
        self,
        node: Node,
        make: Callable[[Scale], Node],
        unit: Any,
        bias: Any,
        reach: Any,
        activation: Activation,
    ) -> Grid:
        """For y = activation(sum * unit + bias), where no input takes a sum beyond `reach`."""
        unit, bias, reach = np.broadcast_arrays(np.atleast_1d(unit), bias, np.maximum(reach, -LEAST))
        if reach.max() >= 2**31:
            raise ValueError(
                f"{self.subject.place_of(node)} adds up too many terms for int8. Export it in float."
            )
        if node in self.last:
            scale = np.maximum(np.maximum(4 * abs(unit), abs(bias) / 2**26), 1e-30)
            scale = scale if self.subject.task == "values" else scale.max(keepdims=True)
            numbers = scale_for(unit / scale, bias / scale, reach, None if activation == LINEAR else 0, None)
            return Grid(make(numbers), scale, 0, np.ceil((reach * abs(unit) + abs(bias)) / scale) + 1)
        step, zero = self._grid(node, finest_step(unit, bias, reach))
        low, high = (int(np.clip(np.rint(end / step) + zero, LEAST, MOST)) for end in _limits(activation))
        numbers = scale_for(unit / step, bias / step + zero, reach, low, high, finely=self.finely)
        return Grid(make(numbers), step, zero)

    def _product(self, node: Node, op: Product, x: Grid, w: Array, b: Any, activation: Activation) -> Grid:
        """Weights have no zero point."""
        flat = w.reshape(-1, w.shape[-1])
        steps = weight_steps(flat)
        integers = np.rint(flat / steps).astype(np.int64)
        unit = steps * x.scale * integers.any(0)  # a channel without weights must not coarsen the others
        bias = b - x.zero * integers.sum(0) * unit
        reach = abs(integers).sum(0) * -LEAST

        def make(scale: Scale) -> Node:
            return node.remade([x.q], replace(op, weights=integers.reshape(w.shape), scale=scale))

        return self._requantized(node, make, unit, bias, reach, activation)

    def dense(self, node: Node, op: Dense, x: Grid, w: Array, b: Any = 0.0) -> Grid:
        return self._product(node, Product(w, 1, x.zero), x, w[None, None], b, op.activation)

    def conv(self, node: Node, op: Conv, x: Grid, w: Array, b: Any = 0.0) -> Grid:
        product = Product(w, op.groups, x.zero, window=op.window, margins=op.margins)
        y = self._product(node, product, x, w.reshape(*op.window.size, *w.shape[-2:]), b, op.activation)
        return y._replace(q=node.remade([y.q], Pooled(window=op.pool.window))) if op.pool else y

    def _mixed(
        self,
        node: Node,
        terms: Sequence[Grid],
        weights: tuple[int, ...],
        unit: Any,
        bias: Any,
        activation: Activation,
    ) -> Grid:
        bias = bias - unit * sum(weight * x.zero for weight, x in zip(weights, terms, strict=True))
        reach = sum(abs(weight) * x.reach for weight, x in zip(weights, terms, strict=True))

        def make(scale: Scale) -> Node:
            return node.remade([x.q for x in terms], Mix(weights, scale=scale))

        return self._requantized(node, make, unit, bias, reach, activation)

    def _quantized(self, node: Node, x: Grid, mean: Array, std: Array, *given: Array) -> Grid:
        """Floats, or counts, become int8 as they are standardised. `given` are the model's own limits."""
        is_input = is_whole_input(x.q) and not self.subject.inputs.are_several
        counts = self.subject.options.counts if is_input else None
        unit, mean, std, *limits = repeated(counts or 1.0, mean, std, *given)
        step, zero = self._grid(node, finest_step(unit / std, mean / std, 2**15) if counts else 0.0)
        low, gain = mean + (LEAST - 0.5 - zero) * step * std, 1 / (step * std)
        scale = scale_for(unit * gain, zero - mean * gain, 2**15, LEAST, MOST) if counts else None
        ends = [np.floor((end - low) * gain).clip(0, 255) + LEAST for end in limits or (-np.inf, np.inf)]
        tighter = np.sort(np.stack(ends, 1)) if (np.ptp(ends, 0) < MOST - LEAST).any() else None
        if is_input:
            first, last = (np.clip(end, *limits) if limits else end for end in (low, low + 256 * step * std))
            self.limits = first, last
        return Grid(node.remade([x.q], Quantize(low, gain, tighter, scale=scale)), step, zero)

    def standardize(
        self, node: Node, op: Standardize, x: Grid, mean: Array, std: Array, *limits: Array
    ) -> Grid:
        if x.scale is None:
            return self._quantized(node, x, mean, std, *limits)
        return self._mixed(node, [x], (1,), x.scale / std, -mean / std, LINEAR)

    def batch_norm(
        self, node: Node, op: BatchNorm, x: Grid, w: Array, b: Array, mean: Array, var: Array
    ) -> Grid:
        gain = w / np.sqrt(var + op.eps)
        if x.scale is None and op.activation == LINEAR and gain.all():
            return self._quantized(node, x, mean - b / gain, 1 / gain)
        x = self._integers(node.inputs[0])
        return self._mixed(node, [x], (1,), gain * x.scale, b - mean * gain, op.activation)

    def join(self, node: Node, op: Join, a: Grid, b: Grid) -> Grid:
        return self._gated(node, op, a, b) if op.function == "multiply" else self._summed(node, op, a, b)

    def _gated(self, node: Node, op: Join, a: Grid, b: Grid) -> Grid:
        def make(scale: Scale) -> Node:
            return node.remade([a.q, b.q], Gate((a.zero, b.zero), scale=scale))

        return self._requantized(node, make, a.scale * b.scale, 0.0, (MOST - LEAST) ** 2, op.activation)

    def _summed(self, node: Node, op: Join, a: Grid, b: Grid) -> Grid:
        """The weights are the best fraction for the ratio of the two scales."""
        lesser, greater = sorted([a.scale, b.scale])
        denominator = Fraction(lesser / greater).limit_denominator(_MOST_WEIGHT).denominator
        unit = greater / (_MOST_WEIGHT // denominator * denominator)
        weights = round(a.scale / unit), round(b.scale / unit) * (-1 if op.function == "subtract" else 1)
        return self._mixed(node, [a, b], weights, unit, 0.0, op.activation)

    def _pooled(self, node: Node, x: Grid, window: Window, kind: str) -> Grid:
        count = 1 if kind == "max" else math.prod(window.size)
        unit = x.scale / count if kind == "mean" else x.scale
        nudge = -unit / 4 if kind == "mean" else 0.0  # a tie goes down, as it does in LiteRT after a ReLU
        if math.prod(window.size) * x.q.shape[-1] == x.q.size:
            total = Grid(node.remade([x.q], Total(kind == "max")), unit, count * x.zero, count * -LEAST)
            return self._mixed(node, [total], (1,), unit, nudge, LINEAR)
        if kind == "max":
            return x._replace(q=node.remade([x.q], Pooled(window=window)))

        def make(scale: Scale) -> Node:
            return node.remade([x.q], Pooled(window=window, scale=scale))

        return self._requantized(node, make, unit, nudge - x.zero * unit * count, count * -LEAST, LINEAR)

    def pool(self, node: Node, op: Pool, x: Grid) -> Grid:
        return self._pooled(node, x, op.window, "max" if op.greatest else "mean")

    def reduce(self, node: Node, op: Reduce, x: Grid) -> Grid:
        if op.start == 0 and op.stop == len(node.shape) - 1:
            return self._pooled(node, x, Window((op.count(node), 1), (1, 1)), op.kind)
        rows, channels = math.prod(node.shape[: op.start]), math.prod(node.shape[op.stop :])
        image = node.remade([x.q], Reshape((rows, op.count(node), channels)))
        y = self._pooled(node, x._replace(q=image), Window((1, op.count(node)), (1, 1)), op.kind)
        return y._replace(q=node.remade([y.q], Reshape(node.shape)))

    def _looked_up(self, node: Node, x: Grid, function: Callable[[Array], Array]) -> Grid:
        step, zero = self._grid(node)
        table = np.rint(np.nan_to_num(function((_LEVELS - x.zero) * x.scale)) / step).clip(-256, 256) + zero
        table = table.clip(LEAST, MOST).astype(np.int64)
        return Grid(x.q if (table == _LEVELS).all() else node.remade([x.q], LookUp(table)), step, zero)

    def formula(self, node: Node, op: Fused, x: Grid) -> Grid:
        return self._looked_up(node, x, lambda values: table_of(op, values))

    def view(self, node: Node, op: Op, x: Grid) -> Grid:
        return x._replace(q=node.remade([x.q]))

    def pad(self, node: Node, op: Pad, x: Grid) -> Grid:
        return x._replace(q=node.remade([x.q], replace(op, filling=x.zero)))

    def concatenate(self, node: Node, op: Concatenate, *parts: Grid) -> Grid:
        """Each part goes through a table onto the common grid."""
        alike = [self._looked_up(node, x, np.asarray) for x in parts]
        return alike[0]._replace(q=node.remade([x.q for x in alike]))

    def _wide(self, node: Node) -> Grid:
        """As int32 without a zero point."""
        x = self._integers(node)
        if np.ndim(x.scale):  # as only a last layer's own sums have
            return x
        wide = replace(node)
        self.last.add(wide)
        return self._mixed(wide, [x], (2**8,), x.scale / 2**8, 0.0, LINEAR)


def _limits(activation: Activation) -> tuple[float, float]:
    if isinstance(activation, Clamp):
        return activation.low, activation.high
    return 0.0 if activation == Rectifier() else -math.inf, math.inf


RULES: dict[type, Callable[..., Grid]] = {
    BatchNorm: Quantizer.batch_norm,
    Broadcast: Quantizer.view,
    Concatenate: Quantizer.concatenate,
    Conv: Quantizer.conv,
    Dense: Quantizer.dense,
    Fused: Quantizer.formula,
    Join: Quantizer.join,
    Pad: Quantizer.pad,
    Pool: Quantizer.pool,
    Reduce: Quantizer.reduce,
    Reshape: Quantizer.view,
    Slice: Quantizer.view,
    Standardize: Quantizer.standardize,
    Transpose: Quantizer.view,
}
