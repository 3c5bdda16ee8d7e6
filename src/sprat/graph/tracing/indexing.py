"""Picking values by their index."""

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from sprat.graph.node import ShapeError
from sprat.graph.operations.elementwise import Map
from sprat.graph.operations.lookup import CheckIndex, LookUp
from sprat.graph.operations.sources import Constant
from sprat.graph.tracing.arranging import concatenate, reshape, sample_axis, sliced
from sprat.graph.tracing.symbol import Symbol, Untraceable, operate, rule, symbol

_COMPARISONS = [
    Map(name) for name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
]


def checked_indices(indices: Any, count: int, *, from_end: bool = False) -> Symbol:
    """Constants are checked at once, and others as the program runs. `from_end` allows NumPy's -1."""
    x = symbol(indices)
    if isinstance(x.node.op, Constant):
        numbers = x.node.op.array + count * (from_end & (x.node.op.array < 0))
        if (bad := (numbers < 0) | (numbers >= count) | (numbers != np.floor(numbers))).any():
            raise IndexError(
                f"The index {x.node.op.array[bad][0]:g} is not a whole number from 0 to {count - 1}."
            )
        return symbol(numbers)
    wrapped: Any = np.where((x < 0) & (x >= -count), x + count, x) if from_end else x
    return operate(CheckIndex(count), wrapped)


@rule(np.take)
def take(a: Any, indices: Any, axis: int | None = None) -> Symbol:
    x = symbol(a).ravel() if axis is None else symbol(a)
    axis = normalize_axis_index(axis or 0, x.ndim)
    if not x.batched and axis == 0:
        return operate(LookUp(), checked_indices(indices, len(x), from_end=True), x)
    if isinstance(indices, Symbol):
        raise Untraceable("Traced indices can pick rows of a table. For other axes, use np.take_along_axis.")
    sample_axis(x, axis, "Picking")
    numbers = np.arange(x.shape[axis])[indices]
    runs = np.split(numbers.ravel(), np.flatnonzero(np.diff(numbers.ravel()) != 1) + 1)
    picked = concatenate([sliced(x, axis, slice(run[0], run[-1] + 1)) for run in runs], axis)
    return reshape(picked, (*x.shape[:axis], *numbers.shape, *x.shape[axis + 1 :]))


@rule(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    x: Any = symbol(arr)
    picks: Any = symbol(indices)
    if picks.ndim != x.ndim:
        raise ShapeError(
            f"needs indices with as many axes as {x!r}, but has {picks!r}. Add one, as in y[:, None]."
        )
    sample_axis(x, axis, "np.take_along_axis")
    picks = checked_indices(picks, x.shape[axis], from_end=True)
    x, picks = np.moveaxis(x, axis, -1), np.moveaxis(picks, axis, -1)
    is_single = picks.shape[-1] == 1  # which keeps it in one formula with its neighbours
    wanted = (picks if is_single else picks[..., None]) == np.arange(x.shape[-1])
    picked: Any = np.where(wanted, x if is_single else x[..., None, :], 0)
    return np.moveaxis(picked.sum(-1, keepdims=is_single), -1, axis)


@rule(np.ndarray.__getitem__)
def _index(x: Any, key: Any) -> Any:
    keys = list(key) if isinstance(key, tuple) else [key]
    arrays = [k for k in keys if not (k is None or k is ... or isinstance(k, slice | int | np.integer))]
    if len(arrays) == len(keys) == x.ndim == 2 and x.batched and np.array_equal(keys[0], np.arange(len(x))):
        return _take_along_axis(x, symbol(keys[1])[:, None])[:, 0]
    if any(isinstance(k, Symbol) and k.node.op in _COMPARISONS for k in arrays):
        raise Untraceable("A mask cannot pick values, since their number must be known. Use np.where.")
    has_numbers = any(isinstance(k, int | np.integer) for k in keys)
    if len(arrays) + has_numbers > 1 or (arrays and isinstance(arrays[0], Symbol) and x.batched):
        raise Untraceable(
            "This index cannot be traced. Pick along one axis at a time, or use np.take_along_axis or "
            "np.where."
        )
    spare = x.ndim - sum(k is not None and k is not ... for k in keys)
    if spare < 0:
        raise IndexError(f"There are too many indices for {x!r}.")
    keys = list(itertools.chain.from_iterable([slice(None)] * spare if k is ... else [k] for k in keys))
    axis = 0
    for k in keys:
        rank = x.ndim
        if k is None:
            x = np.expand_dims(x, axis)
        elif isinstance(k, slice):
            x = sliced(x, axis, k)
        elif isinstance(k, int | np.integer):
            place = np.arange(x.shape[axis])[k]
            x = sliced(x, axis, slice(place, place + 1)).squeeze(axis)
        else:
            x = take(x, k if isinstance(k, Symbol) else np.arange(x.shape[axis])[k], axis)
        axis += 1 if k is None else 1 + x.ndim - rank
    return x


@rule(np.roll)
def _roll(a: Symbol, shift: int, axis: int) -> Symbol:
    return take(a, np.roll(np.arange(a.shape[axis]), shift), axis)
