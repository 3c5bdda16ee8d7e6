"""Built-in layers on views. This is where channels-first becomes channels-last.

`fill` gives a layer its weights. Where it takes an index, that reorders their features: after a Flatten,
the weights move in place of the values.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sprat import nn
from sprat.compiler import Shape
from sprat.export.reading.arranging import Padding
from sprat.export.reading.steps import Order, Step
from sprat.export.reading.views import BATCH, View, before_reshapes, shaped, then


def dense(view: View, fill: Callable[[Any], nn.Dense]) -> View:
    """On the last axis."""
    view, index = view.features(-1)
    layer, order = fill(index), view.order_ending_in(-1)
    shape = *view.shape[:-1], layer.out_features
    return View.of(then(layer, view.arranged(order)), shape, order, origin=view.origin)


def normed(view: View, axis: int, fill: Callable[[Any], Any]) -> View:
    """For a layer that keeps the shape, and has weights for each place on one axis."""
    own, index = view.features(axis)
    order = own.order_ending_in(axis)
    step = then(fill(index), own.arranged(order))
    flat = [k for axis in order for k in own.groups[axis]]  # the axes of `lengths`, as the step has them
    groups = tuple(tuple(map(flat.index, group)) for group in view.groups)
    return replace(view, step=step, lengths=tuple(view.lengths[k] for k in flat), groups=groups)


def _channels_last(view: View) -> Order:
    return 0, *range(2, view.rank), 1


def _through(layer: nn.Layer, step: Step, shape: Shape) -> View:
    """`shape` is that of the layer's input. A convolution takes one channel without its axis."""
    is_whole = layer._declared and (*step.note.node.shape, 1) == shape
    y = then(layer, step if is_whole else shaped(step, shape))
    *positions, channels = y.note.node.shape
    order = 0, *range(2, len(positions) + 2), 1
    return View.of(y, (BATCH, channels, *positions), order, channels_first=True)


def spatial(view: View, layer: nn.Layer) -> View:
    """On a view of `(batch, channels, *positions)`."""
    return _through(layer, view.ordered(_channels_last(view)), (*view.shape[2:], view.shape[1]))


def convolved(view: View, make: Callable[[Any], Any], padding: Any, fill: Callable[[Any], nn.Layer]) -> View:
    """`make` gives the layer for a padding. Zeros that were put round its input become a part of that."""
    layer, extents = make(padding), view.shape[2:]
    step, zeros = _unpadded(view.ordered(_channels_last(view)), (*extents, view.shape[1]))
    wanted = np.add(zeros, [layer.margins(n, k) for k, n in enumerate(extents)]).tolist()
    if np.any(zeros) or np.ndim(padding) == 2:
        extents = tuple(n - sum(pair) for n, pair in zip(extents, zeros, strict=True))
        symmetric = [before for before, _ in wanted]
        named = ["same", "causal"] if len(extents) == 1 else ["same"]
        plainest_first = symmetric, *named, wanted
        layer = next(
            other
            for other in map(make, plainest_first)
            if [list(other.margins(n, k)) for k, n in enumerate(extents)] == wanted
        )
    return _through(fill(layer), step, (*extents, view.shape[1]))


def _unpadded(step: Step, shape: Shape) -> tuple[Step, list[tuple[int, int]]]:
    """What a step of this shape has put zeros round, and how many along each axis but the channels'."""
    source = before_reshapes(step)
    if isinstance(source.action, Padding) and source.note.batched and not np.any(source.action.filling):
        axes = zip(source.note.shape[1:], source.action.widths[1:], strict=True)
        own = [(n, pair) for n, pair in axes if n > 1]
        if [n for n, _ in own] == [n for n in shape if n > 1]:
            *zeros, channels = (own.pop(0)[1] if n > 1 else (0, 0) for n in shape)
            if not any(channels):
                return before_reshapes(source.inputs[0]), zeros
    return step, [(0, 0)] * (len(shape) - 1)
