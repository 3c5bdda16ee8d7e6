"""x @ w + b on the last axis."""

import math
from dataclasses import dataclass

from sprat.compiler import Shape, Tensor
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.dense_product import Owned, Shared, is_better_owned
from sprat.graph.lowering.layout import plain
from sprat.graph.lowering.sums import Gradient, Product
from sprat.graph.node import Lowered, Node, Op, ShapeError, Tensors, Wanted
from sprat.graph.operations.epilogue import before_epilogue, check_weights
from sprat.graph.operations.sources import Weight
from sprat.kernels.activation import LINEAR, Activation
from sprat.kernels.dense import by_row


@dataclass(frozen=True)
class Dense(Op):
    activation: Activation = LINEAR
    is_shared, stored = True, ()

    def shape(self, x: Node, w: Node, bias: Node | None = None) -> Shape:
        check_weights(w, 2, bias)
        (inputs, outputs), features = w.shape, x.shape[-1] if x.shape else "single numbers"
        if features != inputs:
            remedy = f"Use Dense({features}, {outputs})." if x.shape else "Give them an axis: x[:, None]."
            if x.shape and x.size == inputs:
                remedy = f"Put Flatten() before it, since a sample has the shape {x.shape}."
            raise ShapeError(f"takes {inputs} features but receives {features}. {remedy}")
        return *x.shape[:-1], outputs

    def multiply_adds(self, node: Node) -> int:
        return math.prod(node.shape[:-1]) * node.inputs[1].size

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        program, x, (w, *bias) = builder.program, inputs[0], map(plain, inputs[1:])
        y = builder.empty(node.shape, batched=node.batched)
        # With few rows, less memory moves if each shard sums a part of the weight's gradient over all rows.
        is_variable = wanted[1] and isinstance(node.inputs[1].op, Weight)
        activations = (x.size + y.size) * program.shards
        has_few_rows = node.batched and builder.layout.rounds == 1 and activations <= 2 * w.size
        by_parts = is_variable and has_few_rows
        # With fewer still, it uses that part for all rows too, and the weight never leaves its core.
        is_owned = by_parts and is_better_owned(program, w, y)
        ahead = builder.ahead.program if builder.ahead else None
        way = Owned(program, w) if is_owned else Shared(program, w, ahead)
        way.forward(by_row(y), by_row(x), bias[0] if bias else None, self.activation)

        def backward(dy: Tensor) -> list[Gradient | None]:
            dy, db = before_epilogue(builder, dy, y, self.activation, wants_bias=any(wanted[2:]))
            dw: Gradient | None = None
            if wanted[1]:
                dw = Product(by_row(dy), by_row(x)) if by_parts else Product(dy, x).summed(program)
            dx = builder.like(x) if wanted[0] else None
            if dx:
                way.backward(by_row(dx), by_row(dy))
            return [dx, dw, db]

        return y, backward
