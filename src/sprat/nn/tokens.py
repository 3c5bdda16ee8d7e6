"""The layers around a vision transformer's blocks. Samples are `(tokens, features)`."""

from sprat.arrays import whole_number
from sprat.compiler import Shape, Tensor
from sprat.kernels.activation import Identity, add
from sprat.kernels.channels import epilogue_backward
from sprat.kernels.copy import copy, fill
from sprat.nn.graph import Backward, Graph
from sprat.nn.layer import Layer, ShapeError
from sprat.nn.parameter import Parameter, Weight, small
from sprat.nn.spatial import as_image, image_shape

ALL = slice(None)


class Patches(Layer):
    """Cuts an image into squares, row by row, each flattened in y, x, channel order as in patch records."""

    def __init__(self, size: int) -> None:
        self.size = whole_number(size, "size")

    def output_shape(self, shape: Shape) -> Shape:
        rows, columns, channels = image_shape(shape, 2, one_channel=True)
        if rows % self.size or columns % self.size:
            raise ShapeError(f"cannot cut {rows} x {columns} pixels into whole patches of {self.size}.")
        return rows * columns // self.size**2, self.size**2 * channels

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        def patches(image: Tensor) -> Tensor:
            return (
                as_image(image, 2)
                .windows(2, self.size, self.size)
                .windows(1, self.size, self.size)
                .move(3, 2)
            )

        y, cut = graph.empty(self.output_shape(x.shape[1:-1])), patches(x)
        graph.call(copy, y.reshape(*cut.shape), cut)

        def backward(dy: Tensor, wants_dx: bool) -> Tensor:
            dx = graph.like(x)
            if wants_dx:
                graph.call(copy, patches(dx), dy.reshape(*cut.shape))
            return dx

        return y, backward


def _sum_over_samples(graph: Graph, parameter: Parameter, dy: Tensor) -> None:
    if gradient := graph.gradient(parameter):
        flat = dy.reshape(dy.shape[0], -1, dy.shape[-1])
        graph.call(epilogue_backward, flat, gradient.reshape(-1), flat, Identity())


class Positions(Layer):
    """Adds a learned vector to each token. `weight` is `(tokens, features)`, with std 0.02 at first."""

    weight = Weight()

    def __init__(self, tokens: int, features: int) -> None:
        self.tokens, self.features = whole_number(tokens, "tokens"), whole_number(features, "features")
        self._declared = {"weight": Parameter((self.tokens, self.features), small)}

    def output_shape(self, shape: Shape) -> Shape:
        if shape != self._declared["weight"].shape:
            raise ShapeError(f"takes samples of shape {self._declared['weight'].shape} but receives {shape}.")
        return shape

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        y = graph.like(x)
        graph.call(add, y, x, graph.weight(self._declared["weight"]).at(..., None), Identity())

        def backward(dy: Tensor, wants_dx: bool) -> Tensor:
            _sum_over_samples(graph, self._declared["weight"], dy)
            return dy

        return y, backward


class ClassToken(Layer):
    """Puts a learned token, `weight`, before the others."""

    weight = Weight()

    def __init__(self, features: int) -> None:
        self.features = whole_number(features, "features")
        self._declared = {"weight": Parameter((self.features,), small)}

    def output_shape(self, shape: Shape) -> Shape:
        if shape[1:] != self._declared["weight"].shape:
            raise ShapeError(f"takes samples of (tokens, {self.features}) but receives the shape {shape}.")
        return shape[0] + 1, shape[1]

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        y = graph.empty(self.output_shape(x.shape[1:-1]))
        graph.call(
            copy,
            y.at(ALL, 0),
            graph.weight(self._declared["weight"]).at(..., None).broadcast(y.at(ALL, 0).shape),
        )
        graph.call(copy, y.at(ALL, slice(1, None)), x)

        def backward(dy: Tensor, wants_dx: bool) -> Tensor:
            _sum_over_samples(graph, self._declared["weight"], dy.at(ALL, 0))
            dx = graph.like(x)
            graph.call(copy, dx, dy.at(ALL, slice(1, None)))
            return dx

        return y, backward


class FirstToken(Layer):
    """Keeps the first token alone."""

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) != 2:
            raise ShapeError(f"takes samples of (tokens, features) but receives the shape {shape}.")
        return shape[1:]

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        y = graph.empty(x.shape[2:-1])
        graph.call(copy, y, x.at(ALL, 0))

        def backward(dy: Tensor, wants_dx: bool) -> Tensor:
            dx = graph.like(x)
            graph.call(fill, dx)
            graph.call(copy, dx.at(ALL, 0), dy)
            return dx

        return y, backward
