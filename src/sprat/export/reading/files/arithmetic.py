"""The operators of a file that compute, and have no weights."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from sprat import nn, ops
from sprat.arrays import Array
from sprat.export.reading import arithmetic
from sprat.export.reading.files.tensors import (
    Tensor,
    checked,
    constant,
    kept_axes,
    known,
    lean,
    on_axes,
    tensor,
)
from sprat.export.reading.views import BATCH, Unsupported, shaped


@dataclass(frozen=True, eq=False)
class ByChannel:
    """A function of x and a number, or one for each channel. Tidying makes layers of most such steps."""

    function: Callable[[Any, Any], Any]
    numbers: Array
    is_swapped: bool  # whether x is the second argument

    def __call__(self, x: Any) -> Any:
        numbers = self.numbers if self.numbers.size > 1 else self.numbers.item()
        return self.function(numbers, x) if self.is_swapped else self.function(x, numbers)


def mapped(function: Callable[..., Any], *values: Any) -> Any:
    """A function of single values, with NumPy's broadcasting."""
    values = tuple(x if isinstance(x, Tensor) else np.asarray(x) for x in values)
    shape = checked(np.broadcast_shapes(*[x.shape for x in values]))
    if not (tensors := [x for x in values if isinstance(x, Tensor)]):
        return np.asarray(function(*values))
    values = tuple(x.reshape((*[1] * (len(shape) - x.ndim), *x.shape)) for x in values)
    if len(values) == 2 and len(tensors) == 1 and tensors[0].size == np.prod(shape):
        is_swapped = isinstance(values[1], Tensor)
        x, array = reversed(values) if is_swapped else values
        if y := _by_channel(function, x, array, is_swapped):
            return y
    scalars = {k: x.item() for k, x in enumerate(values) if x.size == 1 and not isinstance(x, Tensor)}

    def with_scalars(*others: Any) -> Any:
        given = iter(others)
        return function(*[scalars[k] if k in scalars else next(given) for k in range(len(values))])

    axes = kept_axes(shape)
    views = [on_axes(x, axes, tensors[0]) for k, x in enumerate(values) if k not in scalars]
    own = BATCH, *([shape[axis] for axis in axes] or [1])
    return tensor(arithmetic.combined(with_scalars if scalars else function, views, own), shape)


def _by_channel(function: Callable[..., Any], x: Tensor, array: Array, is_swapped: bool) -> Tensor | None:
    """None unless the array differs only along the axis that the model has last."""
    view, numbers = x.view, array.astype(np.float32).ravel()
    if axes := kept_axes(array.shape):
        group, rank = view.groups[axes[0] + 1], len(view.lengths)
        if len(axes) > 1 or min(group) != rank - len(group):
            return None
        index = view.features(axes[0] + 1)[1]
        numbers = numbers if index is None else numbers[index]
        if view.step.note.shape[-1] != len(numbers):
            view = replace(view, step=shaped(view.step, (*view.lengths[: -len(group)], len(numbers))))
    return Tensor(view.mapped(ByChannel(function, numbers, is_swapped)))


def divided(a: Any, b: Any) -> Any:
    """Whole numbers give one, which is rounded toward zero."""
    kinds = [x.dtype for x in (a, b) if not isinstance(x, Tensor) and x.dtype.kind in "iu"]
    return cast(mapped(np.divide, a, b), kinds[0]) if kinds else mapped(np.divide, a, b)


def cast(x: Any, dtype: Any) -> Any:
    """A tensor's values stay float32."""
    if not isinstance(x, Tensor):
        return x.astype(dtype)
    kind = np.dtype(dtype).kind
    return mapped(np.not_equal, x, 0) if kind == "b" else mapped(np.trunc, x) if kind in "iu" else x


@functools.lru_cache(16)
def _ready(kind: Any, *settings: float) -> Any:
    """One layer serves all arrays, so that it is compiled once."""
    return kind(*settings)


def activated(x: Any, kind: Any, *settings: float) -> Any:
    """Through a layer that works on single values."""
    if isinstance(x, Tensor):
        return Tensor(x.view.mapped(kind(*settings)))
    return _ready(kind, *settings)(x.reshape(1, -1)).reshape(x.shape)


def clipped(x: Any, low: Any = None, high: Any = None) -> Any:
    far = float(np.finfo(np.float32).max)
    low, high = (end if value is None else known(value).item() for value, end in ((low, -far), (high, far)))
    if not isinstance(x, Tensor):
        return np.clip(x, low, high).astype(x.dtype)
    if low == 0 and (high == 6 or high >= far):
        return activated(x, nn.ReLU6 if high == 6 else nn.ReLU)
    if -far < low < high < far:
        return activated(x, nn.Clip, low, high)
    return mapped(np.clip, x, low, high)


def reduced(x: Any, function: Any, axes: Sequence[int], keeps: Any) -> Any:
    axes = normalize_axis_tuple(tuple(axes), x.ndim, allow_duplicate=True)
    if not isinstance(x, Tensor):
        return np.asarray(function(x, axis=tuple(set(axes)), keepdims=bool(keeps)))
    shape = [1 if axis in axes else n for axis, n in enumerate(x.shape) if keeps or axis not in axes]
    kept = kept_axes(x.shape)
    if not (own := [kept.index(axis) + 1 for axis in set(axes) if axis in kept]):
        return x.reshape(shape)
    view = arithmetic.reduced(on_axes(x, kept, x), function, own, (BATCH, *shape))
    return x.moved(view, shape) if function in (np.max, np.min) else tensor(view, shape)


def softmax(x: Any, axis: int, *, is_log: bool = False) -> Any:
    if not isinstance(x, Tensor):
        return (ops.log_softmax if is_log else ops.softmax)(x, axis)
    return tensor(arithmetic.over(*lean(x, axis), ops.log_softmax if is_log else nn.Softmax()), x.shape)


def einsum(equation: str, *values: Any) -> Any:
    if len(values) > 2:
        raise Unsupported("multiplies more than two tensors at once.")
    letters, result = arithmetic.spelled(equation, [x.ndim for x in values])
    lengths: dict[str, int] = {}
    for own, x in zip(letters, values, strict=True):
        lengths |= {k: max(n, lengths.get(k, 1)) for k, n in zip(own, x.shape, strict=True)}
    shape = checked([lengths[letter] for letter in result])
    if not (tensors := [x for x in values if isinstance(x, Tensor)]):
        checked(list(lengths.values()))  # the work
        return np.einsum(f"{','.join(letters)}->{result}", *values)
    batch = next(letter for letter in "ZYXWVUTSRQPONMLKJ" if letter not in lengths)
    letters = [batch * isinstance(x, Tensor) + own for own, x in zip(letters, values, strict=True)]
    views = [x.view if isinstance(x, Tensor) else constant(x, tensors[0]) for x in values]
    return tensor(arithmetic.contracted(letters, batch + result, views, (BATCH, *shape)), shape)


def standardised(x: Any, axes: Sequence[int], eps: float) -> Any:
    centred = mapped(np.subtract, x, reduced(x, np.mean, axes, True))
    variance = reduced(mapped(np.square, centred), np.mean, axes, True)
    return mapped(lambda x, variance: x / np.sqrt(variance + eps), centred, variance)


def prelu(x: Any, slope: Any) -> Any:
    if slope.size == 1:
        return activated(x, nn.LeakyReLU, known(slope).item())
    return mapped(lambda x, slope: np.maximum(x, 0) + np.minimum(x, 0) * slope, x, slope)  # has an int8 form
