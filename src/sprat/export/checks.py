"""What every export asks of a model."""

from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.compiler import Shape
from sprat.nn import Layer, Sequential
from sprat.nn.model_file import named_parameters
from sprat.nn.sequential import checked_shape


def exportable_shape(model: Sequential) -> Shape:
    """The shape of a sample, once the model is known to be whole."""
    if not isinstance(model, Sequential):
        raise TypeError(f"The model must be an nn.Sequential, not {type(model).__name__}.")
    for path, layer in model.walk():
        if layer.is_users:
            raise TypeError(
                f"{place(path, layer)} runs in Python, so it cannot be exported. Use built-in layers."
            )
    if model.input_shape is None:
        raise ValueError("The model has no input_shape yet. Train it, or set model.input_shape.")
    shape = checked_shape(model.input_shape)
    model.output_shape(shape)
    for name, parameter in named_parameters(model).items():
        if not np.isfinite(parameter.value).all():
            raise ValueError(f"The weight {name} is not finite. Train again, with a lower learning rate.")
    return shape


def place(path: str, layer: Layer) -> str:
    """How messages name a layer."""
    return f"{'Layer ' + path.rstrip('.') if path else 'The model'} ({type(layer).__name__})"


def answers(model: Sequential, x: Array) -> Array:
    """What an export's output must be."""
    return model.predict(x) if model._task == "values" else model.predict_proba(x)


def is_same_sample(found: Shape, wanted: Shape) -> bool:
    """Axes of length 1 may be added or left out."""
    return [n for n in found if n != 1] == [n for n in wanted if n != 1]


def class_names(model: Sequential, output: Shape) -> list[Any]:
    """A name for each class. Those without one keep their number."""
    count = {"classes": output[-1], "binary": 2}.get(model._task, 0)
    known = [
        name.item() if isinstance(name, np.generic) else name for name in list(model.classes or [])[:count]
    ]
    return [*known, *range(len(known), count)]
