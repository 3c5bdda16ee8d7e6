"""Elementary functions as polynomials, so that they vectorise and need no C library."""

import math
from collections.abc import Sequence

from sprat.compiler import F32, U32, Value, constant, fma, maximum, minimum, where

_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves the nearest integer, as an exponent, in the low bits
# (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2, fitted for the least greatest error of exp: about 1e-7.
_EXP_TAIL = (0.499992318, 0.166671145, 0.041890116, 0.00831252736)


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


def sigmoid(x: Value) -> Value:
    return 1.0 / (1.0 + exp(-x))


def tanh(x: Value) -> Value:
    grown = expm1(minimum(x, 10.0) * 2.0)
    return grown / (grown + 2.0)


def sign(x: Value) -> Value:
    return where(x > 0.0, 1.0, where(x < 0.0, -1.0, 0.0))
