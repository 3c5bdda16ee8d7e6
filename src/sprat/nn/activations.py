"""Activation layers."""

from typing import ClassVar

from sprat.arrays import real_number
from sprat.compiler import Tensor
from sprat.kernels import activation as functions
from sprat.kernels.channels import epilogue_backward
from sprat.kernels.softmax import softmax, softmax_backward
from sprat.nn.graph import Backward, Graph
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter


class Elementwise(Layer):
    _function: ClassVar[functions.Activation]

    @property
    def function(self) -> functions.Activation:
        return self._function

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        y, function = graph.like(x), self.function
        graph.call(functions.activate, y, x, function)

        def backward(dy: Tensor, wants_dx: bool) -> Tensor:
            graph.call(functions.activate_backward, dy, x, y, function)
            return dy

        return y, backward


def absorb_activation(graph: Graph) -> functions.Activation:
    """The next layer's function, if the current layer's kernel can apply it as it stores."""
    layer = graph.absorb(Elementwise, lambda layer: layer.function.fuses)
    return layer.function if layer else functions.Identity()


def lower_epilogue_backward(
    graph: Graph, dy: Tensor, y: Tensor, bias: Parameter | None, activation: functions.Activation
) -> None:
    """Takes dy back through an absorbed activation, in place, and sums the gradient of the bias before it."""
    db, is_linear = graph.gradient(bias), activation == functions.Identity()
    if db or not is_linear:
        # A linear layer's y is not needed, and may be long gone.
        graph.call(epilogue_backward, dy, db, dy if is_linear else y, activation)


def never_falls(layer: Layer) -> bool:
    return isinstance(layer, Elementwise) and layer.function.rises


class ReLU(Elementwise):
    """y = max(x, 0)."""

    _function = functions.Rectifier()


class LeakyReLU(Elementwise):
    """y = x where x > 0, and slope * x elsewhere."""

    def __init__(self, slope: float = 0.01) -> None:
        self.slope = real_number(slope, "slope")

    @property
    def function(self) -> functions.Activation:
        return functions.Rectifier(self.slope)


class Sigmoid(Elementwise):
    """y = 1 / (1 + exp(-x))."""

    _function = functions.Logistic()


class Tanh(Elementwise):
    """y = tanh(x)."""

    _function = functions.HyperbolicTangent()


class GELU(Elementwise):
    """y = x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2."""

    _function = functions.Gaussian()


class SiLU(Elementwise):
    """y = x sigmoid(x)."""

    _function = functions.Swish()


class UndoSoftmax(Elementwise):
    """For models whose last layer cannot be taken off."""

    _function = functions.Logit(binary=False)


class UndoSigmoid(Elementwise):
    _function = functions.Logit(binary=True)


class Softmax(Layer):
    """y = exp(x) / sum(exp(x)) over the last axis."""

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        y = graph.like(x)
        graph.call(softmax, y, x)

        def backward(dy: Tensor, wants_dx: bool) -> Tensor:
            graph.call(softmax_backward, dy, y)
            return dy

        return y, backward
