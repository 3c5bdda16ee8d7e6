"""The dense layer."""

from typing import Any

from sprat.arrays import whole_number
from sprat.graph.operations import dense
from sprat.nn.layer import Layer
from sprat.nn.parameter import Weight, glorot, weight_and_bias


class Dense(Layer):
    """y = x @ weight + bias on the last axis. `weight` is `(in, out)`, Glorot-uniform at first.

    >>> Dense(4, 3).weight.shape
    (4, 3)
    """

    weight = Weight()
    bias = Weight()
    _is_along_last_axis = True

    def __init__(self, in_features: int, out_features: int, *, bias: bool = True) -> None:
        shape = whole_number(in_features, "in_features"), whole_number(out_features, "out_features")
        self._declared = weight_and_bias(shape, glorot, bias)

    @property
    def in_features(self) -> int:
        return self._declared["weight"].shape[0]

    @property
    def out_features(self) -> int:
        return self._declared["weight"].shape[1]

    def call(self, x: Any) -> Any:
        return x.through(dense.Dense(), *self._declared.values())
