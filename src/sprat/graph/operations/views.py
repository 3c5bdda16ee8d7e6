"""Operations that only move values. Most need no kernel."""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise

from sprat.compiler import ALL, Shape, Tensor
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.sums import Part
from sprat.graph.node import Lowered, Node, Op, ShapeError, Tensors, Wanted
from sprat.kernels.copy import copy


def _reshaped(builder: Builder, x: Tensor, shape: Shape) -> Tensor:
    whole = x.shape[0], *shape, x.shape[-1]
    try:
        return x.reshape(*whole)
    except ValueError:  # the axes to be joined do not follow each other in memory
        return builder.dense(x).reshape(*whole)


@dataclass(frozen=True)
class Reshape(Op):
    lengths: Shape
    takes_views, stored = True, ("lengths",)

    def shape(self, x: Node) -> Shape:
        if math.prod(self.lengths) != x.size or min(self.lengths, default=1) < 1:
            raise ShapeError(f"cannot make {self.lengths} of the {x.size} values in the shape {x.shape}.")
        return self.lengths

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        before = node.inputs[0].shape
        return _reshaped(builder, inputs[0], node.shape), lambda dy: [_reshaped(builder, dy, before)]


@dataclass(frozen=True)
class Transpose(Op):
    order: tuple[int, ...]
    takes_views, stored = True, ("order",)

    def shape(self, x: Node) -> Shape:
        if sorted(self.order) != list(range(len(x.shape))):
            raise ShapeError(f"cannot put the axes of the shape {x.shape} in the order {self.order}.")
        return tuple(x.shape[axis] for axis in self.order)

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        order = [0, *[axis + 1 for axis in self.order], len(self.order) + 1]
        back = sorted(order, key=order.__getitem__)
        return inputs[0].transpose(*order), lambda dy: [dy.transpose(*back)]


@dataclass(frozen=True)
class Slice(Op):
    """`count` positions along one axis, from `start` on, `step` apart."""

    axis: int
    start: int
    count: int
    step: int = 1
    takes_views, stored = True, ("axis", "start", "count", "step")

    def shape(self, x: Node) -> Shape:
        extent = x.shape[self.axis] if 0 <= self.axis < len(x.shape) else 0
        ends = self.start, self.start + (self.count - 1) * self.step
        if self.count < 1 or not 0 < abs(self.step) <= extent or min(ends) < 0 or max(ends) >= extent:
            raise ShapeError(f"takes no positions, or some that the shape {x.shape} lacks.")
        return *x.shape[: self.axis], self.count, *x.shape[self.axis + 1 :]

    @property
    def key(self) -> slice:
        stop = self.start + self.count * self.step
        return slice(self.start, None if stop < 0 else stop, self.step)

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        def view(whole: Tensor) -> Tensor:
            return whole.at(*[ALL] * (1 + self.axis), self.key)

        return view(inputs[0]), lambda dy: [Part(dy, view, inputs[0].shape)]


@dataclass(frozen=True)
class Concatenate(Op):
    axis: int
    takes_views, stored = True, ("axis",)

    def shape(self, first: Node, *rest: Node) -> Shape:
        parts, axis = (first, *rest), self.axis
        others = {
            (part.batched, len(part.shape), part.shape[:axis], part.shape[axis + 1 :]) for part in parts
        }
        if len(others) > 1 or not 0 <= axis < len(first.shape):
            raise ShapeError(
                f"cannot join the shapes {[part.shape for part in parts]} along their axis {axis}."
            )
        return *first.shape[:axis], sum(part.shape[axis] for part in parts), *first.shape[axis + 1 :]

    def parts(self, node: Node, whole: Tensor) -> list[Tensor]:
        edges = accumulate((part.shape[self.axis] for part in node.inputs), initial=0)
        return [whole.at(*[ALL] * (1 + self.axis), slice(start, stop)) for start, stop in pairwise(edges)]

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        y = builder.empty(node.shape, batched=node.batched)
        for part, x in zip(self.parts(node, y), inputs, strict=True):
            builder.call(copy, part, x)
        return y, lambda dy: self.parts(node, dy)
