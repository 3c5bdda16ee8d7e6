"""Convolution with bias, max-pool and activation fused in.

Activations are `[group, row, column, channel, lane]`, padded unless the plan says otherwise. Weights are
`[i, j, input, output]`. A signal is an image with one column.
"""

from collections.abc import Iterator

from sprat.compiler import Index, Span, Tensor, Value, current, loop, minimum, scratch, when
from sprat.kernels.activation import Activation
from sprat.kernels.conv_plan import ConvPlan
from sprat.kernels.copy import copy, fill
from sprat.kernels.dense import epilogue, with_bias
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
    w = plan.form.weights(w)
    for groups, pooled, source, _ in strips(y, plan):
        part = cut(x, groups, source, plan)
        if plan.pool == (1, 1):
            plan.form.forward(with_bias(y.at(groups, pooled), b), part, w, epilogue(activation))
        else:
            strip = empty_strip(y, plan)
            plan.form.forward([strip], part, w)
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
    sums = dw and plan.form.sums(dw)
    if sums:
        fill(sums)
    transposed = x.shape[-1] == 1 and current().target.lanes > 1 and w.shape[2] > 1
    w = plan.form.weights(w) if dx else sums or w
    w = _inputs_last(w) if dx and transposed else w
    for groups, pooled, source, repeated in strips(dz, plan):
        if dx:
            with when(Index.of(pooled.start).astype().equals(0)):
                fill(dx.at(groups))
        strip = own = dz.at(groups, pooled)
        if winner:
            strip = empty_strip(dz, plan)
            pool_backward(strip, own, winner.at(groups, pooled), Window(plan.pool, plan.pool))
        elif repeated is not None:
            strip = empty_strip(dz, plan)
            copy(strip, own)
        for row in () if repeated is None else loop(repeated):
            fill(strip.at(slice(None), row))
        plan.form.backward(dx and dx.at(groups, *source), sums, strip, x.at(groups, *source), w, fresh=False)
    if dw and sums:
        plan.form.collect(dw, sums)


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


def _inputs_last(w: Tensor) -> Tensor:
    """With channels in the lanes, dx needs the weights transposed: once here, not for every strip."""
    moved = scratch(*w.move(-1, -4).shape).move(-4, -1)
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
    window, rows = plan.form.window, plan.strip_rows // plan.pool[0]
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
