"""The ways to compute a strip of a convolution: directly, or in Winograd's form.

Activations are `[group, row, column, channel, lane]`, and weights `[i, j, input, output]`. `weights`
brings them into the shape that a form's products need, and `sums` and `collect` do so for their gradient.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from sprat.compiler import ALL, Index, Shape, Tensor, loop, round_up, scratch
from sprat.kernels.conv import winograd
from sprat.kernels.copy import fill
from sprat.kernels.matmul.product import Finish, accumulate, assign, matmul
from sprat.kernels.pool import Window


@dataclass(frozen=True)
class Direct:
    """Products over windows. q counts the groups of channels."""

    window: Window
    groups: int = 1
    block: ClassVar[int] = 1

    def weights(self, w: Tensor) -> Tensor:
        return w

    def shape_of(self, w: Shape) -> Shape:
        return w

    def sums(self, dw: Tensor) -> Tensor:
        return dw

    def collect(self, dw: Tensor, sums: Tensor) -> None:
        pass

    def forward(self, outs: list[Tensor], x: Tensor, w: Tensor, finish: Finish = assign) -> None:
        outs = [self._grouped(out, -2) for out in outs]
        matmul("ghiwjqcl,ijcqo->ghwqol", outs, self._windows(x), self._grouped(w, -1), finish)

    def backward(
        self, dx: Tensor | None, sums: Tensor | None, dy: Tensor, x: Tensor, w: Tensor, *, fresh: bool
    ) -> None:
        """Adds to `sums` and, unless it is `fresh`, to dx. A fresh dx may take the place of x."""
        dy = self._grouped(dy, -2)
        if sums:
            matmul("ghiwjqcl,ghwqol->ijcqo", self._grouped(sums, -1), self._windows(x), dy, accumulate)
        if dx:
            windows = self._windows(dx)
            once = fresh and windows.size == dx.size and windows.shape[1] == windows.shape[3] == 1
            if fresh and not once:
                fill(dx)
            matmul(
                "ghwqol,ijcqo->ghiwjqcl", windows, dy, self._grouped(w, -1), assign if once else accumulate
            )

    def _grouped(self, tensor: Tensor, axis: int) -> Tensor:
        size = tensor.shape[axis] // self.groups
        return tensor.windows(axis % len(tensor.shape), size, size)

    def _windows(self, x: Tensor) -> Tensor:
        return self._grouped(self.window.over(x), -2)


@dataclass(frozen=True)
class Winograd:
    """Winograd's form along the rows, which yields `tile` of them at once.

    With a stride, rows and taps fall into that many phases, each a convolution of stride one. What is
    left at each of the form's points is a convolution over columns and phases, which `inner` computes.
    If that is Winograd's form again, this is its two-dimensional version.

    With a dilation, that many tiles interleave in a `block` of rows. It excludes a stride.
    """

    window: Window
    tile: int
    inner: "Form"

    @property
    def phases(self) -> int:
        return self.window.stride[0]

    @property
    def block(self) -> int:
        return self.tile * self.window.dilation[0]

    @property
    def matrices(self) -> winograd.Transforms:
        return winograd.transforms(self.tile, -(-self.window.size[0] // self.phases))

    @property
    def points(self) -> int:
        return len(self.matrices.inputs)

    def weights(self, w: Tensor) -> Tensor:
        """As [..., point, j, phase, input, output]."""
        transformed = self._like_weights(w)
        for points, taps, matrix in self._taps(transformed, w):
            winograd.transform([points], taps, matrix)
        return self.inner.weights(transformed)

    def shape_of(self, w: Shape) -> Shape:
        """That of what `weights` returns."""
        return self.inner.shape_of((*w[:-4], self.points, w[-3], self.phases, *w[-2:]))

    def sums(self, dw: Tensor) -> Tensor:
        return self.inner.sums(self._like_weights(dw))

    def collect(self, dw: Tensor, sums: Tensor) -> None:
        if isinstance(self.inner, Winograd):
            collected = self._like_weights(dw)
            self.inner.collect(collected, sums)
            sums = collected
        for points, taps, matrix in self._taps(sums, dw):
            winograd.transform([taps], points, matrix.T)

    def forward(self, outs: list[Tensor], x: Tensor, w: Tensor, finish: Finish = assign) -> None:
        y = self._tiles(outs[0], self.tile)
        v, products = self._buffers(x, y)
        self._transform_input(v, x)
        for t in loop(self.points):
            self.inner.forward([_at_point(products, t)], _at_point(v, t), w.at(t))
        winograd.transform([y, *outs[1:]], _columns(products, y.shape[-3]), self.matrices.outputs, finish)

    def backward(
        self, dx: Tensor | None, sums: Tensor | None, dy: Tensor, x: Tensor, w: Tensor, *, fresh: bool
    ) -> None:
        dy = self._tiles(dy, self.tile)
        v, products = self._buffers(x, dy)
        winograd.transform([_zero_padded(products, dy.shape[-3])], dy, self.matrices.outputs.T)
        if sums:
            self._transform_input(v, x)
        for t in loop(self.points):
            own = _at_point(v, t)
            self.inner.backward(
                dx and own, sums and sums.at(t), _at_point(products, t), own, w.at(t), fresh=True
            )
        if dx:
            if fresh:
                fill(dx)
            for points, tiles, matrix in self._phases(_columns(v, dx.shape[2]), dx):
                winograd.transform([tiles], points, matrix.T, accumulate)

    def _like_weights(self, w: Tensor) -> Tensor:
        return _by_point((*w.shape[:-4], self.points), (w.shape[-3], self.phases, *w.shape[-2:]))

    def _taps(self, transformed: Tensor, w: Tensor) -> Iterator[tuple[Tensor, Tensor, winograd.Matrix]]:
        for phase in range(self.phases):
            taps = w.move(-4, 0).at(slice(phase, None, self.phases))
            points = transformed.move(-5, 0).at(..., phase, ALL, ALL)
            yield points, taps, self.matrices.weights[:, : taps.shape[0]]

    def _tiles(self, x: Tensor, rows: int) -> Tensor:
        """x as [row in the tile, group, block, tile, column, channel, lane]."""
        tiles = self.window.dilation[0]
        return x.windows(1, rows * tiles, self.block).windows(2, tiles, tiles).move(2, 0)

    def _buffers(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """For x and y as [point, group, block, tile, column, phase, channel, lane].

        The columns fill whole blocks of `inner`.
        """
        tiles, columns = y.shape[1:4], round_up(y.shape[-3], self.inner.block)
        width = x.shape[2] + (columns - y.shape[-3]) * self.window.stride[1]
        return (
            _by_point((self.points,), (*tiles, width, self.phases, *x.shape[-2:])),
            _by_point((self.points,), (*tiles, columns, *y.shape[-2:])),
        )

    def _phases(self, v: Tensor, x: Tensor) -> Iterator[tuple[Tensor, Tensor, winograd.Matrix]]:
        """A phase with a tap less does without the last row of each tile, which may lie past the end."""
        for phase in range(self.phases):
            rows = self.tile - 1 + len(range(phase, self.window.size[0], self.phases))
            tiles = self._tiles(x.at(ALL, slice(phase, None, self.phases)), rows)
            yield v.move(-3, 0).at(phase), tiles, self.matrices.inputs[:, :rows]

    def _transform_input(self, v: Tensor, x: Tensor) -> None:
        for points, tiles, matrix in self._phases(_zero_padded(v, x.shape[2]), x):
            winograd.transform([points], tiles, matrix)


Form: TypeAlias = Direct | Winograd


def inner_window(window: Window) -> Window:
    """What Winograd's form leaves: columns in the place of rows, and phases in the place of columns."""
    return Window((window.size[1], window.stride[0]), (window.stride[1], 1), (window.dilation[1], 1))


def _by_point(points: tuple[int, ...], shape: tuple[int, ...]) -> Tensor:
    # A cache line between the points keeps their rows out of the same cache sets.
    size = math.prod(shape)
    return scratch(*points, round_up(size, 32) + 16).at(..., slice(size)).reshape(*points, *shape)


def _at_point(buffer: Tensor, point: Index) -> Tensor:
    """As the activations of the inner convolution."""
    return buffer.at(point).reshape(math.prod(buffer.shape[1:4]), buffer.shape[4], -1, *buffer.shape[-2:])


def _columns(buffer: Tensor, count: int) -> Tensor:
    return buffer.at(ALL, ALL, ALL, ALL, slice(count))


def _zero_padded(buffer: Tensor, count: int) -> Tensor:
    if count < buffer.shape[4]:
        fill(buffer.at(ALL, ALL, ALL, ALL, slice(count, None)))
    return _columns(buffer, count)
