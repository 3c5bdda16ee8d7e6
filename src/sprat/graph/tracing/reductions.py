"""NumPy's functions along an axis."""

import functools
import math
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from sprat.graph.operations.elementwise import Map
from sprat.graph.operations.reduce import Reduce
from sprat.graph.tracing.arranging import reshape, sample_axis, sliced
from sprat.graph.tracing.symbol import RULES, MixesSamples, Symbol, Untraceable, rule, symbol

Kind = Literal["sum", "mean", "max"]


def _reduced(kind: Kind, a: Symbol, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Symbol:
    if axis is None and a.batched:
        raise MixesSamples(
            f"A {kind} without axis=", "Name the other axes, as in axis=-1. A loss needs no mean."
        )
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    waiting, x = sorted(sample_axis(a, k, f"A {kind} over axis 0") for k in axes), a
    while waiting:  # each run of neighbouring axes, from the last
        start = stop = waiting[-1] + 1
        while waiting and waiting[-1] == start - 1:
            start = waiting.pop()
        x = _over_neighbours(kind, x, start, stop)
    return x if keepdims else reshape(x, [n for k, n in enumerate(a.shape) if k not in axes])


def _over_neighbours(kind: Kind, x: Symbol, start: int, stop: int) -> Symbol:
    lengths = x.node.shape
    if math.prod(lengths[start:stop]) == 1:
        return x
    if math.prod(lengths[stop:]) > 1:
        return x.through(Reduce(kind, start, stop))
    front = x.shape[: x.batched + start]  # the rest becomes one row, which a fused formula can reduce
    reduced = reshape(x, (*front, -1)).through(Reduce(kind, start, start + 1))
    return reshape(reduced, (*front, *[1] * (len(lengths) - start)))


RULES |= {np.sum: functools.partial(_reduced, "sum"), np.mean: functools.partial(_reduced, "mean")}
RULES[np.max] = RULES[np.amax] = functools.partial(_reduced, "max")
RULES[np.min] = RULES[np.amin] = lambda a, axis=None, *, keepdims=False: -np.max(-a, axis, keepdims=keepdims)
RULES[np.any] = lambda a, axis=None, *, keepdims=False: (a != 0).max(axis, keepdims=keepdims)
RULES[np.all] = lambda a, axis=None, *, keepdims=False: (a != 0).min(axis, keepdims=keepdims)
RULES[np.ptp] = lambda a, axis=None, *, keepdims=False: (
    a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)
)


@rule(np.logaddexp.reduce)
def _log_sum_exp(a: Symbol, axis: Any = 0, *, keepdims: bool = False) -> Any:
    top = a.max(axis, keepdims=True).through(Map("stop_gradient"))
    total = top + np.log(np.exp(a - top).sum(axis, keepdims=True))
    return total if keepdims else total.squeeze(axis)


@rule(np.average)
def _average(a: Any, axis: int, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    weights = symbol(weights)
    if weights.ndim < np.ndim(a):
        shares = _along(axis, weights / weights.sum(), np.ndim(a))
    else:
        shares = weights / weights.sum(axis, keepdims=True)
    return (a * shares).sum(axis, keepdims=keepdims)


@rule(np.var)
def _var(a: Symbol, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    mean = a.mean(axis, keepdims=True)
    variance = np.square(a - mean).mean(axis, keepdims=keepdims)
    count = a.size // mean.size
    return variance * (count / (count - ddof)) if ddof else variance


def _root(squares: Any) -> Any:
    """With a slope of 0 at 0."""
    return np.where(squares == 0, 0, np.sqrt(np.where(squares == 0, 1, squares)))


@rule(np.std)
def _std(a: Symbol, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return _root(_var(a, axis, ddof=ddof, keepdims=keepdims))


@rule(np.linalg.norm)
def _norm(x: Symbol, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    is_vector = x.ndim == 1 or isinstance(axis, int)
    if is_vector and ord in (1, math.inf):
        return (np.sum if ord == 1 else np.max)(abs(x), axis, keepdims=keepdims)
    if ord not in (None, 2 if is_vector else "fro"):
        raise Untraceable(f"np.linalg.norm cannot be traced with ord={ord!r}. Write it as a sum.")
    return _root((x * x).sum(axis, keepdims=keepdims))


@rule(np.argmax)
def _argmax(a: Symbol, axis: int | None = None, *, keepdims: bool = False) -> Any:
    is_greatest = a == a.max(axis, keepdims=True)
    count = a.size if axis is None else a.shape[axis]
    places = np.arange(count).reshape(a.shape) if axis is None else _along(axis, np.arange(count), a.ndim)
    return np.where(is_greatest, places, count).min(axis, keepdims=keepdims)


def _along(axis: int, vector: Any, rank: int) -> Any:
    """A vector, shaped to broadcast along that axis."""
    return vector.reshape(-1, *[1] * (rank - 1 - axis % rank))


RULES[np.argmin] = lambda a, axis=None, *, keepdims=False: _argmax(-a, axis, keepdims=keepdims)


@rule(np.prod)
def _prod(a: Symbol, axis: int | None = None, *, keepdims: bool = False) -> Any:
    if axis is None:
        return _prod(a.ravel(), 0, keepdims=keepdims)
    sample_axis(a, axis, "A product over axis 0")
    product: Any = functools.reduce(np.multiply, np.split(a, a.shape[axis], axis))
    return product if keepdims else product.squeeze(axis)


def _running(combine: Any, neutral: float, a: Any, axis: int) -> Any:
    """Each pass doubles the number of values that a position has taken in."""
    sample_axis(a, axis, "Accumulating over axis 0")
    for shift in [1 << power for power in range((a.shape[axis] - 1).bit_length())]:
        margins = [(shift if k == axis % a.ndim else 0, 0) for k in range(a.ndim)]
        a = combine(a, np.pad(sliced(a, axis, slice(-shift)), margins, constant_values=neutral))
    return a


RULES[np.cumsum] = functools.partial(_running, np.add, 0.0)
RULES[np.cumprod] = functools.partial(_running, np.multiply, 1.0)


@rule(np.diff)
def _diff(a: Symbol, n: int = 1, axis: int = -1) -> Symbol:
    for _ in range(n):
        a = sliced(a, axis, slice(1, None)) - sliced(a, axis, slice(-1))
    return a
