"""Kernels for 8-bit models. An activation q stands for (q - zero) * scale, and sums are int32.

Floats appear only at the two ends, and there no product is ever added to anything. A compiler
that fuses multiply-adds thus has nothing to fuse, and every chip gives the same bits.
"""

from typing import NamedTuple

from sprat.compiler import (
    F32,
    I32,
    I64,
    Index,
    Tensor,
    Value,
    Var,
    constant,
    each,
    loop,
    maximum,
    merged,
    minimum,
    where,
)
from sprat.kernels.activation import Identity
from sprat.kernels.conv.plan import ConvPlan
from sprat.kernels.conv.strips import Strips
from sprat.kernels.dense import by_row
from sprat.kernels.matmul.product import matmul
from sprat.kernels.pool import Window, max_pool
from sprat.kernels.reduce import fold, total

LEAST, MOST = -128, 127
FRACTION_BITS = 16  # of the exponents that `softmax` and `sigmoid` work with
_HALVING = (16384, -11354, 3921, -871, 112)  # 2^(14 - x) for x in [0, 1], the constant term first


class Requantize(NamedTuple):
    """Turns a channel's sum into an activation: ((sum * multiplier >> cut) + offset) >> shift.

    The offset holds the bias, both zero points and the rounding. With a `cut` of 32, the product is
    one instruction on a 32-bit chip.
    """

    multiplier: Tensor
    offset: Tensor
    cut: int
    shift: int
    floor: int | None  # the zero point, where a ReLU follows

    def outputs(self, y: Tensor) -> list[Tensor]:
        """What `finish` takes, for a `y` whose last axes are the channels and the lanes."""
        return [y, *[tensor.at(..., None).broadcast(y.shape) for tensor in (self.multiplier, self.offset)]]

    def finish(self, total: Value, y: Tensor, multiplier: Tensor, offset: Tensor) -> None:
        product = (total.astype(I64) * multiplier.value.astype(I64) >> self.cut).astype(I32)
        q = (product + offset.value) >> self.shift
        if y.dtype != I32:
            q = minimum(maximum(q, LEAST if self.floor is None else self.floor), MOST)
        elif self.floor is not None:
            q = maximum(q, self.floor)
        y.value = q.astype(y.dtype)


def _by_channel(channels: int, *tensors: Tensor) -> list[Tensor]:
    return [tensor.reshape(-1, channels, 1) for tensor in tensors]


def quantize(
    y: Tensor, x: Tensor, low: Tensor, gain: Tensor, least: Tensor | None, most: Tensor | None
) -> None:
    """`low` lies half a step below each channel's range, so that truncation rounds. NaN counts as low.

    `least` and `most` are the limits of the model's own scaling.
    """
    y, x = _by_channel(low.size, y, x)
    for p, c, lane in each(y.shape):
        value = minimum(maximum(x[p, c, lane], least[c]), most[c]) if least and most else x[p, c, lane]
        steps = (value - low[c]) * gain[c]
        y[p, c, lane] = (minimum(where(steps > 0.0, steps, 0.0), 255.0).astype(I32) + LEAST).astype(y.dtype)


def dense(y: Tensor, x: Tensor, w: Tensor, scale: Requantize) -> None:
    matmul("ril,io->rol", scale.outputs(by_row(y)), by_row(x), w, scale.finish)


def conv(y: Tensor, x: Tensor, w: Tensor, scale: Requantize, plan: ConvPlan, zero: int) -> None:
    strips = Strips(y, x, plan, zero)
    for strip in strips:
        out = strip.of(y) if plan.pool == (1, 1) else strips.empty()
        plan.form.forward(scale.outputs(out), strips.read(strip), w, scale.finish)
        if plan.pool != (1, 1):
            max_pool(strip.of(y), None, out, Window(plan.pool, plan.pool), None, Identity())


def weighted_sum(y: Tensor, x: tuple[Tensor, ...], weights: tuple[int, ...], scale: Requantize) -> None:
    """The end of a residual block or, with one term, a new scale and offset for each channel."""
    y, *terms = _by_channel(scale.offset.size, y, *x)
    for at in each(y.shape):
        first, *rest = (term[at].astype(I32) * weight for term, weight in zip(terms, weights, strict=True))
        scale.finish(sum(rest, first), *[out.at(*at) for out in scale.outputs(y)])


def average_pool(y: Tensor, x: Tensor, window: Window, scale: Requantize) -> None:
    windows = window.over(x)
    for g, h, w, c, lane in each(y.shape):
        summed = Var(constant(0, I32))
        for i, j in window.places():
            summed.value += windows[g, h, i, w, j, c, lane].astype(I32)
        scale.finish(summed.value, *[out.at(g, h, w, c, lane) for out in scale.outputs(y)])


def look_up(y: Tensor, x: Tensor, table: Tensor) -> None:
    """Any activation function, from its value at each of the 256 inputs."""
    y, x = merged(y, x)
    for at in each(y.shape):
        y[at] = table[Index.of(x[at]) - LEAST]


def dequantize(y: Tensor, z: Tensor, zero: Tensor, scale: Tensor) -> None:
    y, z = _by_channel(scale.size, y, z)
    for p, c, lane in each(y.shape):
        y[p, c, lane] = (z[p, c, lane].astype(F32) - zero[c]) * scale[c]


def _decayed(distance: Value, unit: float) -> Value:
    """2^(30 - distance * unit), with the exponent in fixed point."""
    exponent = minimum(distance.astype(F32) * (unit * 2**FRACTION_BITS), 31.0 * 2**FRACTION_BITS).astype(I32)
    fraction, power = exponent & (2**FRACTION_BITS - 1), constant(_HALVING[-1], I32)
    for coefficient in reversed(_HALVING[:-1]):
        power = (power * fraction >> FRACTION_BITS) + coefficient
    return (power * 2**16 >> (exponent >> FRACTION_BITS)).astype(F32)


def softmax(y: Tensor, z: Tensor, unit: float) -> None:
    """One step of `z` multiplies the odds by 2^unit."""
    y, z = (by_row(tensor).at(..., 0) for tensor in (y, z))
    for r in loop(y.shape[0]):
        top = fold(z.shape[1], z.at(r).__getitem__, maximum, z[r, 0])
        for c in loop(y.shape[1]):
            y[r, c] = _decayed(top - z[r, c], unit)
        norm = total(y.shape[1], y.at(r).__getitem__)
        for c in loop(y.shape[1]):
            y[r, c] /= norm


def sigmoid(y: Tensor, z: Tensor, unit: float) -> None:
    y, z = y.reshape(-1), z.reshape(-1)
    for i in loop(y.size):
        lesser = _decayed(abs(z[i]), unit)
        y[i] = where(z[i] > 0, 2.0**30, lesser) / (lesser + 2.0**30)
