"""Convolution layers."""

import math
from typing import ClassVar, Literal

from sprat.arrays import whole_number
from sprat.compiler import I32, Shape, Tensor
from sprat.kernels.activation import Activation, Identity
from sprat.kernels.conv import conv, conv_backward, mirror, pad
from sprat.kernels.conv_plan import plan_chip_conv, plan_conv
from sprat.kernels.copy import copy
from sprat.kernels.pool import Pair, Window
from sprat.nn.activations import absorb_activation, never_falls
from sprat.nn.dense import lower_epilogue_backward
from sprat.nn.graph import Backward, Graph
from sprat.nn.layer import Layer, ShapeError
from sprat.nn.norms import absorb_batch_norm
from sprat.nn.parameter import Parameter, Weight, he, zeros
from sprat.nn.pooling import MaxPool
from sprat.nn.shapes import check_size
from sprat.nn.spatial import AXES, Size, as_image, checked_size, image_shape, pair


class Conv(Layer):
    """`weight` is `(*kernel, in_channels / groups, out_channels)`, He-normal at first.

    `padding="same"` gives ceil(size / stride) outputs, with an odd zero at the end, as Keras does.
    """

    axes: ClassVar[int]
    weight = Weight()
    bias = Weight()

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        *,
        stride: Size = 1,
        padding: Size | Literal["same", "valid"] = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        self.in_channels = whole_number(in_channels, "in_channels")
        self.out_channels = whole_number(out_channels, "out_channels")
        self.kernel_size = checked_size(kernel_size, self.axes, "kernel_size")
        self.stride = checked_size(stride, self.axes, "stride")
        self.dilation = checked_size(dilation, self.axes, "dilation")
        self.groups = whole_number(groups, "groups")
        if isinstance(padding, str) and padding not in ("same", "valid"):
            raise ValueError(f'padding must be a number, "same" or "valid", not {padding!r}.')
        self.padding = padding if isinstance(padding, str) else checked_size(padding, self.axes, "padding", 0)
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"groups ({groups}) must divide both {in_channels} and {out_channels} channels.")
        shape = *self.window.size[: self.axes], self.in_channels // self.groups, self.out_channels
        self._declared = {"weight": Parameter(shape, he)} | (
            {"bias": Parameter(shape[-1:], zeros)} if bias else {}
        )

    @property
    def window(self) -> Window:
        return Window(*[pair(size, self.axes) for size in (self.kernel_size, self.stride, self.dilation)])

    def margins(self, extent: int, axis: int) -> Pair:
        """The zeros before and after the input along rows (0) or columns (1)."""
        if not isinstance(self.padding, str):
            return (pair(self.padding, self.axes, 0)[axis],) * 2
        stride = self.window.stride[axis]
        zeros = max(0, (extent - 1) // stride * stride + self.window.reach(axis) - extent) * (
            self.padding == "same"
        )
        return zeros // 2, zeros - zeros // 2

    def output_shape(self, shape: Shape) -> Shape:
        *extents, channels = image_shape(shape, self.axes, one_channel=self.in_channels == 1)
        if channels != self.in_channels:
            remedy = f"Use {type(self).__name__}({channels}, {self.out_channels}, ...)."
            if shape[0] == self.in_channels:
                remedy = f"Channels come last, as in {AXES[self.axes]}: try np.moveaxis(x, 1, -1)."
            raise ShapeError(f"takes {self.in_channels} channels but receives {channels}. {remedy}")
        window = self.window
        padded = [extent + sum(self.margins(extent, axis)) for axis, extent in enumerate(extents)]
        check_size((*padded[: self.axes], channels), "pads its input to samples")
        counts = [(n - window.reach(axis)) // window.stride[axis] + 1 for axis, n in enumerate(padded)]
        if min(counts) < 1:
            raise ShapeError(
                f"has a kernel of {self.kernel_size} but receives only {shape}. "
                'Use padding="same" or a smaller kernel.'
            )
        return *counts[: self.axes], self.out_channels

    def multiply_adds(self, output_shape: Shape) -> int:
        return math.prod(output_shape[:-1]) * math.prod(self._declared["weight"].shape)

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        weight, bias = self._declared["weight"], self._declared.get("bias")
        w, b = graph.weight(weight).reshape(*self.window.size, *weight.shape[-2:]), graph.optional(bias)
        shape = self.output_shape(x.shape[1:-1])
        # Folding is a pass over the weights, which an export makes only once.
        if graph.program.target.is_chip or w.size <= math.prod(shape) * graph.layout.shard_size:
            w, b = absorb_batch_norm(graph, w, b)
        pool = graph.absorb(MaxPool, lambda pool: pool.window.size == pool.window.stride, past=never_falls)
        activation = absorb_activation(graph)
        y = graph.empty(pool.output_shape(shape) if pool else shape)
        pooled, pool_size = as_image(y, self.axes), pool.window.size if pool else (1, 1)
        winner = graph.empty(pooled.shape[1:-1], I32) if graph.taped and pool_size != (1, 1) else None
        image = as_image(x, self.axes)
        rows, columns = (self.margins(image.shape[1 + axis], axis) for axis in (0, 1))
        if graph.program.target.is_chip and not graph.taped and any(rows + columns):  # spare the padded copy
            plan = plan_chip_conv(pooled.shape, self.window, self.groups, pool_size, (rows[0], columns[0]))
            graph.call(conv, pooled, None, image, w, b, plan, activation)
        else:
            padded, unpad = self._lower_padding(graph, image)
            self._lower_conv(graph, pooled, winner, padded, w, b, pool_size, activation)

        def backward(dy: Tensor, wants_dx: bool) -> Tensor | None:
            lower_epilogue_backward(graph, dy, y, bias, activation)
            dz, dw = as_image(dy, self.axes), graph.gradient(weight)
            plan = plan_conv(pooled.shape, w.shape, self.window, self.groups, pool_size, graph.program.target)
            mirrored = wants_dx and pool_size == (1, 1) and self._keeps_size(x.shape[1:-1], shape)
            dx = graph.like(padded) if wants_dx and not mirrored else None
            if dw or dx:
                graph.call(conv_backward, dx, dw and dw.reshape(*w.shape), dz, winner, padded, w, plan)
            dx = self._lower_mirrored(graph, dz, w) if mirrored else dx and unpad(dx, True)
            return dx and dx.reshape(*x.shape)

        return y, backward

    def _lower_conv(
        self,
        graph: Graph,
        y: Tensor,
        winner: Tensor | None,
        x: Tensor,
        w: Tensor,
        b: Tensor | None,
        pool: Pair,
        activation: Activation,
    ) -> None:
        """Helpers share the rows or, where the weights outweigh the output, its channels."""
        program, whole = graph.program, slice(None)
        by_rows = self.groups > 1 or w.size <= 2 * y.size
        for part in program.helped(y.shape[1]) if by_rows else program.helped(y.shape[3], 16):
            rows, channels = (part, whole) if by_rows else (whole, part)
            own, places = (
                y.at(whole, rows, whole, channels),
                winner and winner.at(whole, rows, whole, channels),
            )
            source = x.at(whole, slice((rows.start or 0) * pool[0] * self.window.stride[0], None))
            weights = w.at(..., channels)
            plan = plan_conv(own.shape, weights.shape, self.window, self.groups, pool, program.target)
            graph.call(conv, own, places, source, weights, b and b.at(channels), plan, activation)

    def _keeps_size(self, before: Shape, after: Shape) -> bool:
        return self.window.stride == (1, 1) and before[: self.axes] == after[: self.axes]

    def _lower_mirrored(self, graph: Graph, dz: Tensor, w: Tensor) -> Tensor:
        """dx as a convolution of dz with mirrored weights, which stores each value once."""
        mirrored = graph.program.empty((*w.shape[:2], self.out_channels // self.groups, self.in_channels))
        graph.call(mirror, mirrored, w, self.groups)
        padded, _ = self._lower_padding(graph, dz, -1)
        dx = graph.empty((*dz.shape[1:3], self.in_channels))
        self._lower_conv(graph, dx, None, padded, mirrored, None, (1, 1), Identity())
        return dx

    def _lower_padding(self, graph: Graph, x: Tensor, direction: int = 1) -> tuple[Tensor, Backward]:
        _, rows, columns, channels, _ = x.shape
        (top, bottom), (left, right) = (
            self.margins(rows, 0)[::direction],
            self.margins(columns, 1)[::direction],
        )
        if not top + bottom + left + right:
            return x, lambda dy, _: dy
        padded = graph.empty((top + rows + bottom, left + columns + right, channels))
        graph.call(pad, padded, x, top, left)

        def backward(dy: Tensor, wants_dx: bool) -> Tensor:
            dx = graph.like(x)
            graph.call(copy, dx, dy.at(slice(None), slice(top, top + rows), slice(left, left + columns)))
            return dx

        return padded, backward


class Conv1D(Conv):
    """A convolution along time, on `(batch, time, channels)`. See `Conv` for weights and padding."""

    axes = 1


class Conv2D(Conv):
    """A convolution on `(batch, height, width, channels)`. See `Conv` for weights and padding."""

    axes = 2
