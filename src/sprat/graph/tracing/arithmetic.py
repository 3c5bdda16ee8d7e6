"""NumPy's elementwise functions and reductions."""

import functools
import math
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from sprat.graph.formulas.functions import FUNCTIONS
from sprat.graph.operations.elementwise import Activate, Map
from sprat.graph.operations.reduce import Reduce
from sprat.graph.tracing.arranging import reshape, sample_axis, sliced
from sprat.graph.tracing.symbol import RULES, MixesSamples, Symbol, Untraceable, operate, rule, symbol
from sprat.kernels.activation import HyperbolicTangent, Rectifier, Softplus


def mapped(function: str, *args: Any) -> Symbol:
    values = [symbol(arg) for arg in args]
    rank = max(value.ndim for value in values)
    if any(value.batched for value in values):
        if any(x.ndim < rank if x.batched else x.ndim == rank and x.shape[0] > 1 for x in values):
            shapes = " and ".join(repr(x.node).removeprefix(type(x.node.op).__name__) for x in values)
            raise MixesSamples(f"Broadcasting {shapes}", "Add an axis, as in y[:, None].")
        values = [x if x.batched or x.ndim < rank else reshape(x, x.shape[1:]) for x in values]
    return operate(Map(function), *values)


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
    np.logaddexp: lambda a, b: (
        b + operate(Activate(Softplus()), a - b) if _number(b) is not None else _logaddexp(a, b)
    ),
    np.floor: lambda x: np.trunc(x) - (np.trunc(x) > x),
    np.ceil: lambda x: np.trunc(x) + (np.trunc(x) < x),
    np.logical_not: lambda x: x == 0,
    np.logical_and: lambda a, b: _truth(a) * _truth(b),
    np.logical_or: lambda a, b: mapped("maximum", _truth(a), _truth(b)),
}
RULES |= {np.bitwise_and: RULES[np.logical_and], np.bitwise_or: RULES[np.logical_or]}


def _logaddexp(a: Any, b: Any) -> Any:
    top = mapped("stop_gradient", np.maximum(a, b))
    return top + np.log1p(np.exp(np.minimum(a, b) - top) + np.expm1(np.maximum(a, b) - top))


@rule(np.where)
def _where(condition: Any, *choices: Any) -> Symbol:
    if len(choices) != 2:
        raise Untraceable("np.where needs its two choices, since the shape of a result must be known.")
    return mapped("where", condition, *choices)


@rule(np.maximum)
def _maximum(a: Any, b: Any) -> Symbol:
    a, b = (b, a) if _number(a) is not None else (a, b)
    return operate(Activate(Rectifier()), a) if _number(b) == 0 else mapped("maximum", a, b)


@rule(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Symbol:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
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


def _reduced(
    kind: Literal["sum", "mean", "max"],
    a: Symbol,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
) -> Symbol:
    if axis is None and a.batched:
        raise MixesSamples(
            f"A {kind} without axis=", "Name the other axes, as in axis=-1. A loss needs no mean."
        )
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    waiting, x = sorted(sample_axis(a, k, f"A {kind} over axis 0") for k in axes), a
    while waiting:
        start = stop = waiting[-1] + 1
        while waiting and waiting[-1] == start - 1:
            start = waiting.pop()
        before = x.node.shape
        if math.prod(before[start:stop]) == 1:
            continue
        if math.prod(before[stop:]) > 1:
            x = x.through(Reduce(kind, start, stop))
            continue
        front = x.shape[: x.batched + start]  # the rest is one row
        x = reshape(x, (*front, -1)).through(Reduce(kind, start, start + 1))
        x = reshape(x, (*front, *[1] * (len(before) - start)))
    return x if keepdims else reshape(x, [n for k, n in enumerate(a.shape) if k not in axes])


RULES |= {np.sum: functools.partial(_reduced, "sum"), np.mean: functools.partial(_reduced, "mean")}
RULES[np.max] = RULES[np.amax] = functools.partial(_reduced, "max")
RULES[np.min] = RULES[np.amin] = lambda a, axis=None, *, keepdims=False: -np.max(-a, axis, keepdims=keepdims)
RULES[np.any] = lambda a, axis=None, *, keepdims=False: _truth(a).max(axis, keepdims=keepdims)
RULES[np.all] = lambda a, axis=None, *, keepdims=False: _truth(a).min(axis, keepdims=keepdims)


@rule(np.var)
def _var(a: Symbol, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    mean = a.mean(axis, keepdims=True)
    variance = np.square(a - mean).mean(axis, keepdims=keepdims)
    count = a.size // mean.size
    return variance * (count / (count - ddof)) if ddof else variance


@rule(np.std)
def _std(a: Symbol, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return np.sqrt(_var(a, axis, ddof=ddof, keepdims=keepdims))


@rule(np.linalg.norm)
def _norm(x: Symbol, *, axis: Any = None, keepdims: bool = False) -> Any:
    squares = (x * x).sum(axis, keepdims=keepdims)
    return np.where(squares == 0, 0, np.sqrt(np.where(squares == 0, 1, squares)))  # whose slope at 0 is 0


@rule(np.diff)
def _diff(a: Symbol, n: int = 1, axis: int = -1) -> Symbol:
    for _ in range(n):
        a = sliced(a, axis, slice(1, None)) - sliced(a, axis, slice(-1))
    return a
