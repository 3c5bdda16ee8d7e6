"""Following a sample's shape through a model, before anything is compiled."""

import copy
import inspect
import math
from collections.abc import Iterator, Sequence

import numpy as np

from sprat.arrays import Array, as_numbers
from sprat.compiler import Shape
from sprat.nn.layer import Layer, ShapeError

MOST_VALUES = 1 << 27  # in one sample, at any layer
MOST_AXES = 32


def call_forward(layer: Layer, x: Array, training: bool) -> Array:
    """A user's `forward` may take `training` or not."""
    mode = list(inspect.signature(layer.forward).parameters.values())[1:2]
    if mode and mode[0].kind in (mode[0].KEYWORD_ONLY, mode[0].VAR_KEYWORD):
        y = layer.forward(x, training=training)
    else:
        y = layer.forward(x, training) if mode else layer.forward(x)
    y = as_numbers(y, f"What {type(layer).__name__}.forward returns")
    if y.ndim < 2 or len(y) != len(x):
        raise ValueError(
            f"{type(layer).__name__}.forward must return one row for each of {len(x)} samples, not {y.shape}."
        )
    return y


def shape_after(layer: Layer, shape: Shape) -> Shape:
    if not layer.is_users:
        return layer.output_shape(shape)
    known: dict[Shape, Shape] = vars(layer).setdefault("_shapes", {})
    if shape not in known:
        # Only a trial can tell. A copy makes it, so that the layer learns nothing from made-up input.
        trial, ones = _copied(layer), np.ones((2, *shape), np.float32)
        with np.errstate(all="ignore"):
            known[shape] = call_forward(trial, ones.copy(), False).shape[1:]
            if len(trial.collect_params()) != len(layer.collect_params()):
                call_forward(layer, ones, False)  # it makes its weights on first use
    return known[shape]


def _copied(layer: Layer) -> Layer:
    try:
        return copy.deepcopy(layer)
    except TypeError:  # it holds something like a file or a lock
        return copy.copy(layer)


def chain_shapes(layers: Sequence[Layer], shape: Shape) -> list[Shape]:
    """The input's shape, then each layer's output."""
    shapes = [shape]
    for index, layer in enumerate(layers):
        try:
            shapes.append(shape_after(layer, shapes[-1]))
            check_size(shapes[-1], "gives samples")
        except ShapeError as error:
            joint = ": " if str(error).startswith("Layer ") else " "
            raise ShapeError(f"Layer {index} ({type(layer).__name__}){joint}{error}") from None
    return shapes


def check_size(shape: Shape, what: str) -> None:
    """For a layer's output, and for anything larger that it makes on the way."""
    if len(shape) > MOST_AXES or math.prod(shape) > MOST_VALUES:
        raise ShapeError(f"{what} of shape {shape}, past {MOST_VALUES:,} values or {MOST_AXES} axes.")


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
    if not 0 < math.prod(shape[1:]) <= MOST_VALUES or len(shape) > 1 + MOST_AXES:
        raise ValueError(
            f"A sample needs from 1 to {MOST_VALUES:,} values on up to {MOST_AXES} axes, "
            f"but has the shape {shape[1:]}."
        )
