"""Layers that only rearrange or repeat a sample's values."""

import math
from typing import Any

import numpy as np

from sprat.arrays import whole_number
from sprat.graph.node import ShapeError
from sprat.nn.layer import Layer


class Flatten(Layer):
    """Each sample as one axis, in C order: channels vary fastest."""

    def call(self, x: Any) -> Any:
        return x.reshape(len(x), -1)


class Reshape(Layer):
    """Each sample in another shape. One length may be -1, for whatever is left."""

    def __init__(self, *shape: Any) -> None:
        lengths = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
        self.shape = tuple(whole_number(length, "A length", -1) for length in lengths)
        if not self.shape or 0 in self.shape or self.shape.count(-1) > 1:
            raise ValueError(f"Reshape needs lengths above 0, and at most one -1, not {self.shape}.")

    def call(self, x: Any) -> Any:
        size = math.prod(x.shape[1:])
        lengths = [size // -math.prod(self.shape) if length == -1 else length for length in self.shape]
        if math.prod(lengths) != size:
            raise ShapeError(
                f"cannot make {self.shape} of the {size} values in a sample of shape {x.shape[1:]}."
            )
        return x.reshape(len(x), *lengths)


class Upsample(Layer):
    """Repeats each position of a signal or an image `factor` times along each axis, or one for each."""

    def __init__(self, factor: Any) -> None:
        is_one = not isinstance(factor, tuple | list)
        self.factor = (
            whole_number(factor, "factor") if is_one else tuple(whole_number(n, "factor") for n in factor)
        )

    def call(self, x: Any) -> Any:
        _, *positions, channels = x.shape
        factors = (self.factor,) * len(positions) if isinstance(self.factor, int) else self.factor
        if not positions or len(factors) != len(positions):
            raise ShapeError(f"cannot repeat the positions of the shape {x.shape[1:]} by {self.factor}.")
        pairs = list(zip(positions, factors, strict=True))
        spaced = x.reshape(len(x), *[n for length in positions for n in (length, 1)], channels)
        copies = np.broadcast_to(spaced, (len(x), *[n for pair in pairs for n in pair], channels))
        return copies.reshape(len(x), *map(math.prod, pairs), channels)
