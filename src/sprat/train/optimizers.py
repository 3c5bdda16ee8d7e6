"""Optimizers hold settings only. Their state belongs to the Trainer, so one can serve many models."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

from sprat.arrays import real_number
from sprat.graph.variable import made_once
from sprat.kernels.update import AdamRule, Rule, SgdRule
from sprat.nn.settings import arguments_of
from sprat.train.schedules import Rate

_LIMITS = {"lr": math.inf, "weight_decay": math.inf, "momentum": 1.0, "eps": math.inf}


class Optimizer(ABC):
    """Settings may be changed between steps."""

    lr: Rate
    weight_decay: float

    @abstractmethod
    def lower(self) -> tuple[Rule, list[float]]:
        """The update rule, and the numbers that it takes at run time."""

    @made_once
    def lowered(self) -> tuple[Rule, list[float]]:
        return self.lower()

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "lowered"}

    def __setattr__(self, name: str, value: Any) -> None:
        is_plain = type(self).__module__ == __name__  # a subclass elsewhere may keep more than its arguments
        if name not in vars(self) and is_plain and name not in (known := arguments_of(type(self))):
            raise AttributeError(f"{type(self).__name__} has no setting {name}, only {', '.join(known)}.")
        if name == "betas":
            value = tuple(real_number(beta, "Each of betas", 0, 1 - 1e-9) for beta in value)
            if len(value) != 2:
                raise ValueError(f"betas must be two numbers, not {value}.")
        elif name in _LIMITS and not (name == "lr" and callable(value)):
            value = real_number(value, name, 0, _LIMITS[name])
        if name != "lr":
            vars(self).pop("lowered", None)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings().items())
        return f"{type(self).__name__}({settings})"


class SGD(Optimizer):
    """v = momentum * v + g + weight_decay * w, then w -= lr * v."""

    def __init__(self, lr: Rate = 0.01, momentum: float = 0, weight_decay: float = 0) -> None:
        self.lr, self.momentum, self.weight_decay = lr, momentum, weight_decay

    def lower(self) -> tuple[Rule, list[float]]:
        return SgdRule(self.momentum > 0), [self.momentum, self.weight_decay]


class Adam(Optimizer):
    """Adam, with `weight_decay * w` added to the gradient."""

    _decays: ClassVar[Literal["gradient", "weight"]] = "gradient"

    def __init__(
        self,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        self.lr, self.betas, self.eps, self.weight_decay = lr, betas, eps, weight_decay

    def lower(self) -> tuple[Rule, list[float]]:
        logs = [math.log(max(beta, 1e-30)) for beta in self.betas]
        numbers = [1 - self.betas[0], 1 - self.betas[1], *logs, self.eps, self.weight_decay]
        return AdamRule(self._decays if self.weight_decay else "none"), numbers


class AdamW(Adam):
    """Adam, with each weight first multiplied by `1 - lr * weight_decay`."""

    _decays = "weight"

    def __init__(
        self,
        lr: Rate = 1e-3,
        weight_decay: float = 0.01,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        super().__init__(lr, betas, eps, weight_decay)
