"""Recurrent layers."""

import math
from functools import partial
from typing import Any, ClassVar

import numpy as np

from sprat.arrays import whole_number
from sprat.graph.formulas.cells import CELLS
from sprat.graph.operations import recurrent
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter, Weight, uniform


class Recurrent(Layer, named=False):
    """`weight` is `(in, gates * hidden)` and `recurrent_weight` `(hidden, gates * hidden)`, each with a bias.

    All are uniform within 1 / sqrt(hidden) at first. It gives the last state or, with `sequence`, every
    step's. A bidirectional layer joins those of a second pass from the end, with the `reverse_` weights.
    """

    _cell: ClassVar[str]
    weight, recurrent_weight, bias, recurrent_bias = Weight(), Weight(), Weight(), Weight()
    reverse_weight, reverse_recurrent_weight = Weight(), Weight()
    reverse_bias, reverse_recurrent_bias = Weight(), Weight()

    def __init__(
        self, in_features: int, hidden: int, *, sequence: bool = False, bidirectional: bool = False
    ) -> None:
        self.in_features = whole_number(in_features, "in_features")
        self.hidden = whole_number(hidden, "hidden")
        self.sequence, self.bidirectional = bool(sequence), bool(bidirectional)
        width = len(CELLS[self._cell].from_input) * self.hidden
        shapes = {
            "weight": (self.in_features, width),
            "recurrent_weight": (self.hidden, width),
            "bias": (width,),
            "recurrent_bias": (width,),
        }
        self._declared = {
            prefix + name: Parameter(shape, partial(uniform, 1 / math.sqrt(self.hidden)))
            for prefix in (("", "reverse_") if self.bidirectional else ("",))
            for name, shape in shapes.items()
        }

    def call(self, x: Any) -> Any:
        x = x[..., None] if x.ndim == 2 and self.in_features == 1 else x
        weights = list(self._declared.values())
        onward = x.through(recurrent.Recurrent(self._cell, self.sequence, reverse=False), *weights[:4])
        if not self.bidirectional:
            return onward
        back = x.through(recurrent.Recurrent(self._cell, self.sequence, reverse=True), *weights[4:])
        return np.concatenate([onward, back], axis=-1)


class GRU(Recurrent):
    """PyTorch's GRU on `(batch, time, in_features)`, with the gates r, z, n. See `Recurrent` for weights."""

    _cell = "gru"


class LSTM(Recurrent):
    """PyTorch's LSTM on `(batch, time, in_features)`, with the gates i, f, g, o.

    See `Recurrent` for weights.
    """

    _cell = "lstm"
