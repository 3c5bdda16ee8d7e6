"""Convolution layers."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Literal

from sprat.arrays import whole_number
from sprat.graph.operations import conv
from sprat.graph.operations.pool import extents
from sprat.kernels.pool import Pair, Window
from sprat.nn.layer import Layer
from sprat.nn.layers.spatial import Size, checked_size, pair
from sprat.nn.parameter import Weight, he, normal, weight_and_bias


def _checked_padding(padding: Any, axes: int, *names: str) -> Any:
    if isinstance(padding, str) and padding not in names:
        raise ValueError(f"padding must be a number or one of {names}, not {padding!r}.")
    return padding if isinstance(padding, str) else checked_size(padding, axes, "padding", 0)


def _checked_margins(padding: Any, axes: int) -> tuple[Pair, ...]:
    if len(padding) != axes:
        raise ValueError(f"padding needs a pair for each of {axes} axes, not {padding!r}.")
    return tuple(pair(checked_size(zeros, 2, "padding", 0), 2) for zeros in padding)


def _is_pairs(padding: Any) -> bool:
    return isinstance(padding, tuple | list) and any(isinstance(zeros, tuple | list) for zeros in padding)


def _with_channels(x: Any, axes: int, channels: int) -> Any:
    """Input with one channel may lack its axis."""
    return x[..., None] if channels == 1 and x.ndim == axes + 1 else x


class Conv(Layer, named=False):
    """`weight` is `(*kernel, in_channels / groups, out_channels)`, He-normal at first.

    `padding="same"` gives ceil(size / stride) outputs, with an odd zero at the end, as Keras does.
    `"causal"` gives as many for a signal, with all zeros in front, so that no output sees a later input.
    Pairs, as in `((0, 1), (2, 1))`, are the zeros before and after each axis.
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
        padding: Size | Sequence[Pair] | Literal["same", "valid", "causal"] = 0,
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
        if _is_pairs(padding):
            self.padding: Any = _checked_margins(padding, self.axes)
        else:
            names = ("same", "valid", "causal") if self.axes == 1 else ("same", "valid")
            self.padding = _checked_padding(padding, self.axes, *names)
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"groups ({groups}) must divide both {in_channels} and {out_channels} channels.")
        shape = *self.window.size[: self.axes], self.in_channels // self.groups, self.out_channels
        self._declared = weight_and_bias(shape, he, bias)

    @property
    def window(self) -> Window:
        return Window(*[pair(size, self.axes) for size in (self.kernel_size, self.stride, self.dilation)])

    def margins(self, extent: int, axis: int) -> Pair:
        """The zeros before and after the input along rows (0) or columns (1)."""
        if _is_pairs(self.padding):
            return pair((*self.padding, 0)[axis], 2)
        if not isinstance(self.padding, str):
            return (pair(self.padding, self.axes, 0)[axis],) * 2
        if self.padding == "causal":
            return self.window.reach(axis) - 1, 0
        if self.padding == "valid":
            return 0, 0
        stride = self.window.stride[axis]
        last_start = (extent - 1) // stride * stride
        zeros = max(0, last_start + self.window.reach(axis) - extent)
        return zeros // 2, zeros - zeros // 2

    def call(self, x: Any) -> Any:
        x = _with_channels(x, self.axes, self.in_channels)
        rows, columns = extents(x.shape[1:], self.axes)
        margins = self.margins(rows, 0), self.margins(columns, 1)
        op = conv.Conv(self.axes, self.window, margins, self.groups, exact=self.padding == "causal")
        return x.through(op, *self._declared.values())


class Conv1D(Conv):
    """A convolution along time, on `(batch, time, channels)`. See `Conv` for weights and padding."""

    axes = 1


class Conv2D(Conv):
    """A convolution on `(batch, height, width, channels)`. See `Conv` for weights and padding."""

    axes = 2


class ConvTranspose(Layer, named=False):
    """PyTorch's transposed convolution. `weight` is `(*kernel, in_channels, out_channels)`.

    It gives (size - 1) * stride + kernel_size - 2 * padding + output_padding positions or, with
    `padding="same"`, size * stride. The first weights keep the variance that He's do in a convolution.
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
        output_padding: Size = 0,
        bias: bool = True,
    ) -> None:
        self.in_channels = whole_number(in_channels, "in_channels")
        self.out_channels = whole_number(out_channels, "out_channels")
        self.kernel_size = checked_size(kernel_size, self.axes, "kernel_size")
        self.stride = checked_size(stride, self.axes, "stride")
        self.padding = _checked_padding(padding, self.axes, "same", "valid")
        self.output_padding = checked_size(output_padding, self.axes, "output_padding", 0)
        kernel, strides = pair(self.kernel_size, self.axes), pair(self.stride, self.axes)
        terms = self.in_channels * max(1, math.prod(kernel) / math.prod(strides))
        shape = *kernel[: self.axes], self.in_channels, self.out_channels
        self._declared = weight_and_bias(shape, partial(normal, math.sqrt(2 / terms)), bias)

    def crops(self, axis: int) -> Pair:
        """The positions that are cut off the start and the end of the rows (0) or the columns (1)."""
        excess = pair(self.kernel_size, self.axes)[axis] - pair(self.stride, self.axes)[axis]
        if self.padding == "same":
            start, end = max(excess, 0) // 2, excess - max(excess, 0) // 2
        else:
            start = end = 0 if self.padding == "valid" else pair(self.padding, self.axes, 0)[axis]
        return start, end - pair(self.output_padding, self.axes, 0)[axis]

    def call(self, x: Any) -> Any:
        op = conv.ConvTranspose(self.axes, pair(self.stride, self.axes), (self.crops(0), self.crops(1)))
        return _with_channels(x, self.axes, self.in_channels).through(op, *self._declared.values())


class ConvTranspose1D(ConvTranspose):
    """A transposed convolution on `(batch, time, channels)`. See `ConvTranspose` for weights and sizes."""

    axes = 1


class ConvTranspose2D(ConvTranspose):
    """A transposed convolution on `(batch, height, width, channels)`. See `ConvTranspose`."""

    axes = 2
