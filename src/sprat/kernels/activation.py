"""Elementwise activation functions and their slopes."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from sprat.compiler import Tensor, Value, each, fma, maximum, merged, minimum, where
from sprat.kernels import maths


@dataclass(frozen=True)
class Activation(ABC):
    @property
    def rises(self) -> bool:
        """Whether it never falls, so that it may wait until after a max-pool."""
        return False

    @property
    def fuses(self) -> bool:
        """Whether it is cheap and finds its slope from y, so that x need not be stored."""
        return False

    @property
    def needs_input(self) -> bool:
        """Whether `chain` needs x. Otherwise it may be given y in its place."""
        return not self.fuses

    @abstractmethod
    def apply(self, x: Value) -> Value: ...

    @abstractmethod
    def chain(self, dy: Value, x: Value, y: Value) -> Value:
        """dL/dx. Loads of x or y that it leaves unused cost nothing."""


@dataclass(frozen=True)
class Identity(Activation):
    def apply(self, x: Value) -> Value:
        return x

    def chain(self, dy: Value, x: Value, y: Value) -> Value:
        return dy


LINEAR = Identity()


@dataclass(frozen=True)
class Rectifier(Activation):
    slope: float = 0.0

    @property
    def rises(self) -> bool:
        return self.slope >= 0

    @property
    def fuses(self) -> bool:
        return self.rises

    def apply(self, x: Value) -> Value:
        return where(x > 0.0, x, x * self.slope) if self.slope else maximum(x, 0)

    def chain(self, dy: Value, x: Value, y: Value) -> Value:
        return where(x > 0.0, dy, dy * self.slope if self.slope else 0.0)


@dataclass(frozen=True)
class Logistic(Activation):
    rises, needs_input = True, False

    def apply(self, x: Value) -> Value:
        return maths.sigmoid(x)

    def chain(self, dy: Value, x: Value, y: Value) -> Value:
        return dy * (y * (1.0 - y))


@dataclass(frozen=True)
class HyperbolicTangent(Activation):
    rises, needs_input = True, False

    def apply(self, x: Value) -> Value:
        return maths.tanh(x)

    def chain(self, dy: Value, x: Value, y: Value) -> Value:
        return dy * (1.0 - y * y)


@dataclass(frozen=True)
class Gated(Activation):
    """y = x * sigmoid(linear * x + cubic * x^3)."""

    linear: ClassVar[float]
    cubic: ClassVar[float]

    def apply(self, x: Value) -> Value:
        return x * maths.sigmoid(x * fma(x * x, self.cubic, self.linear) if self.cubic else x)

    def chain(self, dy: Value, x: Value, y: Value) -> Value:
        gate = where(abs(x) > 1e-20, y / x, 0.5)  # in a third of the time that the sigmoid takes
        inner_slope = fma(x * x, 3 * self.cubic, self.linear) if self.cubic else 1.0
        return dy * fma(y * (1.0 - gate), inner_slope, gate)


@dataclass(frozen=True)
class Swish(Gated):
    linear, cubic = 1.0, 0.0


@dataclass(frozen=True)
class Gaussian(Gated):
    """GELU's tanh form, written with a sigmoid: (1 + tanh(u)) / 2 = sigmoid(2 u)."""

    linear = 2 * math.sqrt(2 / math.pi)
    cubic = linear * 0.044715


@dataclass(frozen=True)
class Softplus(Activation):
    rises = True

    def apply(self, x: Value) -> Value:
        return maximum(x, 0) + maths.log1p(maths.exp(-abs(x)))

    def chain(self, dy: Value, x: Value, y: Value) -> Value:
        return dy * maths.sigmoid(x)


@dataclass(frozen=True)
class Clamp(Activation):
    low: float
    high: float
    rises = fuses = True

    def apply(self, x: Value) -> Value:
        return minimum(maximum(x, self.low), self.high)

    def chain(self, dy: Value, x: Value, y: Value) -> Value:
        return where((y > self.low) & (y < self.high), dy, 0.0)


@dataclass(frozen=True)
class HardGated(Activation):
    def apply(self, x: Value) -> Value:
        return x * Clamp(0.0, 6.0).apply(x + 3.0) * (1 / 6)

    def chain(self, dy: Value, x: Value, y: Value) -> Value:
        return where(x <= -3.0, 0.0, where(x < 3.0, dy * fma(x, 1 / 3, 0.5), dy))


@dataclass(frozen=True)
class Logit(Activation):
    """Undoes a softmax or, with `binary`, a sigmoid, as far as float32 probabilities allow."""

    binary: bool

    def apply(self, x: Value) -> Value:
        odds = maximum(x, 1e-30) / maximum(1.0 - x, 1e-7) if self.binary else maximum(x, 1e-30)
        return maths.log(odds)

    def chain(self, dy: Value, x: Value, y: Value) -> Value:
        return dy / maximum(x * (1.0 - x) if self.binary else x, 1e-30)


def activate(y: Tensor, x: Tensor, activation: Activation) -> None:
    y, x = merged(y, x)
    for at in each(y.shape):
        y[at] = activation.apply(x[at])
