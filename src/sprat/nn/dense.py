"""The dense layer."""

import math
from collections.abc import Iterator

from sprat.arrays import whole_number
from sprat.compiler import Shape, Tensor
from sprat.kernels.activation import Activation, Identity
from sprat.kernels.channels import epilogue_backward
from sprat.kernels.dense import (
    by_row,
    dense,
    dense_from_parts,
    dense_input_gradient,
    dense_part,
    dense_part_gradient,
    dense_weight_gradient,
)
from sprat.nn.activations import absorb_activation
from sprat.nn.graph import Backward, Graph, Product
from sprat.nn.layer import Layer, ShapeError
from sprat.nn.norms import absorb_batch_norm
from sprat.nn.parameter import Parameter, Weight, glorot, zeros

OWNED_SIZE = 1 << 16  # a smaller weight crosses between cores in less time than two more barriers take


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


def lower_dense(
    graph: Graph,
    x: Tensor,
    weight: Parameter,
    bias: Parameter | None,
    activation: Activation,
    values: tuple[Tensor, Tensor | None] | None = None,
) -> tuple[Tensor, Backward]:
    """`values` stand in for those of the weight and the bias."""
    program, (inputs, outputs) = graph.program, weight.shape
    w, b = values or (graph.weight(weight), graph.optional(bias))
    y = graph.empty((*x.shape[1:-2], outputs))
    # With few rows, less memory moves if each shard sums a part of the weight's gradient over all rows.
    by_parts = x.size + y.size <= 2 * w.size and not graph.frozen
    # With fewer still, it uses that part for all rows too, and the weight never leaves its core.
    owned = (
        by_parts
        and graph.taped
        and program.shards > 1
        and w.size >= max(OWNED_SIZE, 3 * y.size * program.shards)
    )
    if owned:
        _lower_owned_forward(graph, y, x, w, b, activation)
    else:
        for rows, columns in _helped(graph, y, inputs):
            own = by_row(y).at(rows, columns)
            graph.call(dense, own, by_row(x).at(rows), w.at(..., columns), b and b.at(columns), activation)

    def backward(dy: Tensor, wants_dx: bool) -> Tensor | None:
        lower_epilogue_backward(graph, dy, y, bias, activation)
        if by_parts:
            graph.gradients[weight] = Product(by_row(x), by_row(dy))
        elif dw := graph.gradient(weight):
            for part in program.helped(inputs):
                graph.call(dense_weight_gradient, dw.at(part), x.at(..., part, slice(None)), dy)
        dx = graph.like(x) if wants_dx else None
        if dx and owned:
            program.barrier()
            for part in program.parts(inputs):
                graph.call(
                    dense_part_gradient, _part(graph, dx, part), program.all_shards(by_row(dy)), w.at(part)
                )
            program.barrier()
        elif dx:
            for rows, columns in _helped(graph, dx, outputs):
                graph.call(
                    dense_input_gradient, by_row(dx).at(rows, columns), by_row(dy).at(rows), w.at(columns)
                )
        return dx

    return y, backward


def _lower_owned_forward(
    graph: Graph, y: Tensor, x: Tensor, w: Tensor, b: Tensor | None, activation: Activation
) -> None:
    program, owners = graph.program, 0
    partial = program.empty((program.shards, *by_row(y).shape))
    program.barrier()
    for part in program.parts(w.shape[0]):
        graph.call(dense_part, partial, _part(graph, x, part), w.at(part))
        owners += 1
    program.barrier()
    for shard in range(program.shards):
        with program.only(shard):
            graph.call(
                dense_from_parts, y, program.all_shards(partial).at(slice(owners), shard), b, activation
            )


def _helped(graph: Graph, result: Tensor, depth: int) -> Iterator[tuple[slice, slice]]:
    """The rows and features of a result for each thread that works on it."""
    rows, features, _ = by_row(result).shape
    if rows > max(graph.program.helpers, depth // 8):  # with fewer, reading the weights takes longest
        return ((part, slice(None)) for part in graph.program.helped(rows))
    return ((slice(None), part) for part in graph.program.helped(features, 32))


def _part(graph: Graph, x: Tensor, features: slice) -> Tensor:
    return graph.program.all_shards(by_row(x)).at(..., features, slice(None))


def lower_epilogue_backward(
    graph: Graph, dy: Tensor, y: Tensor, bias: Parameter | None, activation: Activation
) -> None:
    db = graph.gradient(bias)
    if db or activation != Identity():
        # A linear layer's y is not needed, and may be long gone.
        graph.call(epilogue_backward, dy, db, dy if activation == Identity() else y, activation)
