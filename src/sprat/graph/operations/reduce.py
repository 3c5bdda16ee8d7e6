"""Sums, means and maxima over a sample's axes, and the softmax."""

import math
from dataclasses import dataclass
from typing import Literal

from sprat.compiler import Shape, Tensor
from sprat.graph.formulas.terms import Term, apply
from sprat.graph.lowering.builder import Builder
from sprat.graph.node import Lowered, Node, Op, ShapeError, Tensors, Wanted
from sprat.graph.operations.elementwise import Termwise
from sprat.graph.operations.pool import lower_pool
from sprat.kernels.channels import sum_positions, sum_positions_backward
from sprat.kernels.pool import Window
from sprat.kernels.softmax import softmax, softmax_backward


@dataclass(frozen=True)
class Reduce(Termwise):
    """Over the axes from `start` up to `stop`, which keep a length of 1. The last axis alone is a term."""

    kind: Literal["sum", "mean", "max"]
    start: int
    stop: int
    stored = "kind", "start", "stop"

    def shape(self, x: Node) -> Shape:
        if not 0 <= self.start < self.stop <= len(x.shape):
            raise ShapeError(f"cannot reduce the axes {self.start} to {self.stop} of the shape {x.shape}.")
        return *x.shape[: self.start], *[1] * (self.stop - self.start), *x.shape[self.stop :]

    def count(self, node: Node) -> int:
        return node.inputs[0].size // node.size

    def is_term(self, node: Node) -> bool:
        return self.start == len(node.shape) - 1 and self.count(node) > 1

    def term(self, node: Node, *args: Term) -> Term:
        total = apply("max" if self.kind == "max" else "sum", *args)
        return total * (1 / self.count(node)) if self.kind == "mean" else total

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        (x,), y, count = inputs, builder.empty(node.shape, batched=node.batched), self.count(node)
        rows, scale = math.prod(y.shape[: self.start + 1]), 1 / count if self.kind == "mean" else 1.0
        if self.kind == "max":
            image, pooled = (t.reshape(rows, n, 1, -1, t.shape[-1]) for t, n in ((x, count), (y, 1)))
            through = lower_pool(builder, pooled, image, Window((count, 1), (count, 1)), greatest=True)
            return y, lambda dy: [through(dy).reshape(*x.shape)]
        builder.call(sum_positions, y.reshape(rows, -1), x.reshape(rows, count, -1), scale)

        def backward(dy: Tensor) -> list[Tensor]:
            dx = builder.like(x)
            builder.call(sum_positions_backward, dx.reshape(rows, count, -1), dy.reshape(rows, -1), scale)
            return [dx]

        return y, backward


@dataclass(frozen=True)
class Softmax(Op):
    """Over the last axis."""

    stored = ()

    def shape(self, x: Node) -> Shape:
        if not x.shape:
            raise ShapeError("needs an axis of classes, but receives single numbers.")
        return x.shape

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        builder.call(softmax, y := builder.like(inputs[0]), inputs[0])

        def backward(dy: Tensor) -> list[Tensor]:
            builder.call(softmax_backward, dx := builder.sums.writable(dy), y)
            return [dx]

        return y, backward
