"""Convolution, and its transpose."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sprat.compiler import I32, Shape, Tensor
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.conv_product import Convolution
from sprat.graph.lowering.layout import plain
from sprat.graph.node import Lowered, Node, Op, ShapeError, Tensors, Wanted, check_size
from sprat.graph.operations.epilogue import before_epilogue, check_weights
from sprat.graph.operations.pool import AXES, Pool, as_image, extents
from sprat.kernels.activation import LINEAR, Activation
from sprat.kernels.batch_norm import Norm
from sprat.kernels.conv.forms import Direct
from sprat.kernels.pool import Pair, Window


def _check_channels(kind: str, x: Node, w: Node, axes: int, groups: int) -> None:
    extents(x.shape, axes)
    if x.shape[-1] != (channels := w.shape[-2] * groups):
        remedy = f"Use {kind}{axes}D({x.shape[-1]}, {w.shape[-1]}, ...)."
        if x.shape[0] == channels:
            remedy = f"Channels come last, as in {AXES[axes]}: try np.moveaxis(x, 1, -1)."
        raise ShapeError(f"takes {channels} channels but receives {x.shape[-1]}. {remedy}")


@dataclass(frozen=True)
class Conv(Op):
    """The weight is `(*kernel, in / groups, out)`."""

    axes: int
    window: Window
    margins: tuple[Pair, Pair]  # the zeros before and after the rows, and the columns
    groups: int = 1
    exact: bool = False  # whether each output must follow from its own window alone, to the last bit
    activation: Activation = LINEAR
    pool: Pool | None = None  # a max-pool whose windows neither overlap nor leave gaps
    needs_batch = is_shared = True

    def shape(self, x: Node, w: Node, bias: Node | None = None) -> Shape:
        check_weights(w, self.axes + 2, bias)
        _check_channels("Conv", x, w, self.axes, self.groups)
        shape = *self._positions(x), w.shape[-1]
        return self.pool.after(shape) if self.pool else shape

    def _positions(self, x: Node) -> Shape:
        padded = [n + sum(zeros) for n, zeros in zip(extents(x.shape, self.axes), self.margins, strict=True)]
        check_size((*padded[: self.axes], x.shape[-1]), "pads its input to samples")
        counts = [self.window.count(axis, extent) for axis, extent in enumerate(padded)]
        if min(counts) < 1:
            size = self.window.size if self.axes == 2 else self.window.size[0]
            raise ShapeError(
                f'has a kernel of {size} but receives only {x.shape}. Use padding="same" or a smaller kernel.'
            )
        return tuple(counts[: self.axes])

    def multiply_adds(self, node: Node) -> int:
        return math.prod(self._positions(node.inputs[0])) * node.inputs[1].size

    @property
    def pool_size(self) -> Pair:
        return self.pool.window.size if self.pool else (1, 1)

    def lower(
        self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted, norm: Norm | None = None
    ) -> Lowered:
        x, y, (weight, *bias) = as_image(inputs[0]), builder.empty(node.shape), map(plain, inputs[1:])
        w, pooled = weight.reshape(*self.window.size, *weight.shape[-2:]), as_image(y)
        winner = (
            builder.program.empty(pooled.shape, I32) if builder.taped and self.pool_size != (1, 1) else None
        )
        direct = Direct(self.window, self.groups)
        product = Convolution(builder.program, direct, self.margins, self.pool_size, self.exact, norm)
        ahead = builder.ahead.program if builder.ahead else None
        product.forward(pooled, winner, x, w, bias[0] if bias else None, self.activation, ahead)

        def backward(dy: Tensor) -> list[Tensor | None]:
            dy, db = before_epilogue(builder, dy, y, self.activation, wants_bias=any(wanted[2:]))
            dx, dw = (builder.like(inputs[k]) if wanted[k] else None for k in (0, 1))
            product.backward(dx and as_image(dx), dw and dw.reshape(*w.shape), as_image(dy), winner, x, w)
            return [dx, dw, db]

        return y, backward


@dataclass(frozen=True)
class ConvTranspose(Op):
    """Each input position adds a kernel's worth of outputs, `stride` further on than its neighbour's.

    The weight is `(*kernel, in, out)`. `crops` cut positions off both ends, or add them where negative.
    """

    axes: int
    stride: Pair
    crops: tuple[Pair, Pair]
    needs_batch = is_shared = True

    def shape(self, x: Node, w: Node, bias: Node | None = None) -> Shape:
        check_weights(w, self.axes + 2, bias)
        _check_channels("ConvTranspose", x, w, self.axes, 1)
        counts = [
            (x.shape[k] - 1) * self.stride[k] + w.shape[k] - sum(self.crops[k]) for k in range(self.axes)
        ]
        if min(counts) < 1:
            raise ShapeError(f"has so much padding that nothing is left of the shape {x.shape}.")
        return *counts, w.shape[-1]

    def multiply_adds(self, node: Node) -> int:
        return math.prod(node.inputs[0].shape[:-1]) * node.inputs[1].size

    def formula(self, x: Any, w: Any, bias: Any = None) -> Any:
        """A plain convolution gives each phase of the stride as channels, which are then interleaved."""
        axes, strides, channels = self.axes, self.stride[: self.axes], w.shape[-1]
        lengths = self.shape(x.node, w.node)[:-1]
        taps = [-(-size // stride) for size, stride in zip(w.shape, strides, strict=False)]
        margins, keys = [(0, 0), (0, 0)], []
        for axis, stride in enumerate(strides):
            missing = taps[axis] * stride - w.shape[axis]
            w = np.pad(w, [(0, missing if k == axis else 0) for k in range(axes + 2)])
            first, offset = divmod(self.crops[axis][0], stride)
            before = max(taps[axis] - 1 - first, 0)
            start = (first - (taps[axis] - 1 - before)) * stride + offset
            needed = -(-(start + lengths[axis]) // stride) + taps[axis] - 1
            margins[axis] = before, max(needed - before - x.shape[1 + axis], 0)
            keys.append(slice(start, start + lengths[axis]))
        w = w.reshape(*[n for pair in zip(taps, strides, strict=True) for n in pair], -1, channels)
        w = np.flip(w.transpose(*range(0, 2 * axes + 1, 2), *range(1, 2 * axes + 2, 2)), tuple(range(axes)))
        weights = [w.reshape(*w.shape[: axes + 1], -1)]
        weights += [] if bias is None else [np.tile(bias, math.prod(strides))]
        window = Window((taps[0], taps[1] if axes == 2 else 1), (1, 1))
        y = x.through(Conv(axes, window, (margins[0], margins[1])), *weights)
        positions = y.node.shape[:-1]
        y = y.reshape(-1, *positions, *strides, channels)
        y = y.transpose(0, *[k + 1 + axes * phase for k in range(axes) for phase in (0, 1)], -1)
        return y.reshape(-1, *np.multiply(positions, strides), channels)[:, *keys]
