"""Arithmetic on single numbers, which is lowered together with its neighbours as one formula."""

from dataclasses import dataclass

import numpy as np

from sprat.compiler import Shape
from sprat.graph.formulas.functions import FUNCTIONS
from sprat.graph.formulas.lowering import lower_formula
from sprat.graph.formulas.terms import Term, activated, apply
from sprat.graph.lowering.builder import Builder
from sprat.graph.node import Lowered, Node, Op, ShapeError, Tensors, Wanted
from sprat.kernels.activation import Activation


class Termwise(Op):
    def is_term(self, node: Node) -> bool:
        """Whether this node can join a formula."""
        return True

    def term(self, node: Node, *args: Term) -> Term:
        raise NotImplementedError


def _broadcast(shapes: list[Shape], inputs: tuple[Node, ...]) -> Shape:
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ShapeError(f"cannot combine samples of the shapes {' and '.join(map(str, shapes))}.") from None
    if any(node.batched and len(node.shape) != len(shape) for node in inputs):
        raise ShapeError(f"would mix the samples of a batch, as it combines the shapes {shapes}.")
    return shape


@dataclass(frozen=True)
class Map(Termwise):
    """One of `FUNCTIONS`, with NumPy's broadcasting."""

    function: str
    stored = ("function",)

    def shape(self, *inputs: Node) -> Shape:
        if self.function not in FUNCTIONS or FUNCTIONS[self.function].arity != len(inputs):
            raise ShapeError(f"has no function {self.function!r} of {len(inputs)} arguments.")
        return _broadcast([node.shape for node in inputs], inputs)

    @property
    def passes_gradients(self) -> bool:
        return FUNCTIONS[self.function].slopes is not None

    def term(self, node: Node, *args: Term) -> Term:
        return apply(self.function, *args)


@dataclass(frozen=True)
class Activate(Termwise):
    activation: Activation

    def shape(self, x: Node) -> Shape:
        return x.shape

    def term(self, node: Node, *args: Term) -> Term:
        return activated(args[0], self.activation)


@dataclass(frozen=True)
class Broadcast(Termwise):
    """Repeats its input up to a shape, and perhaps for each sample."""

    lengths: Shape
    batched: bool
    stored = "lengths", "batched"

    def shape(self, x: Node) -> Shape:
        if _broadcast([x.shape, self.lengths], (x,)) != self.lengths or x.batched > self.batched:
            raise ShapeError(f"cannot repeat the shape {x.shape} to {self.lengths}.")
        return self.lengths

    def is_batched(self, *inputs: Node) -> bool:
        return self.batched

    def term(self, node: Node, *args: Term) -> Term:
        return apply("positive", *args)


@dataclass(frozen=True, eq=False)
class Fused(Op):
    """What a rewrite makes of neighbouring terms. `leaves` stand for the inputs."""

    result: Term
    leaves: tuple[Term, ...]
    columns: int  # of a row, or 0 where no term is narrow
    lengths: Shape
    batched: bool
    takes_views = True

    def shape(self, *inputs: Node) -> Shape:
        return self.lengths

    def is_batched(self, *inputs: Node) -> bool:
        return self.batched

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        y, leaves = (
            builder.empty(node.shape, batched=node.batched),
            dict(zip(self.leaves, inputs, strict=True)),
        )
        return y, lower_formula(builder, y, self.result, leaves, wanted, self.columns)
