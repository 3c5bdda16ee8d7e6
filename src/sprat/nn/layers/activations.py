"""Activation layers."""

from typing import Any, ClassVar

import numpy as np

from sprat.arrays import real_number, whole_number
from sprat.graph.node import Op
from sprat.graph.operations import reduce
from sprat.graph.operations.elementwise import Activate, Map
from sprat.graph.operations.pool import Pool
from sprat.kernels import activation as functions
from sprat.nn.layer import Layer


class Elementwise(Layer, named=False):
    _function: ClassVar[functions.Activation]
    _is_along_last_axis = True

    @property
    def function(self) -> functions.Activation:
        return self._function

    def call(self, x: Any) -> Any:
        return x.through(self._ending)

    @property
    def _ending(self) -> Op:
        return Activate(self.function)


class ReLU(Elementwise):
    """y = max(x, 0)."""

    _function = functions.Rectifier()


class ReLU6(Elementwise):
    """y = min(max(x, 0), 6)."""

    _function = functions.Clamp(0.0, 6.0)


class Clip(Elementwise):
    """y = min(max(x, low), high).

    With `levels` it also rounds to so many evenly spaced values, as an imported int8 model does. Exports in
    float leave that out, and a trainer takes it off.
    """

    def __init__(self, low: float, high: float, *, levels: int | None = None) -> None:
        self.levels = None if levels is None else whole_number(levels, "levels", 2)
        self.low = real_number(low, "low")
        self.high = real_number(high, "high")
        if self.low >= self.high:
            raise ValueError(f"low must be below high, but they are {low} and {high}.")

    @property
    def function(self) -> functions.Activation:
        return functions.Clamp(self.low, self.high)

    def call(self, x: Any) -> Any:
        y = super().call(x)
        if self.levels is None:
            return y
        step = (self.high - self.low) / (self.levels - 1)
        level = (y - self.low) / step
        if isinstance(x.node.op, Pool):  # means often tie, and LiteRT rounds those away from the middle
            level = level + np.sign(level - self.levels // 2) * 2**-10
        rounded = np.trunc(level + 0.5) * step + self.low
        return rounded + (y - y.through(Map("stop_gradient")))  # the gradient passes as if unrounded


def rounding_clips(model: Layer) -> list[Clip]:
    return [layer for _, layer in model.walk() if isinstance(layer, Clip) and layer.levels]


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


class HardSwish(Elementwise):
    """y = x min(max(x + 3, 0), 6) / 6."""

    _function = functions.HardGated()


class Softmax(Layer):
    """y = exp(x) / sum(exp(x)) over the last axis."""

    _is_along_last_axis = True

    def call(self, x: Any) -> Any:
        return x.through(self._ending)

    @property
    def _ending(self) -> Op:
        return reduce.Softmax()
