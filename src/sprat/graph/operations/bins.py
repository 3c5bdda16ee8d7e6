"""Numbers as their place among the edges of bins."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sprat.compiler import Shape
from sprat.graph.node import Node, Op, ShapeError


@dataclass(frozen=True)
class Bins(Op):
    """Takes x, and each bin's start and one over its width, as `[bin, column]`."""

    columns: tuple[int, ...]
    stays_in_float = True  # a bin may be narrower than a step of int8

    def shape(self, x: Node, starts: Node, _: Node) -> Shape:
        if len(x.shape) != 1 or x.size <= max(self.columns):
            raise ShapeError(f"needs a vector with the column {max(self.columns)}, but receives {x.shape}.")
        return (x.size + starts.size,)

    def formula(self, x: Any, starts: Any, slopes: Any) -> Any:
        ramps = np.clip((x[:, list(self.columns)][:, None] - starts) * slopes, 0, 1)
        return np.concatenate([x, ramps.reshape(len(x), -1)], -1)
