"""Pooling, on activations seen as `[group, row, column, channel, lane]`."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from sprat.compiler import I32, Index, Tensor, Var, constant, each, grid, maximum, where
from sprat.kernels.activation import Activation
from sprat.kernels.copy import fill

Pair = tuple[int, int]


@dataclass(frozen=True)
class Window:
    size: Pair
    stride: Pair
    dilation: Pair = (1, 1)

    def reach(self, axis: int) -> int:
        return (self.size[axis] - 1) * self.dilation[axis] + 1

    def count(self, axis: int, extent: int) -> int:
        """The windows that fit."""
        return (extent - self.reach(axis)) // self.stride[axis] + 1

    def span(self, axis: int, count: int) -> int:
        """The positions that `count` windows cover."""
        return (count - 1) * self.stride[axis] + self.reach(axis)

    def over(self, x: Tensor) -> Tensor:
        """x as [group, row, i, column, j, channel, lane]."""
        for axis in (1, 0):
            x = x.windows(axis + 1, self.size[axis], self.stride[axis], self.dilation[axis])
        return x

    def places(self) -> Iterator[tuple[Index, ...]]:
        """Each (i, j) in the window. Small windows are unrolled."""
        if self.size[0] * self.size[1] > 9:
            return grid(*self.size)
        return itertools.product(*[map(Index, range(extent)) for extent in self.size])


def max_pool(
    y: Tensor, winner: Tensor | None, x: Tensor, window: Window, bias: Tensor | None, activation: Activation
) -> None:
    """y = activation(max + bias). `winner` records the first place of each maximum."""
    windows = window.over(x)
    for g, h, w, c, lane in each(y.shape):
        cell = windows.at(g, h, slice(None), w, slice(None), c, lane)
        first = cell[0, 0]
        best, place = Var(first), Var(constant(0, I32, first.width))
        for i, j in window.places():
            if i != Index() or j != Index():
                value = cell[i, j]
                place.value = where(value > best.value, (i * window.size[1] + j).astype(I32), place.value)
                best.value = maximum(best.value, value)
        y[g, h, w, c, lane] = activation.apply(best.value + bias[c] if bias else best.value)
        if winner:
            winner[g, h, w, c, lane] = place.value


def pool_backward(dx: Tensor, dy: Tensor, winner: Tensor | None, window: Window) -> None:
    """Gives dy to the winners of a max-pool or, without them, shares it out evenly."""
    windows = window.over(dx)
    tiled = window.size == window.stride and windows.size == dx.size
    if not tiled:
        fill(dx)
    for g, h, w, c, lane in each(dy.shape):
        at = g, h, w, c, lane
        share = dy[at] if winner else dy[at] / (window.size[0] * window.size[1])
        place = winner[at] if winner else None
        for i, j in window.places():
            cell = windows.at(g, h, i, w, j, c, lane)
            part = (
                share
                if place is None
                else where(place.equals((i * window.size[1] + j).astype(I32)), share, 0.0)
            )
            cell.value = part if tiled else cell.value + part


def average_pool(y: Tensor, x: Tensor, window: Window) -> None:
    windows = window.over(x)
    for g, h, w, c, lane in each(y.shape):
        total = Var(constant(0.0, width=max(index.width for index in (g, h, w, c, lane))))
        for i, j in window.places():
            total.value += windows[g, h, i, w, j, c, lane]
        y[g, h, w, c, lane] = total.value / (window.size[0] * window.size[1])
