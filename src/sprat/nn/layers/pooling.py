"""Pooling layers. Rows and columns that do not fill a window are left out."""

from typing import Any, ClassVar

from sprat.graph.node import ShapeError
from sprat.graph.operations import pool
from sprat.kernels.pool import Window
from sprat.nn.layer import Layer
from sprat.nn.layers.spatial import Size, checked_size, pair


class Pool(Layer, named=False):
    axes: ClassVar[int]

    def __init__(self, size: Size, stride: Size | None = None) -> None:
        self.size = checked_size(size, self.axes, "size")
        self.stride = None if stride is None else checked_size(stride, self.axes, "stride")

    @property
    def window(self) -> Window:
        return Window(pair(self.size, self.axes), pair(self.stride or self.size, self.axes))

    def call(self, x: Any) -> Any:
        return x.through(pool.Pool(self.axes, self.window, greatest=isinstance(self, MaxPool)))


class MaxPool(Pool, named=False):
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


def _positions(x: Any) -> tuple[int, ...]:
    if x.ndim < 3:
        raise ShapeError(f"pools over positions, but receives the shape {x.shape[1:]}, which has none.")
    return tuple(range(1, x.ndim - 1))


class GlobalAvgPool(Layer):
    """The mean of each channel over all positions: `(..., channels)` becomes `(channels,)`."""

    def call(self, x: Any) -> Any:
        return x.mean(_positions(x))


class GlobalMaxPool(Layer):
    """The greatest value of each channel over all positions: `(..., channels)` becomes `(channels,)`."""

    def call(self, x: Any) -> Any:
        return x.max(_positions(x))
