"""Nodes without inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

from sprat.arrays import Array
from sprat.compiler import Shape, wrap
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.layout import framed
from sprat.graph.node import Lowered, Node, Op, Tensors, Wanted
from sprat.graph.variable import Variable


@dataclass(frozen=True)
class Input(Op):
    lengths: Shape

    def shape(self) -> Shape:
        return self.lengths

    def is_batched(self, *inputs: Node) -> bool:
        return True


@dataclass(frozen=True)
class Weight(Op):
    variable: Variable

    def shape(self) -> Shape:
        return self.variable.shape

    @property
    def variables(self) -> Sequence[Variable]:
        return (self.variable,)

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        return framed(builder.weight(self.variable)), lambda dy: []


@dataclass(frozen=True, eq=False)
class Constant(Op):
    array: Array  # float32, dense, and never changed

    def shape(self) -> Shape:
        return self.array.shape

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        return framed(wrap(self.array)), lambda dy: []


def fixed_values(node: Node) -> Array | None:
    """A constant's array, or a weight's as it is now."""
    if isinstance(node.op, Weight):
        return node.op.variable.array
    return node.op.array if isinstance(node.op, Constant) else None
