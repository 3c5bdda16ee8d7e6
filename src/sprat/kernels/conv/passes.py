"""Convolution with padding, bias, max-pool and activation fused in.

Activations are `[group, row, column, channel, lane]`, and weights `[i, j, input, output]`. A signal is
an image with one column.
"""

from sprat.compiler import ALL, Index, Tensor, current, loop, scratch, when
from sprat.kernels.activation import Activation
from sprat.kernels.batch_norm import Norm
from sprat.kernels.conv.forms import Form
from sprat.kernels.conv.plan import ConvPlan
from sprat.kernels.conv.strips import Strip, Strips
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
    norm: Norm | None = None,
) -> None:
    """Given `norm`, x is still to pass through it."""
    form = plan.form
    w = w if plan.is_formed else form.weights(w)
    strips = Strips(y, x, plan, norm=norm)
    for strip in strips:
        part, own = strips.read(strip), strip.of(y)
        if plan.pool == (1, 1):
            form.forward(with_bias(own, b), part, w, epilogue(activation))
        else:
            unpooled = strips.empty()
            form.forward([unpooled], part, w)
            max_pool(own, winner and strip.of(winner), unpooled, Window(plan.pool, plan.pool), b, activation)


def form_weights(formed: Tensor, w: Tensor, form: Form) -> None:
    copy(formed, form.weights(w))


def conv_backward(
    dx: Tensor | None,
    dw: Tensor | None,
    dz: Tensor,
    winner: Tensor | None,
    x: Tensor,
    w: Tensor,
    plan: ConvPlan,
    norm: Norm | None = None,
) -> None:
    """`dz` is the gradient before the activation, and after the pool."""
    form, strips = plan.form, Strips(dz, x, plan, norm=norm)
    sums = form.sums(dw) if dw else None
    if sums:
        fill(sums)
    if dx:
        w = _for_dx(form.weights(w), x)
    elif sums:
        w = sums  # without dx the weights are never read, and only their shape matters
    for strip in strips:
        dy = _before_pool(strips, strip, dz, winner)
        part = strips.read(strip)
        if not dx:
            form.backward(None, sums, dy, part, w, fresh=False)
            continue
        with when(Index.of(strip.rows.start).astype().equals(0)):
            fill(dx.at(strip.groups))
        with strips.adding_to(dx, strip) as dpart:
            form.backward(dpart, sums, dy, part, w, fresh=strips.is_padded)
    if dw and sums:
        form.collect(dw, sums)


def _before_pool(strips: Strips, strip: Strip, dz: Tensor, winner: Tensor | None) -> Tensor:
    """The gradient of a strip's sums. It is zero in the rows that the strip before has counted."""
    if winner is None and strip.repeated is None:
        return strip.of(dz)
    dy, pool = strips.empty(), strips.plan.pool
    if winner:
        pool_backward(dy, strip.of(dz), strip.of(winner), Window(pool, pool))
    else:
        copy(dy, strip.of(dz))
    if strip.repeated is not None:
        for row in loop(strip.repeated):
            fill(dy.at(ALL, row))
    return dy


def mirror(mirrored: Tensor, w: Tensor, groups: int) -> None:
    """Weights turned by half a circle, with inputs and outputs swapped within each group."""
    backwards = w.at(slice(None, None, -1), slice(None, None, -1)).reshape(*w.shape[:3], groups, -1)
    copy(mirrored.reshape(*mirrored.shape[:3], groups, -1), backwards.transpose(0, 1, 4, 3, 2))


def _for_dx(w: Tensor, x: Tensor) -> Tensor:
    """With channels in the lanes, dx needs the weights transposed: once here, not for every strip."""
    if x.shape[-1] > 1 or current().target.lanes == 1 or w.shape[-2] == 1:
        return w
    moved = scratch(*w.move(-1, -4).shape).move(-4, -1)
    copy(moved, w)
    return moved
