"""Where floats become integers, and integers floats.

No product of floats is ever added to anything. A compiler that fuses multiply-adds thus has nothing to fuse,
and every chip gives the same bits. Probabilities and counts need no float instruction at all.
"""

from sprat.compiler import (
    F32,
    I32,
    U32,
    Tensor,
    Value,
    Var,
    constant,
    loop,
    maximum,
    minimum,
    scratch,
    to_byte,
    unrolled,
    when,
    where,
)
from sprat.kernels.int8 import LEAST
from sprat.kernels.int8.requantize import Rounding, high_product, numbers
from sprat.kernels.int8.turns import Turns
from sprat.kernels.reduce import fold

SHARE_BITS = 28  # a probability of 1 is 2 to this power
_FRACTION_BITS = 16  # of exponents
_HALVING = (16384, -11354, 3921, -871, 112)  # 2^(14 - x) for x in [0, 1], the constant term first


def quantize(
    y: Tensor, x: Tensor, scale: Tensor, rounding: Rounding | None, limits: Tensor | None, turns: Turns
) -> None:
    """For floats, `scale` has each channel's lowest value and its steps a unit. Counts have a `rounding`.

    The lowest value lies half a step below the range, so that truncation rounds. NaN counts as low.
    """
    for rows in turns.alike(y, x):
        out, values = (part.reshape(-1, scale.size // 2) for part in rows)
        for c in loop(out.shape[1]):
            first, second = numbers(scale, c) if rounding else (scale[2 * c], scale[2 * c + 1])
            ends = [limits[c, k].astype(I32) for k in (0, 1)] if limits else []
            for p in unrolled(out.shape[0], 4):
                if rounding:
                    q = rounding.rounded(values[p, c].astype(I32), first, second)
                else:
                    q = to_byte((values[p, c] - first) * second) + LEAST
                out[p, c] = (minimum(maximum(q, ends[0]), ends[1]) if ends else q).astype(out.dtype)


def from_counts(y: Tensor, x: Tensor, units: Tensor) -> None:
    """For a model that starts in float."""
    y, x = y.reshape(-1, units.size), x.reshape(-1, units.size)
    for c in loop(units.size):
        unit = units[c]
        for p in unrolled(y.shape[0], 4):
            y[p, c] = x[p, c].astype(F32) * unit


def dequantize(y: Tensor, z: Tensor, zero: Tensor, scale: Tensor) -> None:
    y, z = y.reshape(-1, scale.size), z.reshape(-1, scale.size)
    for p in loop(y.shape[0]):
        for c in loop(scale.size):
            y[p, c] = (z[p, c].astype(F32) - zero[c]) * scale[c]


def as_floats(y: Tensor, z: Tensor, exponents: Tensor) -> None:
    """y = z * 2^exponent, cut to a float's 24 bits. No result is so small or large that a float lacks it."""
    y, z = y.reshape(-1, exponents.size), z.reshape(-1, exponents.size)
    for p in loop(y.shape[0]):
        for c in loop(exponents.size):
            bits, exponent = Var(abs(z[p, c]).astype(U32)), Var(exponents[c].astype(I32) + (127 + 31 - 1))
            for step in 16, 8, 4, 2, 1:
                with when(bits.value < 2 ** (32 - step)):
                    bits.value <<= step
                    exponent.value -= step
            sign = z[p, c].astype(U32) & 2**31
            # The leading 1 is added to the exponent.
            number = sign | ((exponent.value.astype(U32) << 23) + (bits.value >> 8))
            y[p, c] = where(bits.value.equals(0), 0, number).view(F32)


def _decayed(distance: Value, unit: float) -> Value:
    """2^(30 - distance * unit), with the exponent in fixed point."""
    unit = min(unit, 31.0)
    most = int(min(31 / unit, 2**30))
    lift = 31 - most.bit_length()
    multiplier = constant(int(unit * 2 ** (32 + _FRACTION_BITS - lift)), I32)
    exponent = high_product(minimum(distance, most) << lift, multiplier)
    fraction, power = exponent & (2**_FRACTION_BITS - 1), constant(_HALVING[-1], I32)
    for coefficient in reversed(_HALVING[:-1]):
        power = (power * fraction >> _FRACTION_BITS) + coefficient
    return where(distance > most, 0, power * 2**16 >> (exponent >> _FRACTION_BITS))


def _reciprocal(total: Value, bits: int) -> Value:
    """2^(bits + 30) / total, for a total above 2^bits / 2, by long division: a small core has no other."""
    rest, quotient = Var(constant(2**bits, U32)), Var(constant(0, U32))
    for _ in loop(31):
        quotient.value <<= 1
        with when(rest.value >= total.astype(U32)):
            rest.value -= total.astype(U32)
            quotient.value += 1
        rest.value <<= 1
    return quotient.value.astype(I32)


def add_softmax(shares: Tensor, z: Tensor, unit: float, voters: int) -> None:
    """Both are `[row, class]`. One step of z multiplies the odds by 2^unit."""
    spare = (z.shape[1] - 1).bit_length()  # bits that the sum needs
    powers = scratch(z.shape[1], dtype=I32)
    for r in loop(z.shape[0]):
        top, total = fold(z.shape[1], z.at(r).__getitem__, maximum, z[r, 0]), Var(constant(0, I32))
        for c in loop(z.shape[1]):
            power = powers[c] = _decayed(top - z[r, c], unit)
            total.value += power >> spare
        _add_shares(shares.at(r), powers, total.value, spare, voters)


def add_sigmoid(shares: Tensor, z: Tensor, unit: float, voters: int) -> None:
    shares, z = shares.reshape(-1, 1), z.reshape(-1)
    power = scratch(1, dtype=I32)
    for at in loop(z.size):
        lesser = _decayed(abs(z[at]), unit)
        power[0] = where(z[at] > 0, 2**30, lesser)
        _add_shares(shares.at(at), power, (lesser >> 1) + 2**29, 1, voters)


def _add_shares(shares: Tensor, powers: Tensor, total: Value, spare: int, voters: int) -> None:
    factor = _reciprocal(total, 30 - spare)
    if voters > 1:
        factor = high_product(factor, constant(2**32 // voters - 1, I32))
    for c in loop(shares.size):
        shares[c] += high_product(powers[c], factor)


def is_likely(label: Tensor, shares: Tensor) -> None:
    label.reshape(-1)[0] = (shares.reshape(-1)[0] > 2 ** (SHARE_BITS - 1)).astype(I32)
