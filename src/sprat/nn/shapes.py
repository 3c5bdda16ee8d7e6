"""Following a sample's shape through a model, before anything is compiled."""

import inspect
import math
from collections.abc import Iterator, Sequence

import numpy as np

from sprat.arrays import Array, as_numbers
from sprat.compiler import Shape
from sprat.nn.layer import Layer, ShapeError

MOST_VALUES = 1 << 27  # in one sample, at any layer


def call_forward(layer: Layer, x: Array, training: bool) -> Array:
    """A user's `forward` may take `training` or not."""
    takes_mode = len(inspect.signature(layer.forward).parameters) > 1
    y = layer.forward(x, training=training) if takes_mode else layer.forward(x)
    y = as_numbers(y, f"What {type(layer).__name__}.forward returns")
    if y.ndim < 2 or len(y) != len(x):
        raise ValueError(
            f"{type(layer).__name__}.forward must return one row for each of {len(x)} samples, not {y.shape}."
        )
    return y


def shape_after(layer: Layer, shape: Shape) -> Shape:
    if not layer.is_users:
        return layer.output_shape(shape)
    # Only a trial can tell. It is made once, so that it never comes between a forward and its backward.
    known: dict[Shape, Shape] = vars(layer).setdefault("_shapes", {})
    if shape not in known:
        with np.errstate(all="ignore"):
            known[shape] = call_forward(layer, np.ones((2, *shape), np.float32), False).shape[1:]
    return known[shape]


def chain_shapes(layers: Sequence[Layer], shape: Shape) -> list[Shape]:
    """The input's shape, then each layer's output."""
    shapes = [shape]
    for index, layer in enumerate(layers):
        try:
            shapes.append(shape_after(layer, shapes[-1]))
        except ShapeError as error:
            joint = ": " if str(error).startswith("Layer ") else " "
            raise ShapeError(f"Layer {index} ({type(layer).__name__}){joint}{error}") from None
        if math.prod(shapes[-1]) > MOST_VALUES:
            raise ValueError(
                f"Layer {index} gives samples of shape {shapes[-1]}, past {MOST_VALUES:,} values."
            )
    return shapes


def all_shapes(layers: Sequence[Layer], shape: Shape) -> Iterator[tuple[Layer, Shape]]:
    """Every layer that holds no others, with the shape of its output."""
    shapes = chain_shapes(layers, shape)
    for layer, before, after in zip(layers, shapes, shapes[1:], strict=False):
        if layer.is_users or not layer.branches():
            yield layer, after
        else:
            for branch in layer.branches().values():
                yield from all_shapes(branch, before)


def check_batch(shape: Shape) -> None:
    if len(shape) < 2:
        raise ValueError(
            f"The input has the shape {shape}, but needs an axis of samples and one of features. "
            "Use x[None] for one sample, or x[:, None] for samples of one feature."
        )
    if not 0 < math.prod(shape[1:]) <= MOST_VALUES:
        raise ValueError(f"A sample needs from 1 to {MOST_VALUES:,} values, but has the shape {shape[1:]}.")
