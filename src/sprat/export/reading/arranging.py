"""Picking, joining, repeating and padding the values of views."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sprat import nn
from sprat.export.reading.states import is_final, last_state
from sprat.export.reading.views import View, aligned, then


def picked(view: View, axis: int, key: Any) -> View:
    """A slice or a list of positions along one axis."""
    axis, shape = axis % view.rank, list(view.shape)
    places = np.arange(shape[axis])[key]
    if np.array_equal(places, np.arange(shape[axis])):
        return view
    shape[axis], order = len(places), view.order
    is_time = view.batch is not None and view.step.note.ndim == 3 and view.groups[axis] == (0,)
    if is_time and view.shape[axis] == view.step.note.shape[1] and len(order) == 3 and order[1] == axis:
        if len(places) == 1 and places[0] == 0:
            return view.after(then(nn.FirstToken(), view.step), shape, order)
        if len(places) == 1 and is_final(view.step, places[0]):
            return view.after(then(last_state, view.step), shape, order)
    return view.along([axis], shape, lambda x, own: x[(*[slice(None)] * own, key)])


def joined(views: Sequence[View], axis: int, shape: Sequence[int]) -> View:
    lead, steps = aligned(views)
    own = lead.order.index(axis % lead.rank)

    def concatenate(*parts: Any) -> Any:
        batch = [len(part) for part in parts if part.batched][:1]
        whole = [np.broadcast_to(part, (*batch, *part.shape[len(batch) :])) for part in parts]
        return np.concatenate(whole, own)

    return lead.after(then(concatenate, *steps), shape, lead.order)


def tiled(view: View, shape: Sequence[int]) -> View:
    counts = [shape[axis] // view.shape[axis] for axis in view.order]
    return view.along([], shape, lambda x: np.tile(x, counts))


@dataclass(frozen=True)
class Padding:
    """A step that a convolution can take over, if the filling is 0."""

    widths: list[tuple[int, int]]
    filling: Any

    def __call__(self, x: Any) -> Any:
        return np.pad(x, self.widths, constant_values=self.filling)


def padded(view: View, widths: Sequence[Sequence[int]], mode: Any, filling: Any = 0.0) -> View:
    """In one of NumPy's modes. A negative width cuts."""
    for axis, (before, after) in enumerate(widths):
        view = picked(view, axis, slice(max(-before, 0), min(after, 0) or None))
    added = [(max(before, 0), max(after, 0)) for before, after in widths]
    if mode != "constant" or not np.any(added):
        for axis, pair in enumerate(added):
            view = picked(view, axis, np.pad(np.arange(view.shape[axis]), pair, mode))
        return view
    shape, order = [n + sum(pair) for n, pair in zip(view.shape, added, strict=True)], view.order
    step = then(Padding([added[axis] for axis in order], filling), view.arranged(order))
    return view.after(step, shape, order)
