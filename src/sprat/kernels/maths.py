"""Elementary functions as polynomials, so that they vectorise and need no C library."""

import math
from collections.abc import Sequence

from sprat.compiler import F32, U32, Value, constant, fma, maximum, minimum, where

_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves the nearest integer, as an exponent, in the low bits
# (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2, fitted for the least greatest error of exp: about 1e-7.
_EXP_TAIL = (0.499992318, 0.166671145, 0.041890116, 0.00831252736)
# The first two have so few bits that their products with a count of half turns are exact.
_PI_PARTS = (3.140625, 0.0009675025939941406, 1.5099579909783765e-07)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    result = constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = fma(result, x, coefficient)
    return result


def _split_exp(x: Value) -> tuple[Value, Value]:
    """(scale, rest) with exp(x) = scale * (1 + rest), where scale is a power of two."""
    x = minimum(maximum(x, -87.0), 88.0)
    shifted = fma(x, 1 / math.log(2), _ROUNDER)
    power = shifted - _ROUNDER
    r = fma(power, -math.log(2), x)
    rest = fma(r * r, polynomial(r, _EXP_TAIL), r)
    return (shifted.view(U32) << 23).view(F32), rest


def exp(x: Value) -> Value:
    """Saturates outside [-87, 88], so it is never zero or infinite."""
    scale, rest = _split_exp(x)
    return fma(scale, rest, scale)


def expm1(x: Value) -> Value:
    """exp(x) - 1, accurate near zero too."""
    scale, rest = _split_exp(x)
    return fma(scale, rest, scale - 1.0)


def log(x: Value) -> Value:
    """For finite positive numbers. Infinity and NaN give NaN."""
    bits = x.view(U32) + (0x3F800000 - 0x3F3504F3)  # moves the mantissa's range to [0.707, 1.414)
    power = ((bits >> 23) | 0x4B000000).view(F32) - (2.0**23 + 127)
    mantissa = ((bits & 0x007FFFFF) + 0x3F3504F3).view(F32)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    series = s * polynomial(s * s, [2 / k for k in (1, 3, 5, 7, 9)])
    return fma(power, math.log(2), series) + x * 0.0


def log1p(x: Value) -> Value:
    """log(1 + x) for x above -1, accurate near zero too: it makes up for what rounding 1 + x has lost."""
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1.0)) / rounded


def near_sin(x: Value) -> Value:
    """For |x| up to pi / 2."""
    return x * polynomial(x * x, [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)])


def sin(x: Value, quarter_turns: int = 0) -> Value:
    """sin(x + quarter_turns * pi / 2), with an error near 1e-7 for |x| up to 10,000."""
    shifted = fma(x, 1 / math.pi, quarter_turns / 2) + 1.5 * 2**23
    half_turns = shifted - 1.5 * 2**23 - quarter_turns / 2
    for part in _PI_PARTS:
        x = fma(half_turns, -part, x)
    near = near_sin(minimum(maximum(x, -math.pi / 2 - 0.01), math.pi / 2 + 0.01))
    return (near.view(U32) ^ (shifted.view(U32) << 31)).view(F32)


def sigmoid(x: Value) -> Value:
    return 1.0 / (1.0 + exp(-x))


def tanh(x: Value) -> Value:
    grown = expm1(minimum(x, 10.0) * 2.0)
    return grown / (grown + 2.0)


def sign(x: Value) -> Value:
    return where(x > 0.0, 1.0, where(x < 0.0, -1.0, 0.0))
