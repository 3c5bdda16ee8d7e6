"""The shapes of a model's inputs, as users give them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sprat.arrays import whole_number
from sprat.compiler import Shape
from sprat.graph.node import MOST_AXES, MOST_VALUES


def checked_shape(shape: Any) -> Any:
    """A sample's shape as a tuple. That of several inputs is a tuple of those."""
    lengths: list[Any] = [shape] if isinstance(shape, int | np.integer) else list(shape)
    if len(lengths) > 1 and all(isinstance(each, Sequence) and not isinstance(each, str) for each in lengths):
        return tuple(_lengths(each) for each in lengths)
    return _lengths(lengths)


def _lengths(lengths: Sequence[Any]) -> Shape:
    return tuple(whole_number(length, "Each length of input_shape") for length in lengths)


def each_shape(input_shape: Any) -> tuple[Shape, ...]:
    """One shape for each input."""
    shape = checked_shape(input_shape)
    return shape if shape and isinstance(shape[0], tuple) else (shape,)


def as_input_shape(shapes: tuple[Shape, ...]) -> Any:
    return shapes if len(shapes) > 1 else shapes[0]


def check_samples(shapes: Sequence[Shape], *, takes_numbers: bool) -> None:
    for shape in shapes:
        if not shape and not takes_numbers and len(shapes) == 1:
            raise ValueError(
                "The input has one axis, but needs an axis of samples and one of features. "
                "Use x[None] for one sample, or x[:, None] for samples of one feature."
            )
        if not 0 < math.prod(shape) <= MOST_VALUES or len(shape) > MOST_AXES:
            raise ValueError(
                f"A sample needs from 1 to {MOST_VALUES:,} values on up to {MOST_AXES} axes, but has "
                f"the shape {shape}."
            )
