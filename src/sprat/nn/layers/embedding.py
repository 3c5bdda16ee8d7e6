"""The embedding layer."""

from functools import partial
from typing import Any

from sprat.arrays import whole_number
from sprat.graph.operations.lookup import LookUp
from sprat.graph.tracing.indexing import checked_indices
from sprat.kernels.lookup import MOST_ROWS
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter, Weight, normal


class Embedding(Layer):
    """Each integer from 0 to count - 1 becomes a row of `weight`, which is standard normal at first.

    >>> Embedding(10, 4).forward([[3, 9, 0]]).shape
    (1, 3, 4)
    """

    weight = Weight()
    _takes_numbers = _is_along_last_axis = True

    def __init__(self, count: int, features: int) -> None:
        self.count, self.features = whole_number(count, "count"), whole_number(features, "features")
        if self.count > MOST_ROWS:
            raise ValueError(f"count must be at most {MOST_ROWS:,}, not {count:,}.")
        self._declared = {"weight": Parameter((self.count, self.features), partial(normal, 1.0))}

    def call(self, x: Any) -> Any:
        return checked_indices(x, self.count).through(LookUp(), self.weight)
