"""Learning rates that change with the step."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from sprat.arrays import Array, real_number, whole_number


@dataclass(frozen=True)
class Cosine:
    """A straight rise to `peak` over the first `warmup` of the steps, then half a cosine down to `floor`.

    It spans each call of `fit`. Given `steps`, it spans that many of the trainer's steps instead.
    """

    peak: float
    warmup: float = 0.0
    floor: float = 0.0
    _: KW_ONLY
    steps: int | None = None

    def __post_init__(self) -> None:
        real_number(self.floor, "floor", 0, real_number(self.peak, "peak", 0))
        real_number(self.warmup, "warmup, a fraction of the steps,", 0, 1)
        if self.steps is not None:
            whole_number(self.steps, "steps")

    def __call__(self, step: Any, steps: int | None = None) -> Any:
        """The rate at a step or an array of them, counted from 0."""
        steps = self.steps or steps
        if steps is None:
            raise ValueError("Outside fit, Cosine cannot know how long training lasts. Give it steps=.")
        rising = round(self.warmup * steps)
        progress = np.minimum((step - rising) / max(steps - rising, 1), 1)
        falling = self.floor + (self.peak - self.floor) * (1 + np.cos(math.pi * progress)) / 2
        return np.where(step < rising, self.peak * (step + 1) / max(rising, 1), falling)[()]


Rate = float | Cosine | Callable[[int], float]


def rates(lr: Rate, steps: range, fit: range | None) -> float | Array:
    """The rates for some of a trainer's steps, during a fit that takes the steps `fit`."""
    if isinstance(lr, Cosine):
        first = fit.start if fit and lr.steps is None else 0
        return np.asarray(lr(np.arange(steps.start - first, steps.stop - first), len(fit) if fit else None))
    if callable(lr):
        return np.array(
            [real_number(float(lr(step)), f"The learning rate at step {step}", 0) for step in steps]
        )
    return lr
