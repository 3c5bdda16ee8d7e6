"""The dense layer."""

import math

from sprat.arrays import whole_number
from sprat.compiler import Shape, Tensor
from sprat.nn.activations import absorb_activation
from sprat.nn.dense_product import lower_dense
from sprat.nn.graph import Backward, Graph
from sprat.nn.layer import Layer, ShapeError
from sprat.nn.norms import absorb_batch_norm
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
        weight, bias = self._declared["weight"], self._declared.get("bias")
        w, b = graph.weight(weight), graph.optional(bias)
        if graph.program.target.is_chip:  # elsewhere, folding would be a pass over the weights in every call
            w, b = absorb_batch_norm(graph, w, b)
        return lower_dense(graph, x, weight, bias, absorb_activation(graph), (w, b))
