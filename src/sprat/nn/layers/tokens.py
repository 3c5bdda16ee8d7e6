"""The layers around a vision transformer's blocks. Samples are `(tokens, features)`."""

from typing import Any

import numpy as np

from sprat.arrays import whole_number
from sprat.graph.node import ShapeError
from sprat.graph.operations.pool import extents
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter, Weight, small


class Patches(Layer):
    """Cuts an image into squares, row by row, each flattened in y, x, channel order as in patch records."""

    def __init__(self, size: int) -> None:
        self.size = whole_number(size, "size")

    def call(self, x: Any) -> Any:
        (rows, columns), size = extents((x[..., None] if x.ndim == 3 else x).shape[1:], 2), self.size
        if rows % size or columns % size:
            raise ShapeError(f"cannot cut {rows} x {columns} pixels into whole patches of {size}.")
        squares = x.reshape(len(x), rows // size, size, columns // size, -1).swapaxes(2, 3)
        return squares.reshape(len(x), rows * columns // size**2, -1)


class Positions(Layer):
    """Adds a learned vector to each token. `weight` is `(tokens, features)`, with std 0.02 at first."""

    weight = Weight()

    def __init__(self, tokens: int, features: int) -> None:
        self.tokens, self.features = whole_number(tokens, "tokens"), whole_number(features, "features")
        self._declared = {"weight": Parameter((self.tokens, self.features), small)}

    def call(self, x: Any) -> Any:
        if x.shape[1:] != self.weight.shape:
            raise ShapeError(f"takes samples of shape {self.weight.shape} but receives {x.shape[1:]}.")
        return x + self.weight


class ClassToken(Layer):
    """Puts a learned token, `weight`, before the others."""

    weight = Weight()

    def __init__(self, features: int) -> None:
        self.features = whole_number(features, "features")
        self._declared = {"weight": Parameter((self.features,), small)}

    def call(self, x: Any) -> Any:
        if x.shape[2:] != self.weight.shape:
            raise ShapeError(
                f"takes samples of (tokens, {self.features}) but receives the shape {x.shape[1:]}."
            )
        return np.concatenate([np.broadcast_to(self.weight, (len(x), 1, self.features)), x], axis=1)


class FirstToken(Layer):
    """Keeps the first token alone."""

    def call(self, x: Any) -> Any:
        if x.ndim != 3:
            raise ShapeError(f"takes samples of (tokens, features) but receives the shape {x.shape[1:]}.")
        return x[:, 0]
