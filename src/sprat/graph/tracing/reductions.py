"""NumPy's functions along an axis."""

import functools
import math
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from sprat.graph.operations.reduce import Reduce
from sprat.graph.tracing.arranging import reshape, sample_axis, sliced
from sprat.graph.tracing.symbol import RULES, MixesSamples, Symbol, Untraceable, rule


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
RULES[np.any] = lambda a, axis=None, *, keepdims=False: (a != 0).max(axis, keepdims=keepdims)
RULES[np.all] = lambda a, axis=None, *, keepdims=False: (a != 0).min(axis, keepdims=keepdims)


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
    places = np.arange(a.size).reshape(a.shape) if axis is None else _places(a, axis)
    return np.where(is_greatest, places, a.size if axis is None else a.shape[axis]).min(
        axis, keepdims=keepdims
    )


def _places(a: Symbol, axis: int) -> Any:
    return np.arange(a.shape[axis]).reshape(-1, *[1] * (a.ndim - 1 - axis % a.ndim))


RULES[np.argmin] = lambda a, axis=None, *, keepdims=False: _argmax(-a, axis, keepdims=keepdims)


@rule(np.prod)
def _prod(a: Symbol, axis: int | None = None, *, keepdims: bool = False) -> Any:
    if axis is None:
        return _prod(a.ravel(), 0, keepdims=keepdims)
    product: Any = functools.reduce(np.multiply, np.split(a, a.shape[axis], axis))
    return product if keepdims else product.squeeze(axis)


@rule(np.diff)
def _diff(a: Symbol, n: int = 1, axis: int = -1) -> Symbol:
    for _ in range(n):
        a = sliced(a, axis, slice(1, None)) - sliced(a, axis, slice(-1))
    return a
