"""NumPy's functions that move or repeat values."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from sprat.graph.node import ShapeError
from sprat.graph.operations.elementwise import Broadcast
from sprat.graph.operations.views import Concatenate, Reshape, Slice, Transpose
from sprat.graph.tracing.symbol import (
    RULES,
    MixesSamples,
    Symbol,
    Untraceable,
    for_each_row,
    operate,
    rule,
    symbol,
)

RULES |= {np.shape: lambda x: x.shape, np.ndim: lambda x: x.ndim, np.copy: symbol, np.astype: Symbol.astype}


def sample_axis(x: Symbol, axis: int, what: str) -> int:
    """NumPy's axis as the node's."""
    axis = normalize_axis_index(axis, x.ndim)
    if x.batched and axis == 0:
        raise MixesSamples(what)
    return axis - x.batched


def _lengths(shape: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if np.iterable(shape) else [shape]))


@rule(np.reshape)
def reshape(a: Symbol, shape: Any) -> Symbol:
    lengths = _lengths(shape)
    if lengths.count(-1) == 1:
        others = max(1, -math.prod(lengths))
        lengths = tuple(a.size // others if length == -1 else length for length in lengths)
    if not a.batched or lengths[:1] == a.shape[:1]:
        return a if lengths == a.shape else a.through(Reshape(lengths[a.batched :]))
    rows, rest = divmod(lengths[0] if lengths else 0, a.trace.batch)
    if rest or rows < 1:
        raise MixesSamples("This reshape", "Give each sample whole rows, as in x.reshape(len(x), -1).")
    if rows == 1:
        return reshape(a.unfolded(), lengths)
    return reshape(a.unfolded(), (a.trace.batch, rows, *lengths[1:])).folded()


@rule(np.ravel)
def _ravel(a: Symbol) -> Symbol:
    return reshape(a, -1)


@rule(np.expand_dims)
def _expand_dims(a: Symbol, axis: Any) -> Symbol:
    rank, lengths = a.ndim + len(_lengths(axis)), iter(a.shape)
    added = normalize_axis_tuple(axis, rank)
    return reshape(a, [1 if k in added else next(lengths) for k in range(rank)])


@rule(np.squeeze)
def _squeeze(a: Symbol, axis: Any = None) -> Symbol:
    single = [k for k, length in enumerate(a.shape) if length == 1]
    dropped = single if axis is None else normalize_axis_tuple(axis, a.ndim)
    if any(a.shape[k] > 1 for k in dropped):
        raise ShapeError(f"cannot squeeze axis {axis} of {a!r}, which is longer than 1.")
    return reshape(a, [n for k, n in enumerate(a.shape) if k not in dropped])


@rule(np.transpose)
def transpose(a: Symbol, axes: Any = None) -> Symbol:
    order = normalize_axis_tuple(range(a.ndim)[::-1] if axes is None else axes, a.ndim)
    if a.batched and order[:1] != (0,):
        raise MixesSamples("This transpose", "Keep it first, as in x.transpose(0, 2, 1).")
    if order == tuple(range(a.ndim)):
        return a
    return a.through(Transpose(tuple(axis - a.batched for axis in order[a.batched :])))


@rule(np.moveaxis)
def _moveaxis(a: Symbol, source: Any, destination: Any) -> Symbol:
    numbered = np.broadcast_to(0, range(2, a.ndim + 2))  # each axis's length tells its place
    return transpose(a, [length - 2 for length in np.moveaxis(numbered, source, destination).shape])


@rule(np.swapaxes, np.matrix_transpose)
def _swapaxes(a: Symbol, axis1: int = -1, axis2: int = -2) -> Symbol:
    order = list(range(a.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(a, order)


def repeated(x: Symbol, lengths: Sequence[int], rows: int) -> Symbol:
    """To `rows` rows a sample, each of `lengths`. With no rows, the result has no batch."""
    if rows and not x.batched:
        has_room_for_batch = x.ndim > len(lengths) and x.shape[0] == 1
        return for_each_row(reshape(x, x.shape[1:]) if has_room_for_batch else x, tuple(lengths), rows)
    if x.rows != rows and rows:
        raise MixesSamples("Repeating", "Use np.repeat(a, rows, axis=0).")
    is_same = (x.node.shape, x.rows) == (tuple(lengths), rows)
    return x if is_same else x.through(Broadcast(tuple(lengths), bool(rows)))


@rule(np.broadcast_to)
def _broadcast_to(array: Symbol, shape: Any) -> Symbol:
    lengths = _lengths(shape)
    rows = array.trace.rows_in(lengths)
    return repeated(array, lengths[1:] if rows else lengths, rows)


@rule(np.full_like)
def _full_like(a: Symbol, fill_value: Any, dtype: Any = None) -> Symbol:
    return repeated(symbol(fill_value).astype(dtype or float), a.node.shape, a.rows)


RULES[np.zeros_like] = lambda a, dtype=None: _full_like(a, 0.0)
RULES[np.ones_like] = lambda a, dtype=None: _full_like(a, 1.0)


def _copies(x: Symbol, count: int, axis: int, *, side_by_side: bool) -> Symbol:
    """`count` copies along an axis: of each position, or of them all."""
    axis = normalize_axis_index(axis, x.ndim)
    if count == 1:
        return x
    if axis == 0 and len(x) == 1 and (rows := x.trace.rows_in([count])):  # one row becomes a batch
        return repeated(x, x.shape[1:], rows)
    new_axis = axis + 1 if side_by_side else axis
    if x.batched and new_axis == 0:
        raise MixesSamples("Repeating", "np.repeat(x, n, axis=0) keeps each sample's copies together.")
    own, lengths = new_axis - x.batched, x.node.shape
    spread = repeated(_expand_dims(x, new_axis), [*lengths[:own], count, *lengths[own:]], x.rows)
    return reshape(spread, [n * count if k == axis else n for k, n in enumerate(x.shape)])


@rule(np.repeat)
def _repeat(a: Symbol, repeats: int, axis: int | None = None) -> Symbol:
    return _copies(_ravel(a) if axis is None else a, operator.index(repeats), axis or 0, side_by_side=True)


@rule(np.tile)
def _tile(A: Symbol, reps: Any) -> Symbol:
    counts = _lengths(reps)
    x = reshape(A, [1] * (len(counts) - A.ndim) + [*A.shape])
    for axis in range(-len(counts), 0):
        x = _copies(x, counts[axis], axis, side_by_side=False)
    return x


@rule(np.concatenate)
def concatenate(arrays: Any, axis: int = 0) -> Symbol:
    parts = [symbol(part) for part in arrays]
    if len({part.batched for part in parts}) > 1:
        raise Untraceable(
            "Only some of the arrays to be joined have a batch. Give the others one with "
            "np.broadcast_to(a, (len(x), ...))."
        )
    own = sample_axis(parts[0], axis, "Joining arrays")
    return parts[0] if len(parts) == 1 else operate(Concatenate(own), *parts)


@rule(np.stack)
def _stack(arrays: Any, axis: int = 0) -> Symbol:
    parts = list(map(symbol, arrays))
    if axis == 0 and any(part.batched for part in parts):
        raise MixesSamples("np.stack on axis 0", "Give axis=1 or axis=-1.")
    return concatenate([_expand_dims(part, axis) for part in parts], axis)


@rule(np.hstack)
def _hstack(tup: Any) -> Symbol:
    return concatenate(tup, min(1, np.ndim(tup[0]) - 1))


@rule(np.append)
def _append(arr: Any, values: Any, axis: int) -> Symbol:
    return concatenate([arr, values], axis)


@rule(np.column_stack)
def _column_stack(tup: Any) -> Symbol:
    return concatenate([part[:, None] if part.ndim == 1 else part for part in map(symbol, tup)], 1)


def sliced(x: Symbol, axis: int, key: slice) -> Symbol:
    picked = range(x.shape[axis])[key]
    if picked == range(x.shape[axis]) and not (x.batched and axis % x.ndim == 0 and key.stop is not None):
        return x
    step = picked.step if len(picked) > 1 else 1
    return x.through(Slice(sample_axis(x, axis, "A slice"), picked.start, len(picked), step))


@rule(np.flip)
def _flip(m: Symbol, axis: Any = None) -> Symbol:
    for each in range(m.ndim) if axis is None else _lengths(axis):
        m = sliced(m, each, slice(None, None, -1))
    return m


def _split(cut: Any, ary: Symbol, indices_or_sections: Any, axis: int = 0) -> list[Symbol]:
    sample_axis(ary, axis, "Splitting")
    parts = cut(np.arange(ary.shape[axis]), indices_or_sections)
    return [sliced(ary, axis, slice(part[0], part[-1] + 1) if len(part) else slice(0)) for part in parts]


RULES |= {cut: functools.partial(_split, cut) for cut in (np.split, np.array_split)}
RULES[np.tril] = lambda m, k=0: np.where(np.tri(m.shape[-2], m.shape[-1], k), m, 0)
RULES[np.triu] = lambda m, k=0: np.where(np.tri(m.shape[-2], m.shape[-1], k - 1), 0, m)
RULES[np.size] = lambda a, axis=None: a.size if axis is None else a.shape[axis]
