"""The dropout layer."""

from typing import Any

from sprat.arrays import real_number
from sprat.graph.operations import random
from sprat.nn.layer import Layer


class Dropout(Layer):
    """In training, zeroes each value with probability p and scales the others by 1 / (1 - p)."""

    _is_along_last_axis = True

    def __init__(self, p: float) -> None:
        self.p = real_number(p, "p", 0, 1)

    def _structure(self, dials: dict[Any, float]) -> Any:
        dials[self] = self.p
        return self.p > 0

    def call(self, x: Any) -> Any:
        return x.through(random.Dropout(self.p))
