"""The operations of a graph in integers. Each has all its numbers, and knows nothing of its neighbours."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sprat.arrays import Array
from sprat.compiler import I32, DType, Shape, Tensor, wrap
from sprat.compiler.chips import Chip
from sprat.export.options import ChipOptions
from sprat.export.steps import Recording
from sprat.graph.node import Node, Op
from sprat.kernels.int8 import LEAST, MOST, conv, ends, maps, windows, winograd
from sprat.kernels.int8.requantize import VECTOR, Scale, by_vector
from sprat.kernels.int8.strips import Frame
from sprat.kernels.int8.turns import Turns
from sprat.kernels.pool import Pair, Window

I8: DType = np.dtype(np.int8)
POINT = Window((1, 1), (1, 1))
NO_MARGINS = (0, 0), (0, 0)
_SIGNAL_ROWS = 4  # in a turn, as many as a tile has positions


def image_shape(shape: Shape) -> tuple[int, int, int]:
    """Rows, columns and channels."""
    return math.prod(shape[:-1][:1]), math.prod(shape[1:-1]), math.prod(shape[-1:])


def _lanes(chip: Chip) -> int:
    return VECTOR if chip.has_helium else 1


@dataclass(frozen=True, eq=False, kw_only=True)
class RowWise(Op):
    """Each row of its result follows from a window of its inputs' rows."""

    window: Window = POINT
    margins: tuple[Pair, Pair] = NO_MARGINS
    scale: Scale | None = None

    @property
    def keeps_channels(self) -> bool:
        """Whether each follows from the same one of the inputs."""
        return True

    @property
    def is_padded(self) -> bool:
        return any(map(any, self.margins))

    @property
    def dtype(self) -> DType:
        return I32 if self.scale and self.scale.rounding.is_wide else I8

    def shape(self, x: Node, *_: Node) -> Shape:
        padded = [n + sum(zeros) for n, zeros in zip(x.shape[:-1], self.margins, strict=False)]
        return *[self.window.count(axis, n) for axis, n in enumerate(padded)], *x.shape[len(padded) :]

    def turns(self, node: Node, options: ChipOptions) -> Turns:
        rows, columns, _ = image_shape(node.shape)
        return Turns(rows, min(rows, _SIGNAL_ROWS) if self.frame(node).is_signal and columns == 1 else 1)

    def frame(self, node: Node, zero: int = 0) -> Frame:
        (above, _), (left, _) = self.margins
        return Frame(self.window, (above, left), image_shape(node.inputs[0].shape)[:2], zero)

    def add(self, program: Recording, node: Node, y: Tensor, x: list[Tensor], turns: Turns) -> None:
        """Tensors are `[row, column, channel]`."""
        raise NotImplementedError

    def narrowed(self, inputs: Array, outputs: Array) -> "RowWise":
        """With only these channels."""
        return replace(self, scale=self.scale and self.scale.of(outputs))

    def bounds(self, node: Node, *inputs: Array) -> Array:
        """`[least and greatest, channel]` that it can give, from those of its inputs."""
        return np.tile([[LEAST], [MOST]], node.shape[-1])


@dataclass(frozen=True, eq=False)
class Quantize(RowWise):
    """Takes floats or, with a `scale`, counts."""

    low: Array
    gain: Array
    limits: Array | None  # of each channel's result, where the model's own are tighter than int8's

    @property
    def keeps_channels(self) -> bool:
        return False

    def add(self, program: Recording, node: Node, y: Tensor, x: list[Tensor], turns: Turns) -> None:
        if self.scale:
            table, rounding = wrap(self.scale.table()), self.scale.rounding
        else:
            table, rounding = wrap(np.stack([self.low, self.gain], 1).astype(np.float32).ravel()), None
        limits = None if self.limits is None else wrap(self.limits.astype(I8))
        program.call(ends.quantize, y, x[0], table, rounding, limits, turns)


@dataclass(frozen=True, eq=False)
class Product(RowWise):
    """A convolution, or a dense layer as one of a single tap."""

    weights: Array  # [row, column, in / groups, out]
    groups: int
    zero: int  # of the input, for its margins

    @property
    def keeps_channels(self) -> bool:
        return self.groups == self.weights.shape[3] and self.weights.shape[2] == 1 and self.window != POINT

    def shape(self, x: Node, *_: Node) -> Shape:
        return *super().shape(x)[:-1], self.weights.shape[3]

    def multiply_adds(self, node: Node) -> int:
        return math.prod(node.shape[:-1]) * self.weights.size

    def turns(self, node: Node, options: ChipOptions) -> Turns:
        turns, (_, _, inputs, outputs) = super().turns(node, options), self.weights.shape
        is_allowed = options.winograd and self.groups == 1 and self.dtype == I8 and turns.height > 1
        if is_allowed and winograd.pays(
            self.window, inputs, outputs, image_shape(node.shape)[1], options.chip
        ):
            return turns._replace(rows=winograd.ROWS)
        return turns

    def add(self, program: Recording, node: Node, y: Tensor, x: list[Tensor], turns: Turns) -> None:
        assert self.scale
        chip, frame = program.target.chip, self.frame(node, self.zero)
        if self.keeps_channels:
            w = by_vector(self.weights.reshape(-1, self.groups).T, _lanes(chip)).astype(I8)
            table = self.scale.table(_lanes(chip))
            program.call(windows.depthwise, y, x[0], wrap(w), wrap(table), self.scale.rounding, frame, turns)
        elif turns.rows > 1 and not frame.is_signal:
            transformed = winograd.planned(self.weights, self.scale, frame, chip)
            program.call(winograd.winograd, y, x[0], *transformed, turns)
        else:
            is_flat = frame.is_pointwise and turns.number is None and not self.is_padded
            positions = (turns.height if is_flat else turns.rows) * y.shape[1]
            plan = conv.planned(self.weights, self.scale, frame, positions, self.groups, chip)
            program.call(conv.conv, y, x[0], *plan, turns)

    def narrowed(self, inputs: Array, outputs: Array) -> "Product":
        assert self.scale
        w, groups = self.weights[..., outputs], len(outputs) if self.keeps_channels else self.groups
        return replace(
            self,
            weights=w[:, :, inputs] if self.groups == 1 else w,
            groups=groups,
            scale=self.scale.of(outputs),
        )

    def bounds(self, node: Node, *inputs: Array) -> Array:
        assert self.scale
        low, high = inputs[0]
        if self.is_padded:
            low, high = np.minimum(low, self.zero), np.maximum(high, self.zero)
        w = self.weights.reshape(-1, self.weights.shape[2], self.groups, self.weights.shape[3] // self.groups)
        ends = [w * end.reshape(self.groups, -1).T[..., None] for end in (low, high)]
        least, greatest = np.minimum(*ends).sum((0, 1)), np.maximum(*ends).sum((0, 1))
        return self.scale.bounds(np.stack([least.ravel(), greatest.ravel()]))


@dataclass(frozen=True, eq=False)
class Mix(RowWise):
    """A weighted sum of inputs of one shape. `scale` is for all channels, or for each."""

    weights: tuple[int, ...]

    def add(self, program: Recording, node: Node, y: Tensor, x: list[Tensor], turns: Turns) -> None:
        assert self.scale
        lanes, scale = _lanes(program.target.chip), self.scale
        if len(scale.offset) == 1 and (y.shape[1] * y.shape[2]) % lanes == 0:
            scale = scale.of(np.zeros(lanes, int))
        program.call(maps.mix, y, tuple(x), self.weights, wrap(scale.table(lanes)), scale.rounding, turns)

    def bounds(self, node: Node, *inputs: Array) -> Array:
        assert self.scale
        terms = [np.sort(weight * x, 0) for weight, x in zip(self.weights, inputs, strict=True)]
        return self.scale.of(np.arange(node.shape[-1])).bounds(np.sum(terms, 0))


@dataclass(frozen=True, eq=False)
class Gate(RowWise):
    """The product of two inputs. The second may have one value for each channel."""

    zeros: tuple[int, int]

    def add(self, program: Recording, node: Node, y: Tensor, x: list[Tensor], turns: Turns) -> None:
        assert self.scale
        table = self.scale.of(np.arange(y.shape[2])).table(_lanes(program.target.chip))
        kernel = maps.multiply if node.inputs[1].shape == node.shape else maps.multiply_channels
        program.call(kernel, y, x[0], x[1], self.zeros, wrap(table), self.scale.rounding, turns)

    def bounds(self, node: Node, *inputs: Array) -> Array:
        assert self.scale
        corners = (inputs[0] - self.zeros[0])[:, None] * (inputs[1] - self.zeros[1])
        return self.scale.bounds(np.stack([corners.min((0, 1)), corners.max((0, 1))]))


@dataclass(frozen=True, eq=False)
class Pooled(RowWise):
    """Each window's mean or, without a `scale`, its maximum."""

    def add(self, program: Recording, node: Node, y: Tensor, x: list[Tensor], turns: Turns) -> None:
        if not self.scale:
            program.call(windows.max_pool, y, x[0], self.frame(node), turns)
            return
        table = self.scale.of(np.arange(y.shape[2])).table(_lanes(program.target.chip))
        program.call(windows.average_pool, y, x[0], wrap(table), self.scale.rounding, self.frame(node), turns)

    def bounds(self, node: Node, *inputs: Array) -> Array:
        return self.scale.bounds(inputs[0] * math.prod(self.window.size)) if self.scale else inputs[0]


@dataclass(frozen=True, eq=False)
class LookUp(RowWise):
    table: Array

    def add(self, program: Recording, node: Node, y: Tensor, x: list[Tensor], turns: Turns) -> None:
        program.call(maps.look_up, y, x[0], wrap(self.table.astype(I8)), turns)

    def bounds(self, node: Node, *inputs: Array) -> Array:
        spans = [self.table[low - LEAST : high - LEAST + 1] for low, high in inputs[0].T]
        return np.array([[span.min() for span in spans], [span.max() for span in spans]], np.int64)


@dataclass(frozen=True, eq=False)
class Total(RowWise):
    """Each channel's sum or maximum over all positions. It reads row by row, and is whole at the end."""

    greatest: bool

    @property
    def dtype(self) -> DType:
        return I32

    def shape(self, x: Node, *_: Node) -> Shape:
        return *[1] * len(x.shape[:-1]), x.shape[-1]

    def turns(self, node: Node, options: ChipOptions) -> Turns:
        rows, columns, _ = image_shape(node.inputs[0].shape)
        return Turns(rows, min(rows, _SIGNAL_ROWS) if columns == 1 else 1)

    def add(self, program: Recording, node: Node, y: Tensor, x: list[Tensor], turns: Turns) -> None:
        program.call(maps.total, y, x[0], self.greatest, turns)

    def bounds(self, node: Node, *inputs: Array) -> Array:
        return inputs[0] * (1 if self.greatest else node.inputs[0].size // node.size)
