"""A file's values, and the operators that only move them.

A file is read as if its batch held one sample. Each of its tensors is then a sample's value in the model,
whatever the file does with the axis of its batch. What is computed from shapes and weights alone is an array.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from sprat.compiler import Shape
from sprat.export.reading import arranging
from sprat.export.reading.steps import Step
from sprat.export.reading.views import BATCH, Unsupported, View
from sprat.graph.tracing.symbol import symbol
from sprat.graph.tracing.trace import within

MOST_VALUES, MOST_AXES = 1 << 24, 8  # of a tensor, and of an array that is computed
MOST_PICKS = 1 << 16  # in a list of positions


def checked(lengths: Any) -> Shape:
    """A shape, before any memory is taken for it."""
    if len(lengths) > MOST_AXES:
        raise Unsupported(f"has a tensor of more than {MOST_AXES} axes.")
    shape = tuple(map(int, lengths))
    if min(shape, default=0) < 0 or math.prod(max(n, 1) for n in shape) > MOST_VALUES:
        raise Unsupported(
            f"has a tensor of the shape {shape}, which is negative or past {MOST_VALUES:,} values."
        )
    return shape


def known(value: Any, what: str = "a setting") -> Any:
    if isinstance(value, Tensor):
        raise Unsupported(f"computes {what} from the input, but Sprat needs it fixed.")
    return np.asarray(value)


def numbers(value: Any) -> list[int]:
    """A setting that has a number or two for each axis."""
    if (array := known(value)).size > 2 * MOST_AXES:
        raise Unsupported(f"has a setting of {array.size:,} numbers.")
    return [int(number) for number in array.ravel()]


@dataclass(frozen=True, eq=False)
class Tensor:
    view: View  # whose axis 0 is the model's batch, and the others the file's
    limits: tuple[float, float] | None = None  # of the integers that hold it in a quantised file
    parts: tuple[int, Sequence[Any]] | None = None  # the axis, and the values that it joins there

    @property
    def shape(self) -> Shape:
        return self.view.shape[1:]

    @property
    def ndim(self) -> int:
        return self.view.rank - 1

    @property
    def size(self) -> int:
        return math.prod(self.view.lengths)

    def reshape(self, shape: Sequence[int]) -> Tensor:
        if math.prod(shape) != self.size:
            raise Unsupported(f"cannot make {tuple(shape)} of the shape {self.shape}.")
        return self if tuple(shape) == self.shape else self.moved(self.view, shape)

    def transpose(self, order: Sequence[int]) -> Tensor:
        axes = normalize_axis_tuple(tuple(order), self.ndim)
        if len(axes) != self.ndim:
            raise Unsupported(f"cannot put the axes of {self.shape} in the order {axes}.")
        return Tensor(self.view.permuted([0, *[axis + 1 for axis in axes]]), self.limits)

    def moved(self, view: View, shape: Sequence[int]) -> Tensor:
        """The result of a step that takes no value beyond the limits."""
        return replace(tensor(view, shape), limits=self.limits)


def tensor(view: View, shape: Sequence[int]) -> Tensor:
    return Tensor(view.reshaped((BATCH, *checked(shape))))


def kept_axes(shape: Sequence[int], needed: Sequence[int] = ()) -> list[int]:
    """Axes of length 1 are left out where they can be, so that steps need no reshape between them."""
    return [axis for axis, n in enumerate(shape) if n > 1 or axis in needed]


def on_axes(value: Any, axes: Sequence[int], like: Tensor) -> View:
    """A tensor or an array with only these axes, after that of the batch."""
    lengths = [value.shape[axis] for axis in axes] or [1]
    if isinstance(value, Tensor):
        return value.view.reshaped((BATCH, *lengths))
    return constant(value.reshape(1, *lengths), like)


def constant(array: Any, like: Tensor) -> View:
    with within(like.view.step.note.trace):
        step = Step(values := np.array(array, np.float32), (), symbol(values))
    return View.of(step, values.shape, range(values.ndim))


def lean(x: Tensor, axis: int) -> tuple[View, int]:
    """A view for work along one axis, and its number there."""
    axes = kept_axes(x.shape, [axis := normalize_axis_index(axis, x.ndim)])
    return on_axes(x, axes, x), axes.index(axis) + 1


def with_length(shape: Sequence[int], axis: int, *lengths: int) -> Shape:
    axis = normalize_axis_index(axis, len(shape))
    return checked((*shape[:axis], *lengths, *shape[axis + 1 :]))


def reshaped(x: Any, lengths: Sequence[int], batch: int = 1) -> Any:
    """One length may be -1. `batch` is the number of samples that the file's lengths are meant for."""
    lengths = list(lengths)
    if batch > 1 and isinstance(x, Tensor) and math.prod(lengths) != x.size:
        starts = {math.prod(x.shape[:axis]) for axis, n in enumerate(x.shape) if n == 1}
        axes = [k for k, n in enumerate(lengths) if n == batch and math.prod(lengths[:k]) in starts]
        axes += [k for k, n in enumerate(lengths) if n % batch == 0 and (k == 0 or -1 not in lengths)]
        if axes:
            lengths[axes[0]] //= batch
    if lengths.count(-1) == 1:
        lengths[lengths.index(-1)] = x.size // -math.prod(lengths)
    return x.reshape(lengths)


def squeezed(x: Any, axes: Sequence[int]) -> Any:
    """Without any axes, all of length 1 go."""
    gone = normalize_axis_tuple(tuple(axes), x.ndim) or [k for k, n in enumerate(x.shape) if n == 1]
    return x.reshape([n for axis, n in enumerate(x.shape) if axis not in gone])


def unsqueezed(x: Any, axes: Sequence[int]) -> Any:
    return x.reshape(np.expand_dims(np.broadcast_to(0, x.shape), tuple(axes)).shape)


def sliced(x: Any, axis: int, key: slice) -> Any:
    axis = normalize_axis_index(axis, x.ndim)
    if not isinstance(x, Tensor):
        return x[(*[slice(None)] * axis, key)]
    places = range(x.shape[axis])[key]
    shape = with_length(x.shape, axis, len(places))
    if not places:
        return np.zeros(shape, np.float32)
    if places == range(x.shape[axis]):
        return x
    if x.parts and x.parts[0] == axis and places.step == 1:  # so that what is not picked is not computed
        starts = itertools.accumulate((part.shape[axis] for part in x.parts[1]), initial=0)
        cuts = [slice(max(places.start - start, 0), max(places.stop - start, 0)) for start in starts]
        return joined([sliced(part, axis, cut) for part, cut in zip(x.parts[1], cuts, strict=False)], axis)
    return x.moved(arranging.picked(*lean(x, axis), key), shape)


def taken(x: Any, axis: int, indices: Any) -> Any:
    shape = with_length(x.shape, axis, *indices.shape)
    if not isinstance(x, Tensor):
        return np.take(x, indices, axis)
    if not 0 < indices.size <= MOST_PICKS:
        raise Unsupported(f"picks {indices.size:,} positions, and not 1 to {MOST_PICKS:,}.")
    if indices.size == 1:
        place = range(x.shape[axis])[indices.item()]
        return sliced(x, axis, slice(place, place + 1)).reshape(shape)
    return x.moved(arranging.picked(*lean(x, axis), indices.ravel()), shape)


def split(x: Any, axis: int, lengths: Sequence[int]) -> list[Any]:
    if sum(lengths) != x.shape[axis] or min(lengths) < 0:
        raise Unsupported(f"cannot cut {x.shape[axis]} positions into such parts.")
    return [sliced(x, axis, slice(*ends)) for ends in itertools.pairwise([0, *itertools.accumulate(lengths)])]


def joined(values: Sequence[Any], axis: int) -> Any:
    values = [x for x in values if x.size] or values[:1]
    axis = normalize_axis_index(axis, values[0].ndim)
    if len({with_length(x.shape, axis, 1) for x in values}) > 1:
        raise Unsupported(f"cannot join the shapes {[x.shape for x in values[:8]]} along their axis {axis}.")
    shape = with_length(values[0].shape, axis, sum(x.shape[axis] for x in values))
    if not (tensors := [x for x in values if isinstance(x, Tensor)]):
        return np.concatenate(values, axis)
    if len(values) == 1:
        return values[0]
    axes, limits = kept_axes(shape), {getattr(x, "limits", None) for x in values}
    views = [on_axes(x, axes, tensors[0]) for x in values]
    view = arranging.joined(views, axes.index(axis) + 1, (BATCH, *[shape[k] for k in axes]))
    return Tensor(tensor(view, shape).view, limits.pop() if len(limits) == 1 else None, (axis, values))


def stacked(values: Sequence[Any], axis: int) -> Any:
    return joined([unsqueezed(x, [axis]) for x in values], axis)


def tiled(x: Any, counts: Sequence[int]) -> Any:
    shape = checked([n * count for n, count in zip(x.shape, counts, strict=True)])
    if not isinstance(x, Tensor):
        return np.tile(x, counts)
    if shape == x.shape:
        return x
    axes = kept_axes(shape)
    return x.moved(arranging.tiled(on_axes(x, axes, x), (BATCH, *[shape[k] for k in axes])), shape)


def expanded(x: Any, lengths: Sequence[int]) -> Any:
    shape = np.broadcast_shapes(x.shape, checked(lengths))
    x = x.reshape((*[1] * (len(shape) - x.ndim), *x.shape))
    return tiled(x, [n // max(own, 1) for n, own in zip(shape, x.shape, strict=True)])


def padded(x: Any, widths: Sequence[Sequence[int]], mode: Any = "constant", filling: Any = 0.0) -> Any:
    """A pair for each axis, and one of NumPy's modes."""
    shape = checked([n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)])
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise Unsupported(f"pads in the mode {mode!r:.30}.")
    if np.abs(widths).max(initial=0) > MOST_PICKS:
        raise Unsupported(f"pads by more than {MOST_PICKS:,} positions.")
    filling = known(filling).item()
    if not isinstance(x, Tensor):
        return np.pad(x, widths, mode, **{"constant_values": filling} if mode == "constant" else {})
    if not np.any(widths):
        return x
    axes = kept_axes(x.shape, [axis for axis, pair in enumerate(widths) if any(pair)])
    view = arranging.padded(on_axes(x, axes, x), [(0, 0), *[widths[k] for k in axes]], mode, filling)
    return x.moved(view, shape)


def filled(shape: Any, value: Any) -> Any:
    return np.full(checked(numbers(shape)), known(value).reshape(()))


def counted(start: Any, stop: Any, step: Any) -> Any:
    first, last, stride = (known(number).item() for number in (start, stop, step))
    checked([max(math.ceil((last - first) / stride), 0)])
    return np.arange(first, last, stride, dtype=known(start).dtype)
