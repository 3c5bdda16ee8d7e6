"""scikit-learn's Adam and SGD. Their penalty is shared among a batch's samples, and spares biases."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from sprat.compiler import Shape, Tensor, Value, fma
from sprat.kernels.matmul.product import Finish
from sprat.kernels.update import AdamRule, Rule
from sprat.train.optimizers import Optimizer


@dataclass(frozen=True)
class _AdamRule(AdamRule):
    def for_shape(self, shape: Shape) -> Rule:
        return AdamRule(self.decay if len(shape) > 1 else "none")

    def factors(self, lr: Value, age: Value, samples: Value, settings: Tensor) -> list[Value]:
        """Unlike in PyTorch, epsilon is added to a second moment that has not been corrected."""
        return [*super().factors(lr, age, samples, settings)[:3], settings[4], settings[5] / samples]


@dataclass(frozen=True)
class _SgdRule(Rule):
    """Settings: momentum, penalty, the gradient's scale. Unlike in PyTorch, the velocity holds the rate."""

    nesterov: bool
    decays: bool = True

    @property
    def moments(self) -> int:
        return 1

    def for_shape(self, shape: Shape) -> Rule:
        return dataclasses.replace(self, decays=len(shape) > 1)

    def factors(self, lr: Value, age: Value, samples: Value, settings: Tensor) -> list[Value]:
        return [-lr / settings[2], settings[0], settings[1] / samples]

    def finish(self, factors: Tensor) -> Finish:
        def update(g: Value, w: Tensor, velocity: Tensor) -> None:
            pull = (fma(w.value, factors[2], g) if self.decays else g) * factors[0]
            moved = velocity.value = fma(velocity.value, factors[1], pull)
            w.value += fma(moved, factors[1], pull) if self.nesterov else moved

        return update


class Solver(Optimizer):
    """Takes an estimator's settings. `scale` is the trainer's gradient as a multiple of scikit-learn's."""

    def __init__(self, estimator: Any, scale: float) -> None:
        self.lr = self.rate = estimator.learning_rate_init
        self.scale, self.weight_decay = scale, 0.0

    def end_epoch(self, samples_seen: int) -> None:
        pass

    def slows_down(self) -> bool:
        """Called when training no longer improves. Whether it goes on at a lower rate."""
        return False


class Adam(Solver):
    def __init__(self, estimator: Any, scale: float) -> None:
        super().__init__(estimator, scale)
        self.betas, self.eps = (estimator.beta_1, estimator.beta_2), estimator.epsilon * scale

    def lower(self) -> tuple[Rule, list[float]]:
        logs = [math.log(max(beta, 1e-30)) for beta in self.betas]
        numbers = [1 - self.betas[0], 1 - self.betas[1], *logs, self.eps, self.weight_decay * self.scale]
        return _AdamRule("gradient" if self.weight_decay else "none"), numbers


class Sgd(Solver):
    def __init__(self, estimator: Any, scale: float) -> None:
        super().__init__(estimator, scale)
        self.momentum, self.nesterov = estimator.momentum, bool(estimator.nesterovs_momentum)
        self.schedule, self.power = estimator.learning_rate, estimator.power_t

    def lower(self) -> tuple[Rule, list[float]]:
        return _SgdRule(self.nesterov), [self.momentum, self.weight_decay * self.scale, self.scale]

    def end_epoch(self, samples_seen: int) -> None:
        if self.schedule == "invscaling":
            self.lr = self.rate / (samples_seen + 1) ** self.power

    def slows_down(self) -> bool:
        if self.schedule != "adaptive" or self.rate <= 1e-6:
            return False
        self.lr = self.rate = self.rate / 5
        return True


SOLVERS: dict[str, type[Solver]] = {"adam": Adam, "sgd": Sgd}
