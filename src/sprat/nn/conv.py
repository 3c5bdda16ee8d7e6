"""Convolution layers."""

import math
from typing import ClassVar, Literal

from sprat.arrays import whole_number
from sprat.compiler import I32, Shape, Tensor
from sprat.kernels.conv.forms import Direct
from sprat.kernels.pool import Pair, Window
from sprat.nn.activations import absorb_activation, lower_epilogue_backward, never_falls
from sprat.nn.conv_product import Convolution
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
        image, pooled, pool_size = (
            as_image(x, self.axes),
            as_image(y, self.axes),
            pool.window.size if pool else (1, 1),
        )
        winner = graph.empty(pooled.shape[1:-1], I32) if graph.taped and pool_size != (1, 1) else None
        margins = self.margins(image.shape[1], 0), self.margins(image.shape[2], 1)
        product = Convolution(graph.program, Direct(self.window, self.groups), margins, pool_size)
        product.forward(pooled, winner, image, w, b, activation)

        def backward(dy: Tensor, wants_dx: bool) -> Tensor | None:
            lower_epilogue_backward(graph, dy, y, bias, activation)
            dx, dw = graph.like(image) if wants_dx else None, graph.gradient(weight)
            product.backward(dx, dw and dw.reshape(*w.shape), as_image(dy, self.axes), winner, image, w)
            return dx and dx.reshape(*x.shape)

        return y, backward


class Conv1D(Conv):
    """A convolution along time, on `(batch, time, channels)`. See `Conv` for weights and padding."""

    axes = 1


class Conv2D(Conv):
    """A convolution on `(batch, height, width, channels)`. See `Conv` for weights and padding."""

    axes = 2
