"""Pooling. A signal is an image with one column."""

from collections.abc import Callable
from dataclasses import dataclass

from sprat.compiler import I32, Shape, Tensor
from sprat.graph.lowering.builder import Builder
from sprat.graph.node import Lowered, Node, Op, ShapeError, Tensors, Wanted
from sprat.kernels.activation import Identity
from sprat.kernels.pool import Window, average_pool, max_pool, pool_backward

AXES = {1: "(time, channels)", 2: "(height, width, channels)"}


def extents(shape: Shape, axes: int) -> tuple[int, int]:
    """A sample's rows and columns."""
    if len(shape) != axes + 1:
        raise ShapeError(f"takes samples of {AXES[axes]} but receives the shape {shape}.")
    return shape[0], shape[1] if axes == 2 else 1


def as_image(x: Tensor) -> Tensor:
    return x.reshape(*x.shape[:2], -1, *x.shape[-2:])


@dataclass(frozen=True)
class Pool(Op):
    """Rows and columns that do not fill a window are left out."""

    axes: int
    window: Window
    greatest: bool  # or else the mean
    needs_batch = True

    def shape(self, x: Node) -> Shape:
        return self.after(x.shape)

    def after(self, shape: Shape) -> Shape:
        counts = [self.window.count(axis, extent) for axis, extent in enumerate(extents(shape, self.axes))]
        if min(counts) < 1:
            size = self.window.size[: self.axes]
            raise ShapeError(f"has windows of {size} but receives only {shape}. Pool less, or pad earlier.")
        return *counts[: self.axes], shape[-1]

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        (x,), y = inputs, builder.empty(node.shape)
        through = lower_pool(builder, as_image(y), as_image(x), self.window, greatest=self.greatest)
        return y, lambda dy: [through(dy).reshape(*x.shape)]


def lower_pool(
    builder: Builder, y: Tensor, x: Tensor, window: Window, *, greatest: bool
) -> Callable[[Tensor], Tensor]:
    winner = builder.program.empty(y.shape, I32) if greatest and builder.taped else None
    if greatest:
        builder.call(max_pool, y, winner, x, window, None, Identity())
    else:
        builder.call(average_pool, y, x, window)

    def backward(dy: Tensor) -> Tensor:
        builder.call(pool_backward, dx := builder.like(x), dy.reshape(*y.shape), winner, window)
        return dx

    return backward
