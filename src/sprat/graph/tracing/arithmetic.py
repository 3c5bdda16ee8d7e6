"""NumPy's elementwise functions."""

import functools
import math
from typing import Any

import numpy as np

from sprat.graph.formulas.functions import FUNCTIONS
from sprat.graph.operations.elementwise import Activate, Map
from sprat.graph.operations.sources import Constant
from sprat.graph.tracing.arranging import reshape
from sprat.graph.tracing.symbol import RULES, MixesSamples, Symbol, Untraceable, operate, rule, symbol
from sprat.kernels.activation import HyperbolicTangent, Logistic, Rectifier, Softplus


def mapped(function: str, *args: Any) -> Symbol:
    values = [symbol(arg) for arg in args]
    rank = max(value.ndim for value in values)
    if any(value.batched for value in values):
        _check_batches(values, rank)
        values = [x if x.batched or x.ndim < rank else reshape(x, x.shape[1:]) for x in values]
    return operate(Map(function), *values)


def _check_batches(values: list[Symbol], rank: int) -> None:
    """Broadcasting must put the batches on one axis, and nothing else there."""
    if all(x.ndim == rank if x.batched else x.ndim < rank or x.shape[0] == 1 for x in values):
        return
    if any(not x.batched and x.trace.rows_in(x.shape) for x in values):
        raise Untraceable("This array has a row a sample. Make it an input, or use sprat.ops.noise_like.")
    shapes = " and ".join(str(("batch", *x.node.shape) if x.batched else x.shape) for x in values)
    raise MixesSamples(f"Broadcasting {shapes}", "Add an axis, as in y[:, None].")


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float | np.number) else None


def _truth(x: Any) -> Symbol:
    return mapped("not_equal", x, 0)


RULES |= {getattr(np, name): functools.partial(mapped, name) for name in FUNCTIONS if hasattr(np, name)}
RULES |= {
    np.fabs: abs,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.tanh: lambda x: x.through(Activate(HyperbolicTangent())),
    np.log2: lambda x: np.log(x) * (1 / math.log(2)),
    np.log10: lambda x: np.log(x) * (1 / math.log(10)),
    np.exp2: lambda x: np.exp(x * math.log(2)),
    np.sinh: lambda x: (np.expm1(x) - np.expm1(-x)) / 2,
    np.cosh: lambda x: (np.exp(x) + np.exp(-x)) / 2,
    np.tan: lambda x: np.sin(x) / np.cos(x),
    np.arctanh: lambda x: (np.log1p(x) - np.log1p(-x)) / 2,
    np.hypot: lambda a, b: np.sqrt(a * a + b * b),
    np.heaviside: lambda x, at_zero: np.where(x == 0, at_zero, x > 0),
    np.floor_divide: lambda a, b: np.floor(a / b),
    np.remainder: lambda a, b: a - np.floor(a / b) * b,
    np.floor: lambda x: np.trunc(x) - (np.trunc(x) > x),
    np.ceil: lambda x: np.trunc(x) + (np.trunc(x) < x),
    np.logical_not: lambda x: x == 0,
    np.logical_and: lambda a, b: _truth(a) * _truth(b),
    np.logical_or: lambda a, b: mapped("maximum", _truth(a), _truth(b)),
    np.logical_xor: lambda a, b: _truth(a) != _truth(b),
}


def _on_truths(function: Any, a: Any, b: Any) -> Any:
    if any(_number(x) is not None and not isinstance(x, bool) for x in (a, b)):
        raise Untraceable("&, | and ^ are traced on comparisons only. For a number's bits, use // and %.")
    return function(a, b)


RULES |= {
    getattr(np, f"bitwise_{name}"): functools.partial(_on_truths, getattr(np, f"logical_{name}"))
    for name in ("and", "or", "xor")
}


def _exponent(x: Any) -> Symbol | None:
    """z, if x is exp(z)."""
    is_exp = isinstance(x, Symbol) and x.node.op == Map("exp")
    return Symbol(x.node.inputs[0], x.trace) if is_exp else None


def _less_one(x: Any) -> Symbol | None:
    """y, if x is 1 + y."""
    if isinstance(x, Symbol) and x.node.op == Map("add"):
        for one, other in x.node.inputs, x.node.inputs[::-1]:
            if isinstance(one.op, Constant) and not one.shape and one.op.array == 1:
                return Symbol(other, x.trace)
    return None


@rule(np.divide)
def _divide(a: Any, b: Any) -> Any:
    """NumPy's usual sigmoid would overflow in float32, and give a gradient of NaN."""
    z = _exponent(_less_one(b))
    return mapped("divide", a, b) if z is None else a * operate(Activate(Logistic()), -z)


@rule(np.log1p)
def _log1p(x: Any) -> Symbol:
    """And so would its usual softplus."""
    return mapped("log1p", x) if (z := _exponent(x)) is None else operate(Activate(Softplus()), z)


@rule(np.log)
def _log(x: Any) -> Symbol:
    return mapped("log", x) if _exponent(y := _less_one(x)) is None else _log1p(y)


@rule(np.logaddexp)
def _logaddexp(a: Any, b: Any) -> Any:
    if 0 in (_number(a), _number(b)):
        return operate(Activate(Softplus()), a if _number(b) == 0 else b)
    top = mapped("stop_gradient", np.maximum(a, b))
    return top + np.log1p(np.exp(np.minimum(a, b) - top) + np.expm1(np.maximum(a, b) - top))


@rule(np.arcsinh)
def _arcsinh(x: Any) -> Any:
    sign = np.where(x < 0, -1, 1)  # np.sign would give a slope of 0 at 0
    size = sign * x
    return sign * np.log1p(size + size * (size / (1 + np.hypot(size, 1))))


@rule(np.rint, np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    """Halves go to the even neighbour."""
    if decimals:
        return _round(a * 10.0**decimals) / 10.0**decimals
    below = np.floor(a)
    return below + np.where(a - below == 0.5, below % 2, a - below > 0.5)


@rule(np.where)
def _where(condition: Any, *choices: Any) -> Symbol:
    if len(choices) != 2:
        raise Untraceable("np.where needs its two choices, since the shape of a result must be known.")
    return mapped("where", condition, *choices)


@rule(np.maximum)
def _maximum(a: Any, b: Any) -> Symbol:
    """In a model, that with 0 is a ReLU. In a loss, both sides of a tie keep their share of the slope."""
    a, b = (b, a) if _number(a) is not None else (a, b)
    return operate(Activate(Rectifier()), a) if _number(b) == 0 and a.trace.uses else mapped("maximum", a, b)


@rule(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Symbol:
    low = min if a_min is None else a_min
    high = max if a_max is None else a_max
    return mapped("clip", a, -math.inf if low is None else low, math.inf if high is None else high)


@rule(np.power, np.float_power)
def _power(base: Any, exponent: Any) -> Any:
    number = _number(exponent)
    if number is not None and number < 0:
        return 1 / _power(base, -number)
    if number == 0.5:
        return np.sqrt(base)
    if number is None or not number.is_integer():
        return mapped("power", base, exponent)
    if number <= 1:
        return base if number else np.ones_like(base)
    root = _power(base, number // 2)
    return root * root * base if number % 2 else root * root
