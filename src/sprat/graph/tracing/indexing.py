"""Picking values by their index."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from sprat.graph.node import ShapeError
from sprat.graph.operations.elementwise import Map
from sprat.graph.operations.lookup import CheckIndex, LookUp
from sprat.graph.operations.sources import Constant
from sprat.graph.tracing.arranging import concatenate, repeated, reshape, sample_axis, sliced
from sprat.graph.tracing.symbol import RULES, MixesSamples, Symbol, Untraceable, operate, rule, symbol

_COMPARISONS = [
    Map(name) for name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
]
_PADDING_MODES = "constant", "edge", "reflect", "symmetric", "wrap"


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
    if not numbers.size:
        raise ShapeError("picks no positions.")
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


def _is_number(key: Any) -> bool:
    return isinstance(key, int | np.integer)


def _is_array(key: Any) -> bool:
    return not (key is None or key is ... or isinstance(key, slice) or _is_number(key))


def _counts_rows(x: Symbol, key: Any) -> bool:
    """Whether it is `np.arange(len(x))`, perhaps with further axes of length 1."""
    if not x.batched or not _is_array(key) or isinstance(key, Symbol):
        return False
    return np.shape(key)[:1] == (len(x),) and np.array_equal(np.ravel(key), np.arange(len(x)))


def _from_each_row(x: Any, rows: Any, picks: Any) -> Any:
    """x[rows, picks], where `rows` counts them."""
    picks = symbol(picks)
    if not picks.batched or np.ndim(rows) != picks.ndim:
        raise MixesSamples("This index", "Give both indices as many axes, as in x[rows[:, None], picks].")
    picked = _take_along_axis(x, picks.reshape(len(x), -1, *[1] * (x.ndim - 2)), axis=1)
    return picked.reshape(*picks.shape, *x.shape[2:])


def _check_index(x: Symbol, keys: list[Any]) -> None:
    arrays = list(filter(_is_array, keys))
    if any(isinstance(key, Symbol) and key.node.op in _COMPARISONS for key in arrays):
        raise Untraceable("A mask cannot pick values, since their number must be known. Use np.where.")
    # Where a slice parts an array from a number, NumPy would move the array's axes before the batch's.
    places = [place for place, key in enumerate(keys) if _is_array(key) or _is_number(key)]
    is_parted = arrays and places[-1] - places[0] >= len(places)
    if len(arrays) > 1 or is_parted or (arrays and isinstance(arrays[0], Symbol) and x.batched):
        raise Untraceable(
            "This index cannot be traced. Pick along one axis at a time, or use np.take_along_axis or "
            "np.where."
        )


@rule(np.ndarray.__getitem__)
def _index(x: Any, key: Any) -> Any:
    keys = list(key) if isinstance(key, tuple) else [key]
    if len(keys) > 1 and x.ndim > 1 and _counts_rows(x, keys[0]) and not any(map(_is_array, keys[2:])):
        if _is_array(keys[1]):
            return _from_each_row(x[:, :, *keys[2:]] if keys[2:] else x, keys[0], keys[1])
        if _is_number(keys[1]) and np.ndim(keys[0]) == 1:
            keys[0] = slice(None)
    _check_index(x, keys)
    spare = x.ndim - sum(key is not None and key is not ... for key in keys)
    if spare < 0:
        raise IndexError(f"There are too many indices for {x!r}.")
    axis = 0
    for key in keys:
        if key is ...:
            axis += spare
        elif key is None:
            x, axis = np.expand_dims(x, axis), axis + 1
        elif isinstance(key, slice):
            x, axis = sliced(x, axis, key), axis + 1
        elif _is_number(key):
            place = np.arange(x.shape[axis])[key]
            x = sliced(x, axis, slice(place, place + 1)).squeeze(axis)
        else:
            picks = key if isinstance(key, Symbol) else np.arange(x.shape[axis])[key]
            x, axis = take(x, picks, axis), axis + picks.ndim
    return x


@rule(np.roll)
def _roll(a: Symbol, shift: Any, axis: Any) -> Symbol:
    for steps, each in np.broadcast(shift, axis):
        a = take(a, np.roll(np.arange(a.shape[each]), steps), each)
    return a


@rule(np.pad)
def _pad(array: Symbol, pad_width: Any, mode: str = "constant", constant_values: Any = 0.0) -> Symbol:
    if mode not in _PADDING_MODES:
        raise Untraceable(f"np.pad can be traced only in the modes {_PADDING_MODES}, not {mode!r}.")
    widths, values = (
        np.broadcast_to(each, (array.ndim, 2)).tolist() for each in (pad_width, constant_values)
    )
    for axis in filter(lambda axis: any(widths[axis]), range(array.ndim)):
        own, shape = sample_axis(array, axis, "Padding"), array.node.shape
        if mode != "constant":
            array = take(array, np.pad(np.arange(shape[own]), widths[axis], mode), axis)  # type: ignore[call-overload]
            continue
        before, after = (
            [repeated(symbol(value), [*shape[:own], width, *shape[own + 1 :]], array.rows)] if width else []
            for width, value in zip(widths[axis], values[axis], strict=True)
        )
        array = concatenate([*before, array, *after], axis)
    return array


@rule(np.diagonal)
def _diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Symbol:
    matrices: Any = np.moveaxis(a, (axis1, axis2), (-2, -1))
    *front, rows, columns = matrices.shape
    sample_axis(matrices, -2, "A diagonal")
    places = np.arange(rows * columns).reshape(rows, columns).diagonal(offset)
    return take(matrices.reshape(*front, -1), places, -1)


RULES[np.trace] = lambda a, offset=0, axis1=0, axis2=1: _diagonal(a, offset, axis1, axis2).sum(-1)
