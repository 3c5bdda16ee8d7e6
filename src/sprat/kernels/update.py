"""Optimizers' arithmetic, as in PyTorch.

Learning rate and other numbers arrive at run time, so that a search over them compiles nothing.
A rule turns them into `factors` once a step, and is then applied wherever a gradient is summed.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from sprat.compiler import F32, Shape, Tensor, Value, fma, lanes, merged, minimum, sqrt
from sprat.kernels.batch import STEPS_BEFORE, Batch
from sprat.kernels.maths import expm1
from sprat.kernels.matmul.product import Finish, assign, matmul
from sprat.kernels.reduce import total

MOST_FACTORS = 8  # and settings. `Averaging` takes the last of each.
RATES = 4096  # learning rates in the ring that Python fills ahead of a run


@dataclass(frozen=True)
class Rule(ABC):
    @property
    @abstractmethod
    def moments(self) -> int:
        """Arrays of state for each parameter."""

    @abstractmethod
    def factors(self, lr: Value, age: Value, samples: Value, settings: Tensor) -> list[Value]:
        """`age` counts this parameter's updates, from 1, and `samples` those of the step's batch."""

    @abstractmethod
    def finish(self, factors: Tensor) -> Finish:
        """A function of a gradient, the weight's cell and those of its moments."""

    def for_shape(self, shape: Shape) -> "Rule":
        """The rule for one parameter, with the same factors."""
        return self


@dataclass(frozen=True)
class SgdRule(Rule):
    """Settings: momentum, weight decay."""

    momentum: bool

    @property
    def moments(self) -> int:
        return int(self.momentum)

    def factors(self, lr: Value, age: Value, samples: Value, settings: Tensor) -> list[Value]:
        return [-lr, settings[0], settings[1]]

    def finish(self, factors: Tensor) -> Finish:
        def update(g: Value, w: Tensor, velocity: Tensor | None = None) -> None:
            g = fma(w.value, factors[2], g)
            if velocity:
                g = velocity.value = fma(velocity.value, factors[1], g)
            w.value = fma(g, factors[0], w.value)

        return update


@dataclass(frozen=True)
class AdamRule(Rule):
    """Settings: 1 - beta1, 1 - beta2, log beta1, log beta2, eps, weight decay."""

    decay: Literal["none", "gradient", "weight"]
    moments: ClassVar[int] = 2

    def factors(self, lr: Value, age: Value, samples: Value, settings: Tensor) -> list[Value]:
        first, second = -expm1(age * settings[2]), sqrt(-expm1(age * settings[3]))
        decay = 1.0 - lr * settings[5] if self.decay == "weight" else settings[5]
        # The second moment's correction is moved out of the denominator.
        return [settings[0], settings[1], -lr * second / first, settings[4] * second, decay]

    def finish(self, factors: Tensor) -> Finish:
        first, second, rate, eps, decay = (factors[k] for k in range(5))

        def update(g: Value, w: Tensor, m: Tensor, v: Tensor) -> None:
            weight, mean, square = w.value, m.value, v.value
            g = fma(weight, decay, g) if self.decay == "gradient" else g
            mean = m.value = fma(g - mean, first, mean)
            square = v.value = fma(fma(g, g, -square), second, square)
            root = sqrt(square) + eps
            w.value = fma(mean / root, rate, weight * decay if self.decay == "weight" else weight)

        return update


@dataclass(frozen=True)
class Averaging(Rule):
    """Another rule, and then the running average of the weight. Its setting is the log of the decay.

    Like Adam's moments, the average is corrected for its start, so the first weights have no part in it.
    """

    inner: Rule

    @property
    def moments(self) -> int:
        return self.inner.moments + 1

    def for_shape(self, shape: Shape) -> Rule:
        return Averaging(self.inner.for_shape(shape))

    def factors(self, lr: Value, age: Value, samples: Value, settings: Tensor) -> list[Value]:
        own, decay = self.inner.factors(lr, age, samples, settings), settings[MOST_FACTORS - 1]
        return [*own, *[expm1(decay) / expm1(age * decay)] * (MOST_FACTORS - len(own))]

    def finish(self, factors: Tensor) -> Finish:
        inner, share = self.inner.finish(factors), factors[MOST_FACTORS - 1]

        def update(g: Value, w: Tensor, *state: Tensor) -> None:
            *moments, average = state
            inner(g, w, *moments)
            average.value = fma(w.value - average.value, share, average.value)

        return update


def prepare(
    factors: Tensor, rates: Tensor, settings: Tensor, batch: Batch, missed: Tensor | None, rule: Rule
) -> None:
    """`missed` counts the steps during which the parameters were frozen."""
    steps = batch.control[STEPS_BEFORE] + batch.step + 1
    age = (steps - missed.value if missed else steps).astype(F32)
    for k, factor in enumerate(
        rule.factors(rates[batch.step % RATES], age, batch.size().astype(F32), settings)
    ):
        factors[k] = factor


def _finish(factors: Tensor | None, rule: Rule | None) -> Finish:
    return rule.finish(factors) if rule and factors else assign


def update_from_sums(
    slots: tuple[Tensor, ...], parts: Tensor, scale: Tensor | None, factors: Tensor | None, rule: Rule | None
) -> None:
    """Add up `parts[shard, k]` in a fixed order, and apply a rule. Without one, store the gradient."""
    finish = _finish(factors, rule)
    for k in lanes(parts.shape[1]):
        gradient = sum((parts[shard, k] for shard in range(1, parts.shape[0])), parts[0, k])
        finish(gradient * scale.value if scale else gradient, *[slot.at(k) for slot in slots])


def update_from_product(
    slots: tuple[Tensor, ...], x: Tensor, dy: Tensor, factors: Tensor | None, rule: Rule | None
) -> None:
    """A dense layer's update straight from the registers that sum its gradient over all shards."""
    matmul("sril,srol->io", slots, x, dy, _finish(factors, rule))


def add_squares(squares: Tensor, gradient: Tensor) -> None:
    (gradient,) = merged(gradient)
    squares.value += total(gradient.size, lambda k: gradient[k] * gradient[k])


def clipping_scale(scale: Tensor, squares: Tensor, limit: Tensor) -> None:
    scale.value = minimum(limit.value / (sqrt(total(squares.size, squares.__getitem__)) + 1e-6), 1.0)
