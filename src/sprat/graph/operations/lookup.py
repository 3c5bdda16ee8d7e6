"""Indices. They travel as floats, like all else."""

import math
from dataclasses import dataclass

from sprat.compiler import HALT, Shape, Tensor, wrap
from sprat.graph.lowering.builder import Builder
from sprat.graph.node import Lowered, Node, Op, ShapeError, Tensors, Wanted
from sprat.kernels.lookup import MOST_ROWS, BadIndex, check_indices, look_up, look_up_backward


@dataclass(frozen=True)
class CheckIndex(Op):
    """Passes its input on, but halts the run unless all of it is whole numbers from 0 to count - 1."""

    count: int
    stored = ("count",)

    def shape(self, indices: Node) -> Shape:
        if not 0 < self.count <= MOST_ROWS:
            raise ShapeError(f"can index up to {MOST_ROWS:,} things, not {self.count:,}.")
        return indices.shape

    @property
    def passes_gradients(self) -> bool:
        return False

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        (x,), found = inputs, None
        if not builder.program.target.is_chip:
            place = node.line or f"{type(node.uses[0].layer).__name__ if node.uses else 'The loss'}"
            builder.bad_indices.append(BadIndex(self.count, place))
            found = wrap(builder.bad_indices[-1].word)
        builder.call(
            check_indices, HALT, found, x.reshape(x.shape[0], -1, x.shape[-1]), builder.batch, self.count
        )
        return x, lambda dy: []


@dataclass(frozen=True)
class LookUp(Op):
    """table[indices], after a `CheckIndex`."""

    stored = ()

    def shape(self, indices: Node, table: Node) -> Shape:
        if table.batched or not table.shape or table.shape[0] > MOST_ROWS:
            raise ShapeError(f"cannot look up rows of {table!r}.")
        return *indices.shape, *table.shape[1:]

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        y, (count, *rest) = builder.empty(node.shape, batched=node.batched), node.inputs[1].shape
        indices, table = inputs[0].reshape(-1, y.shape[-1]), inputs[1].reshape(count, -1)
        rows = indices.shape[0], math.prod(rest), y.shape[-1]
        builder.call(look_up, y.reshape(*rows), indices, table)

        def backward(dy: Tensor) -> list[Tensor | None]:
            dtable = builder.like(inputs[1])
            builder.call(look_up_backward, dtable.reshape(*table.shape), indices, dy.reshape(*rows))
            return [None, dtable]

        return y, backward
