"""Which operations are local in time. Time is a sample's first axis, and a place on it is a column."""

from dataclasses import replace
from functools import singledispatch
from typing import Any, NamedTuple

from sprat.graph.node import Node, Op
from sprat.graph.operations.conv import Conv
from sprat.graph.operations.dense import Dense
from sprat.graph.operations.elementwise import Activate, Broadcast, Fused, Map
from sprat.graph.operations.norms import BatchNorm, LayerNorm, Standardize
from sprat.graph.operations.pool import Pool
from sprat.graph.operations.reduce import Reduce, Softmax
from sprat.graph.operations.spectrum import Spectrum
from sprat.graph.operations.views import Concatenate, Reshape, Slice, Transpose


class Reach(NamedTuple):
    """Column j is made of `size` columns of each batched input, from `j * stride - before` on."""

    size: int = 1
    stride: int = 1
    before: int = 0

    def of(self, columns: range) -> range:
        first, last = (j * self.stride - self.before for j in (columns[0], columns[-1]))
        return range(first, last + self.size)

    def then(self, later: "Reach") -> "Reach":
        first = self.of(later.of(range(1)))
        return Reach(len(first), self.stride * later.stride, -first.start)


POINTWISE = Reach()


@singledispatch
def reach(op: Op, node: Node) -> Reach | None:
    """None unless the same rule gives every column from a few neighbouring ones."""
    return None


@singledispatch
def narrowed(op: Any, count: int) -> Op:
    """The operation that gives `count` columns from just those that they reach."""
    own: Op = replace(op, lengths=(count, *op.lengths[1:])) if hasattr(op, "lengths") else op
    return own


def pointwise(node: Node, is_so: bool = True) -> Reach | None:
    return POINTWISE if is_so and node.shape[:1] == node.inputs[0].shape[:1] else None


@reach.register
def _(op: Map | Activate | Broadcast | Standardize | BatchNorm, node: Node) -> Reach | None:
    def is_alike_in_time(x: Node) -> bool:
        if x.batched:
            return x.shape[:1] == node.shape[:1]
        return len(x.shape) < len(node.shape) or x.shape[:1] == (1,)

    return POINTWISE if all(map(is_alike_in_time, node.inputs)) else None


@reach.register
def _(op: Dense | LayerNorm | Softmax, node: Node) -> Reach | None:
    return pointwise(node, len(node.shape) > 1)


@reach.register
def _(op: Fused, node: Node) -> Reach | None:
    return reach.dispatch(Map)(op, node) if len(node.shape) > 1 or not op.columns else None


@reach.register
def _(op: Reshape, node: Node) -> Reach | None:
    return pointwise(node)


@reach.register
def _(op: Transpose, node: Node) -> Reach | None:
    return pointwise(node, op.order[0] == 0)


@reach.register
def _(op: Reduce, node: Node) -> Reach | None:
    return pointwise(node, op.start > 0)


@reach.register
def _(op: Concatenate, node: Node) -> Reach | None:
    return pointwise(node, op.axis > 0)


@reach.register
def _(op: Slice, node: Node) -> Reach | None:
    if op.axis:
        return POINTWISE
    return Reach(1, op.step, -op.start) if op.step > 0 else None


@narrowed.register
def _(op: Slice, count: int) -> Op:
    return op if op.axis else Slice(0, 0, count, op.step if count > 1 else 1)


@reach.register
def _(op: Spectrum, node: Node) -> Reach | None:
    return Reach(op.frame, op.hop)


def _pooled(op: Pool | None) -> Reach:
    return Reach(op.window.reach(0), op.window.stride[0]) if op else POINTWISE


@reach.register
def _(op: Pool, node: Node) -> Reach | None:
    return _pooled(op)


@reach.register
def _(op: Conv, node: Node) -> Reach | None:
    return Reach(op.window.reach(0), op.window.stride[0], op.margins[0][0]).then(_pooled(op.pool))


@narrowed.register
def _(op: Conv, count: int) -> Op:
    return replace(op, margins=((0, 0), op.margins[1]))
