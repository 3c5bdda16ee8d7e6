"""The dense layer."""

import math

from sprat.arrays import whole_number
from sprat.compiler import Shape, Tensor
from sprat.kernels.activation import Activation, Identity
from sprat.kernels.channels import epilogue_backward
from sprat.kernels.dense import by_row, dense, dense_input_gradient, dense_weight_gradient
from sprat.nn.activations import absorb_activation
from sprat.nn.graph import Backward, Graph, Product
from sprat.nn.layer import Layer, ShapeError
from sprat.nn.parameter import Parameter, Weight, glorot, zeros


class Dense(Layer):
    """y = x @ weight + bias on the last axis. `weight` is `(in, out)`, Glorot-uniform at first.

    >>> Dense(4, 3).weight.shape
    (4, 3)
    """

    weight = Weight()
    bias = Weight()

    def __init__(self, in_features: int, out_features: int, *, bias: bool = True) -> None:
        shape = whole_number(in_features, "in_features"), whole_number(out_features, "out_features")
        self._declared = {"weight": Parameter(shape, glorot)} | (
            {"bias": Parameter(shape[1:], zeros)} if bias else {}
        )

    @property
    def in_features(self) -> int:
        return self._declared["weight"].shape[0]

    @property
    def out_features(self) -> int:
        return self._declared["weight"].shape[1]

    def output_shape(self, shape: Shape) -> Shape:
        if shape[-1] != self.in_features:
            remedy = f"Use Dense({shape[-1]}, {self.out_features})."
            if math.prod(shape) == self.in_features:
                remedy = f"Put Flatten() before it, since a sample has the shape {shape}."
            raise ShapeError(f"takes {self.in_features} features but receives {shape[-1]}. {remedy}")
        return *shape[:-1], self.out_features

    def multiply_adds(self, output_shape: Shape) -> int:
        return math.prod(output_shape) * self.in_features

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        return lower_dense(
            graph, x, self._declared["weight"], self._declared.get("bias"), absorb_activation(graph)
        )


def lower_dense(
    graph: Graph, x: Tensor, weight: Parameter, bias: Parameter | None, activation: Activation
) -> tuple[Tensor, Backward]:
    w, y = graph.weight(weight), graph.empty((*x.shape[1:-2], weight.shape[1]))
    graph.call(dense, y, x, w, graph.optional(bias), activation)

    def backward(dy: Tensor, wants_dx: bool) -> Tensor | None:
        lower_epilogue_backward(graph, dy, y, bias, activation)
        # With few rows, it moves less memory to let each shard sum part of the weight over all of them.
        if x.size + dy.size <= 2 * w.size and not graph.frozen:
            graph.gradients[weight] = Product(by_row(x), by_row(dy))
        elif dw := graph.gradient(weight):
            graph.call(dense_weight_gradient, dw, x, dy)
        if not wants_dx:
            return None
        dx = graph.like(x)
        graph.call(dense_input_gradient, dx, dy, w)
        return dx

    return y, backward


def lower_epilogue_backward(
    graph: Graph, dy: Tensor, y: Tensor, bias: Parameter | None, activation: Activation
) -> None:
    db = graph.gradient(bias)
    if db or activation != Identity():
        # A linear layer's y is not needed, and may be long gone.
        graph.call(epilogue_backward, dy, db, dy if activation == Identity() else y, activation)
