"""Layers that only change how a sample's values are seen."""

import math
from typing import Any

from sprat.arrays import whole_number
from sprat.compiler import Shape, Tensor
from sprat.nn.graph import Backward, Graph
from sprat.nn.layer import Layer, ShapeError


class View(Layer):
    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        y = x.reshape(x.shape[0], *self.output_shape(x.shape[1:-1]), x.shape[-1])
        return y, lambda dy, _: dy.reshape(*x.shape)


class Flatten(View):
    """Each sample as one axis, in C order: channels vary fastest."""

    def output_shape(self, shape: Shape) -> Shape:
        return (math.prod(shape),)


class Reshape(View):
    """Each sample in another shape. One length may be -1, for whatever is left."""

    def __init__(self, *shape: Any) -> None:
        lengths = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
        self.shape = tuple(whole_number(length, "A length", -1) for length in lengths)
        if not self.shape or 0 in self.shape or self.shape.count(-1) > 1:
            raise ValueError(f"Reshape needs lengths above 0, and at most one -1, not {self.shape}.")

    def output_shape(self, shape: Shape) -> Shape:
        size = math.prod(shape)
        result = tuple(size // -math.prod(self.shape) if length == -1 else length for length in self.shape)
        if math.prod(result) != size:
            raise ShapeError(f"cannot make {self.shape} of the {size} values in a sample of shape {shape}.")
        return result
