"""What is drawn at random in training. Outside training, a rewrite takes these out."""

from dataclasses import dataclass

from sprat.compiler import Shape, Tensor
from sprat.graph.lowering.builder import Builder
from sprat.graph.node import Lowered, Node, Op, ShapeError, Tensors, Wanted, check_size
from sprat.kernels.dropout import dropout, noise


@dataclass(frozen=True)
class Dropout(Op):
    p: float
    needs_batch = True

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        y, draw = builder.like(inputs[0]), builder.new_draw()
        p = builder.dial(node.uses[0].layer if node.uses else None, self.p)
        builder.call(dropout, y, inputs[0], builder.batch, draw, p)

        def backward(dy: Tensor) -> list[Tensor]:
            dx = dy if builder.sums.is_free(dy) else builder.like(dy)
            builder.call(dropout, dx, dy, builder.batch, draw, p)
            return [dx]

        return y, backward


@dataclass(frozen=True)
class Noise(Op):
    """Standard Gaussian draws."""

    lengths: Shape
    batched: bool
    stored = "lengths", "batched"

    def shape(self) -> Shape:
        if min(self.lengths, default=1) < 1:
            raise ShapeError(f"cannot draw the shape {self.lengths}.")
        check_size(self.lengths, "draws noise")
        return self.lengths

    def is_batched(self, *inputs: Node) -> bool:
        return self.batched

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        y = builder.empty(self.lengths, batched=self.batched)
        builder.call(noise, y, builder.batch, builder.new_draw(), self.batched)
        return y, lambda dy: []
