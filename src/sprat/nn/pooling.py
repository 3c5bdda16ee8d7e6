"""Pooling layers. Rows and columns that do not fill a window are left out."""

from typing import ClassVar

from sprat.compiler import I32, Shape, Tensor
from sprat.kernels.activation import Identity
from sprat.kernels.channels import global_average, global_average_backward
from sprat.kernels.pool import Window, average_pool, max_pool, pool_backward
from sprat.nn.graph import Backward, Graph
from sprat.nn.layer import Layer, ShapeError
from sprat.nn.spatial import Size, as_image, checked_size, image_shape, pair


class Pool(Layer):
    axes: ClassVar[int]

    def __init__(self, size: Size, stride: Size | None = None) -> None:
        self.size = checked_size(size, self.axes, "size")
        self.stride = None if stride is None else checked_size(stride, self.axes, "stride")

    @property
    def window(self) -> Window:
        return Window(pair(self.size, self.axes), pair(self.stride or self.size, self.axes))

    def output_shape(self, shape: Shape) -> Shape:
        *extents, channels = image_shape(shape, self.axes)
        window = self.window
        counts = [
            (n - size) // step + 1 for n, size, step in zip(extents, window.size, window.stride, strict=True)
        ]
        if min(counts) < 1:
            raise ShapeError(
                f"has windows of {self.size} but receives only {shape}. Pool less, or pad earlier."
            )
        return *counts[: self.axes], channels

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        y, window = graph.empty(self.output_shape(x.shape[1:-1])), self.window
        pooled, winner = as_image(y, self.axes), None
        if isinstance(self, MaxPool):
            winner = graph.empty(pooled.shape[1:-1], I32) if graph.taped else None
            graph.call(max_pool, pooled, winner, as_image(x, self.axes), window, None, Identity())
        else:
            graph.call(average_pool, pooled, as_image(x, self.axes), window)

        def backward(dy: Tensor, wants_dx: bool) -> Tensor:
            dx = graph.like(x)
            graph.call(pool_backward, as_image(dx, self.axes), as_image(dy, self.axes), winner, window)
            return dx

        return y, backward


class MaxPool(Pool):
    pass


class MaxPool1D(MaxPool):
    """The greatest value of each window along time. `stride` defaults to `size`."""

    axes = 1


class MaxPool2D(MaxPool):
    """The greatest value of each window of an image. `stride` defaults to `size`."""

    axes = 2


class AvgPool1D(Pool):
    """The mean of each window along time. `stride` defaults to `size`."""

    axes = 1


class AvgPool2D(Pool):
    """The mean of each window of an image. `stride` defaults to `size`."""

    axes = 2


class GlobalAvgPool(Layer):
    """The mean of each channel over all positions: `(..., channels)` becomes `(channels,)`."""

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) < 2:
            raise ShapeError(f"averages over positions, but receives the shape {shape}, which has none.")
        return shape[-1:]

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        y = graph.empty(x.shape[-2:-1])
        graph.call(global_average, y, x)

        def backward(dy: Tensor, wants_dx: bool) -> Tensor:
            dx = graph.like(x)
            graph.call(global_average_backward, dx, dy)
            return dx

        return y, backward
