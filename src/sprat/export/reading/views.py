"""Another framework's tensor as a view of a value. Values move only when a layer needs another order."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sprat import nn
from sprat.compiler import Shape
from sprat.export.reading.steps import Order, Step
from sprat.graph.tracing.symbol import symbol
from sprat.graph.tracing.trace import within

BATCH = 7  # the length that the axis of samples seems to have


class Unsupported(Exception):
    """The message follows the name of a module or an operator: "calls sort, which..."."""


class MixesSamples(Unsupported):
    def __init__(self) -> None:
        super().__init__("mixes the samples of a batch, or joins their axis with another. Keep it apart.")


def performed(action: Any, values: Sequence[Any]) -> Any:
    return action(*values) if callable(action) else symbol(action)


def then(action: Any, *inputs: Step) -> Step:
    """A step, with its traced value as its note."""
    with within(inputs[0].note.trace):
        return Step(action, inputs, performed(action, [x.note for x in inputs]))


def moved(step: Step, function: Callable[[Any], Any]) -> Step:
    """A constant is rearranged at once."""
    if not isinstance(step.action, np.ndarray):
        return then(function, step)
    with within(step.note.trace):
        return Step(values := np.array(function(step.action)), (), symbol(values))


def shaped(step: Step, shape: Shape) -> Step:
    if step.note.node.shape == shape:
        return step
    if step.note.batched and shape and step.note.node.shape:
        return then(nn.Flatten() if len(shape) == 1 else nn.Reshape(shape), step)
    return moved(step, lambda x: x.reshape((*x.shape[: step.note.batched], *shape)))


def before_reshapes(step: Step) -> Step:
    while isinstance(step.action, nn.Flatten | nn.Reshape):
        step = step.inputs[0]
    return step


@dataclass(frozen=True)
class View:
    step: Step
    lengths: Shape  # a sample of the step's value, reshaped, without lengths of 1
    groups: tuple[tuple[int, ...], ...]  # for each of the tensor's axes, those of `lengths` that it joins
    batch: int | None  # the tensor's axis of samples
    origin: int | None = None  # the module's input whose axes are still in their places
    channels_first: bool = False  # whether the axes are as a convolution has them
    parts: Sequence[View] = field(default=(), init=False)  # what it stacks on axis 0

    @staticmethod
    def of(step: Step, shape: Sequence[int], order: Sequence[int], **facts: Any) -> View:
        """`order` lists the axes of a tensor of `shape` as the step has them, which is the batch first."""
        batch = order[0] if step.note.batched else None
        kept = [axis for axis in order if axis != batch and shape[axis] > 1]
        groups = tuple((kept.index(axis),) if axis in kept else () for axis in range(len(shape)))
        return View(step, tuple(shape[axis] for axis in kept), groups, batch, **facts)

    def knowing(self, **facts: Any) -> View:
        """With facts that hold of this very tensor, and of none that is made from it."""
        vars(view := replace(self)).update(facts)
        return view

    def after(self, step: Step, shape: Sequence[int], order: Sequence[int]) -> View:
        """The result of a step that leaves the tensor's axes in their places."""
        return View.of(step, shape, order, origin=self.origin, channels_first=self.channels_first)

    def mapped(self, action: Any, *others: Step) -> View:
        return replace(self, step=then(action, self.step, *others))

    @property
    def shape(self) -> Shape:
        lengths = (math.prod(self.lengths[k] for k in group) for group in self.groups)
        return tuple(BATCH if axis == self.batch else n for axis, n in enumerate(lengths))

    @property
    def rank(self) -> int:
        return len(self.groups)

    @property
    def usual_order(self) -> Order:
        """The batch first, and a convolution's channels last."""
        return self._sorted(lambda axis: self.channels_first and axis == 1)

    @property
    def order(self) -> Order:
        """The one that moves least."""
        if self._is_ordered(self.usual_order):
            return self.usual_order
        return self._sorted(lambda axis: min(self.groups[axis], default=-1))

    def order_ending_in(self, last: int) -> Order:
        if (last := last % self.rank) == self.batch:
            raise MixesSamples
        return *[axis for axis in self.order if axis != last], last

    def _sorted(self, key: Callable[[int], Any]) -> Order:
        return tuple(sorted(range(self.rank), key=lambda axis: (axis != self.batch, key(axis))))

    def _flat(self, order: Sequence[int]) -> list[int]:
        return [k for axis in order for k in self.groups[axis]]

    def _is_ordered(self, order: Sequence[int]) -> bool:
        return self._flat(order) == list(range(len(self.lengths)))

    def ordered(self, order: Sequence[int]) -> Step:
        """The values in that order of the tensor's axes, in any shape."""
        if self.batch is not None and order[0] != self.batch:
            raise MixesSamples
        if self._is_ordered(order):
            return self.step
        front = int(self.batch is not None)
        axes = [*range(front), *[k + front for k in self._flat(order)]]
        return moved(self.step, lambda x: x.reshape(*x.shape[:front], *self.lengths).transpose(axes))

    def arranged(self, order: Sequence[int]) -> Step:
        return shaped(self.ordered(order), tuple(self.shape[axis] for axis in order if axis != self.batch))

    def features(self, axis: int) -> tuple[View, Any]:
        """A view whose flattened axis is in Sprat's order, and the tensor's index for each place on it."""
        group = self.groups[axis]
        if list(group) == sorted(group):
            return self, None
        numbers = np.arange(self.shape[axis]).reshape([self.lengths[k] for k in group])
        groups = [tuple(sorted(own)) if own is group else own for own in self.groups]
        return replace(self, groups=tuple(groups)), numbers.transpose(np.argsort(group)).ravel()

    def permuted(self, axes: Sequence[int]) -> View:
        axes = [axis % self.rank for axis in axes]
        batch = None if self.batch is None else axes.index(self.batch)
        return View(self.step, self.lengths, tuple(self.groups[axis] for axis in axes), batch)

    def reshaped(self, shape: Sequence[int]) -> View:
        if tuple(shape) == self.shape:
            return self
        batch = None
        if self.batch is not None:
            before = math.prod(self.shape[: self.batch])
            fits = (k for k, n in enumerate(shape) if n == BATCH and math.prod(shape[:k]) == before)
            if (batch := next(fits, None)) is None:
                raise MixesSamples
        waiting, groups = self._flat(range(self.rank)), []
        for axis, length in enumerate(shape):
            group: list[int] = []
            while axis != batch and math.prod(self.lengths[k] for k in group) < length:
                group.append(waiting.pop(0))
            if axis != batch and math.prod(self.lengths[k] for k in group) > length:  # an axis is split
                order = sorted(range(len(shape)), key=lambda axis: axis != batch)
                return View.of(self.ordered(self._sorted(lambda axis: axis)), shape, order)
            groups.append(tuple(group))
        return View(self.step, self.lengths, tuple(groups), batch)

    def along(self, axes: Sequence[int], shape: Sequence[int], function: Callable[..., Any]) -> View:
        """`function` takes the value and Sprat's numbers for these axes. Its result has the same axes."""
        order, axes = self.order, [axis % self.rank for axis in axes]
        if self.batch in axes:
            raise MixesSamples
        own = [order.index(axis) for axis in axes]
        return self.after(then(lambda x: function(x, *own), self.arranged(order)), shape, order)

    def for_one_sample(self, axis: int | None) -> View:
        """A value without samples may have been repeated for each on this axis."""
        if axis is None or self.batch == axis or (self.batch is None and self.shape[axis] == 1):
            return self
        step, order = self.arranged(self.order), self.order
        first = (*[slice(None)] * order.index(axis), slice(1))
        is_varied = isinstance(step.action, np.ndarray) and (step.action != step.action[first]).any()
        if self.batch is not None or is_varied:
            raise MixesSamples
        shape = [1 if k == axis else n for k, n in enumerate(self.shape)]
        return View.of(moved(step, lambda x: x[first]), shape, order)


def aligned(views: Sequence[View]) -> tuple[View, list[Step]]:
    """The view whose order the others follow, and all of them in it, as they broadcast."""
    rank = max(view.rank for view in views)
    views = [view.reshaped((*[1] * (rank - view.rank), *view.shape)) for view in views]
    lead = max(views, key=lambda view: (view.batch is not None, math.prod(view.shape), view.channels_first))
    return lead, [view.for_one_sample(lead.batch).arranged(lead.order) for view in views]
