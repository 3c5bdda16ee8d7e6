"""Convolution with bias, max-pool and activation fused in.

Activations are `[group, row, column, channel, lane]`, padded unless the plan says otherwise. Weights are
`[i, j, input, output]`. A signal is an image with one column.
"""

import math
from collections.abc import Iterator

from sprat.compiler import Index, Span, Tensor, Value, current, loop, minimum, round_up, scratch, when
from sprat.kernels import winograd
from sprat.kernels.activation import Activation
from sprat.kernels.conv_plan import ConvPlan
from sprat.kernels.copy import copy, fill
from sprat.kernels.dense import epilogue, with_bias
from sprat.kernels.matmul import Finish, accumulate, assign, matmul
from sprat.kernels.pool import Window, max_pool, pool_backward


def conv(
    y: Tensor,
    winner: Tensor | None,
    x: Tensor,
    w: Tensor,
    b: Tensor | None,
    plan: ConvPlan,
    activation: Activation,
) -> None:
    method = _method(w, plan)
    for groups, pooled, source, _ in strips(y, plan):
        part = cut(x, groups, source, plan)
        if plan.pool == (1, 1):
            method.forward(with_bias(y.at(groups, pooled), b), part, epilogue(activation))
        else:
            strip = empty_strip(y, plan)
            method.forward([strip], part, assign)
            places = winner and winner.at(groups, pooled)
            max_pool(y.at(groups, pooled), places, strip, Window(plan.pool, plan.pool), b, activation)


def conv_backward(
    dx: Tensor | None,
    dw: Tensor | None,
    dz: Tensor,
    winner: Tensor | None,
    x: Tensor,
    w: Tensor,
    plan: ConvPlan,
) -> None:
    """`dz` is the gradient before the activation, and after the pool."""
    method = _method(w, plan)
    if dx and x.shape[-1] == 1 and current().target.lanes > 1 and w.shape[2] > 1:
        method.w = _inputs_last(method.w, -3 if plan.tile == 1 else -2)
    sums = dw and method.weight_sums(dw)
    for gradient in filter(None, (dx, sums)):
        fill(gradient)
    for groups, pooled, source, repeated in strips(dz, plan):
        strip = own = dz.at(groups, pooled)
        if winner:
            strip = empty_strip(dz, plan)
            pool_backward(strip, own, winner.at(groups, pooled), Window(plan.pool, plan.pool))
        elif repeated is not None:
            strip = empty_strip(dz, plan)
            copy(strip, own)
        for row in () if repeated is None else loop(repeated):
            fill(strip.at(slice(None), row))
        method.backward(dx and dx.at(groups, *source), sums, strip, x.at(groups, *source))
    if dw and sums:
        method.collect(dw, sums)


def mirror(mirrored: Tensor, w: Tensor, groups: int) -> None:
    """Weights turned by half a circle, with inputs and outputs swapped within each group."""
    backwards = w.at(slice(None, None, -1), slice(None, None, -1)).reshape(*w.shape[:3], groups, -1)
    copy(mirrored.reshape(*mirrored.shape[:3], groups, -1), backwards.transpose(0, 1, 4, 3, 2))


def pad(y: Tensor, x: Tensor, top: int, left: int) -> None:
    """Put x into y, with zeros around it."""
    bottom, right = top + x.shape[1], left + x.shape[2]
    for g in loop(x.shape[0]):
        middle = y.at(g, slice(top, bottom))
        borders = y.at(g, slice(top)), y.at(g, slice(bottom, None))
        for border in (
            *borders,
            middle.at(slice(None), slice(left)),
            middle.at(slice(None), slice(right, None)),
        ):
            if border.size:
                fill(border)
        copy(middle.at(slice(None), slice(left, right)), x.at(g))


def _inputs_last(w: Tensor, axis: int) -> Tensor:
    """With channels in the lanes, dx needs the weights transposed: once here, not for every strip."""
    order = list(range(len(w.shape)))
    order = [*order[: axis - 1], *order[axis + 1 :], order[axis - 1], order[axis]]
    moved = scratch(*[w.shape[k] for k in order]).transpose(*sorted(range(len(order)), key=order.__getitem__))
    copy(moved, w)
    return moved


def empty_strip(y: Tensor, plan: ConvPlan) -> Tensor:
    return scratch(plan.strip_groups, plan.strip_rows, y.shape[2] * plan.pool[1], *y.shape[3:], dtype=y.dtype)


def cut(x: Tensor, groups: Span, source: tuple[Span, Span], plan: ConvPlan, zero: int = 0) -> Tensor:
    """What a strip reads of x: a view or, where x is not padded yet, a small padded copy."""
    if plan.margins is None:
        return x.at(groups, *source)
    (rows, columns), (top, left) = source, plan.margins
    part = scratch(groups.length, rows.length, columns.length, *x.shape[3:], dtype=x.dtype)
    fill(part, zero)
    width = min(x.shape[2], columns.length - left)
    for r in loop(rows.length if width > 0 else 0):
        row = (r + rows.start).astype() - top
        with when((row >= 0) & (row < x.shape[1])):
            copy(part.at(slice(None), r, Span(left, width)), x.at(groups, row, Span(0, width)))
    return part


def strips(y: Tensor, plan: ConvPlan) -> Iterator[tuple[Span, Span, tuple[Span, Span], Value | None]]:
    """Each strip's groups, its rows of y, its rows and columns of x, and how many rows it repeats.

    Where strips do not divide the rows, the last one moves up, so that one piece of code serves all.
    """
    window, rows = plan.window, plan.strip_rows // plan.pool[0]
    height = (plan.strip_rows - 1) * window.stride[0] + window.reach(0)
    width = (y.shape[2] * plan.pool[1] - 1) * window.stride[1] + window.reach(1)
    for block in loop(y.shape[0] // plan.strip_groups):
        for number in loop(-(-y.shape[1] // rows)):
            start, repeated = number * rows, None
            if y.shape[1] % rows:
                moved = minimum(start.astype(), y.shape[1] - rows)
                moved.bounds = 0, y.shape[1] - rows
                start, repeated = Index.of(moved), (start.astype() - moved) * plan.pool[0]
            source = Span(start * (plan.pool[0] * window.stride[0]), height), Span(0, width)
            yield Span(block * plan.strip_groups, plan.strip_groups), Span(start, rows), source, repeated


class Direct:
    """Products over windows. q counts the groups of channels."""

    def __init__(self, w: Tensor, window: Window, groups: int) -> None:
        self.window, self.groups, self.w = window, groups, self._grouped(w, -1, groups)

    @staticmethod
    def _grouped(tensor: Tensor, axis: int, groups: int) -> Tensor:
        size = tensor.shape[axis] // groups
        return tensor.windows(axis % len(tensor.shape), size, size)

    def _windows(self, x: Tensor) -> Tensor:
        return self._grouped(self.window.over(x), -2, self.groups)

    def forward(self, outs: list[Tensor], x: Tensor, finish: Finish) -> None:
        outs = [self._grouped(out, -2, self.groups) for out in outs]
        matmul("ghiwjqcl,ijcqo->ghwqol", outs, self._windows(x), self.w, finish)

    def weight_sums(self, dw: Tensor) -> Tensor:
        return dw

    def backward(self, dx: Tensor | None, sums: Tensor | None, dy: Tensor, x: Tensor) -> None:
        dy = self._grouped(dy, -2, self.groups)
        if sums:
            matmul(
                "ghiwjqcl,ghwqol->ijcqo",
                self._grouped(sums, -1, self.groups),
                self._windows(x),
                dy,
                accumulate,
            )
        if dx:
            matmul("ghwqol,ijcqo->ghiwjqcl", self._windows(dx), dy, self.w, accumulate)

    def collect(self, dw: Tensor, sums: Tensor) -> None:
        pass


class _Winograd:
    """Winograd's form along the rows, and products over windows along the columns.

    t counts its points. With a stride, rows and taps fall into that many phases, p, each of which
    is a convolution of stride one with a shorter kernel.
    """

    def __init__(self, w: Tensor, window: Window, tile: int) -> None:
        self.window, self.tile, self.phases = window, tile, window.stride[0]
        self.matrices = winograd.transforms(tile, -(-w.shape[0] // self.phases))
        self.points = len(self.matrices.inputs)
        self.w = self._buffer(self.phases, *w.shape[1:])
        for phase, taps, matrix in self._taps(w):
            winograd.transform([self.w.at(slice(None), phase)], taps, matrix)

    def _buffer(self, *shape: int) -> Tensor:
        # A cache line between the points keeps their rows out of the same cache sets.
        size = math.prod(shape)
        return scratch(self.points, round_up(size, 32) + 16).at(..., slice(size)).reshape(self.points, *shape)

    def _taps(self, w: Tensor) -> Iterator[tuple[int, Tensor, winograd.Matrix]]:
        for phase in range(self.phases):
            taps = w.at(slice(phase, None, self.phases))
            yield phase, taps, self.matrices.weights[:, : taps.shape[0]]

    def _tiles(self, x: Tensor, rows: int) -> Tensor:
        """x as [row in the tile, group, tile, column, channel, lane]."""
        return x.windows(1, rows, self.tile).move(2, 0)

    def _input_buffer(self, x: Tensor, products: Tensor) -> Tensor:
        return self._buffer(*products.shape[1:3], self.phases, *x.shape[2:])

    def _input_phases(self, v: Tensor, x: Tensor) -> Iterator[tuple[Tensor, Tensor, winograd.Matrix]]:
        """A phase with a tap less does without the last row of each tile, which may lie past the end."""
        for phase in range(self.phases):
            rows = self.tile - 1 + len(range(phase, self.window.size[0], self.phases))
            tiles = self._tiles(x.at(slice(None), slice(phase, None, self.phases)), rows)
            yield v.move(3, 0).at(phase), tiles, self.matrices.inputs[:, :rows]

    def _transformed(self, v: Tensor, x: Tensor) -> Tensor:
        for points, tiles, matrix in self._input_phases(v, x):
            winograd.transform([points], tiles, matrix)
        return self._windows(v)

    def _windows(self, v: Tensor) -> Tensor:
        return v.windows(4, self.window.size[1], self.window.stride[1], self.window.dilation[1])

    def forward(self, outs: list[Tensor], x: Tensor, finish: Finish) -> None:
        y = self._tiles(outs[0], self.tile)
        products = self._buffer(*y.shape[1:])
        matmul("tghpwjcl,tpjco->tghwol", products, self._transformed(self._input_buffer(x, y), x), self.w)
        winograd.transform([y, *outs[1:]], products, self.matrices.outputs, finish)

    def weight_sums(self, dw: Tensor) -> Tensor:
        return self._buffer(self.phases, *dw.shape[1:])

    def backward(self, dx: Tensor | None, sums: Tensor | None, dy: Tensor, x: Tensor) -> None:
        dy = self._tiles(dy, self.tile)
        products, v = self._buffer(*dy.shape[1:]), self._input_buffer(x, dy)
        winograd.transform([products], dy, self.matrices.outputs.T)
        if sums:
            matmul("tghpwjcl,tghwol->tpjco", sums, self._transformed(v, x), products, accumulate)
        if dx:
            once = self.window.size[1] == 1 and self._windows(v).size == v.size
            if not once:
                fill(v)
            matmul(
                "tghwol,tpjco->tghpwjcl", self._windows(v), products, self.w, assign if once else accumulate
            )
            for points, tiles, matrix in self._input_phases(v, dx):
                winograd.transform([tiles], points, matrix.T, accumulate)

    def collect(self, dw: Tensor, sums: Tensor) -> None:
        for phase, taps, matrix in self._taps(dw):
            winograd.transform([taps], sums.at(slice(None), phase), matrix.T)


def _method(w: Tensor, plan: ConvPlan) -> Direct | _Winograd:
    return Direct(w, plan.window, plan.groups) if plan.tile == 1 else _Winograd(w, plan.window, plan.tile)
