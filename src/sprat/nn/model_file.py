"""Saving and loading models. The format is in docs/formats.md."""

from typing import Any

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.compiler.memory import aligned_copy
from sprat.files import PathLike, reading
from sprat.nn.layer import DESCRIPTIVE, Layer
from sprat.nn.parameter import Parameter
from sprat.nn.sequential import Sequential, checked_shape
from sprat.nn.targets import TASKS
from sprat.tensor_file import MALFORMED, cause, read_tensors, write_tensors

VERSION = 1
MOST_LAYERS, MOST_DEPTH = 2000, 32


def built_in_layers() -> dict[str, type[Layer]]:
    """The layers that `sprat.nn` exports, without the presets, which are saved as a Sequential."""
    kinds = {name: getattr(nn, name) for name in nn.__all__ if name != "Layer"}
    return {
        name: kind for name, kind in kinds.items() if kind is Sequential or not issubclass(kind, Sequential)
    }


def describe(layer: Layer) -> dict[str, Any]:
    """A layer's architecture as plain JSON."""
    name = "Sequential" if isinstance(layer, Sequential) and not layer.is_users else type(layer).__name__
    description: dict[str, Any] = {"type": name, "trainable": bool(layer.trainable)}
    if not layer.is_users:
        description["settings"] = layer.settings()
        for prefix, branch in layer.branches().items():
            description[prefix.rstrip(".") or "layers"] = [describe(inner) for inner in branch]
    return description


def _build(description: dict[str, Any], kinds: dict[str, type[Layer]]) -> Layer:
    if description["type"] not in kinds:
        raise ValueError(f"it has a layer {description['type']!r} that this version of Sprat lacks")
    inside = [_build(inner, kinds) for inner in description.get("layers", ())]
    settings = dict(description["settings"])
    if "shortcut" in description:
        settings["shortcut"] = [_build(inner, kinds) for inner in description["shortcut"]]
    layer = kinds[description["type"]](*inside, *settings.pop("shape", ()), **settings)
    layer.trainable = bool(description["trainable"])
    return layer


def _check_extent(model: dict[str, Any]) -> None:
    """Compiling takes time for each layer, however few bytes describe it."""
    level, count = [model], 0
    for _ in range(MOST_DEPTH + 1):
        level = [inner for layer in level for key in ("layers", "shortcut") for inner in layer.get(key, ())]
        if (count := count + len(level)) > MOST_LAYERS:
            raise ValueError(f"it has more than {MOST_LAYERS:,} layers")
    if level:
        raise ValueError(f"its layers are nested more than {MOST_DEPTH} deep")


def named_parameters(model: Layer) -> dict[str, Parameter]:
    return {
        path + name: parameter for path, layer in model.walk() for name, parameter in layer._declared.items()
    }


def save(model: Sequential, path: PathLike) -> None:
    kinds = built_in_layers()
    for place, layer in model.walk():
        if layer.is_users or not (isinstance(layer, Sequential) or type(layer) in kinds.values()):
            raise TypeError(
                f"Layer {place.rstrip('.')} ({type(layer).__name__}) is your own code, which a model "
                "file never holds. Store the arrays of collect_params() yourself, or pickle the model."
            )
    description = {"model": describe(model), **{name: getattr(model, name) for name in DESCRIPTIVE}}
    try:
        _blank_model(description)  # what could not be loaded is not saved
    except MALFORMED as error:
        raise ValueError(f"The model cannot be saved: {cause(error)}") from None
    weights = {name: parameter.value for name, parameter in named_parameters(model).items()}
    write_tensors(path, "model", VERSION, description, weights)


def load(path: PathLike) -> Sequential:
    """The model that `save` wrote. Opening a file never runs code from it."""
    description, weights = read_tensors(path, "model", VERSION)
    try:
        with reading(path):
            return _filled(_blank_model(description), weights)
    except MALFORMED as error:
        raise ValueError(f"{path} is not a valid model: {cause(error)}") from None


def _blank_model(description: dict[str, Any]) -> Sequential:
    """Its parameters take no memory yet, so a file cannot ask for more than it holds."""
    _check_extent(description["model"])
    model = _build(description["model"], built_in_layers())
    if not isinstance(model, Sequential):
        raise ValueError("it is not a Sequential")
    task, shape, classes, model.metadata = (description[name] for name in DESCRIPTIVE)
    if task not in TASKS:
        raise ValueError(f"its task is {task!r}, and not one of {TASKS}")
    if classes is not None and not hasattr(classes, "__len__"):
        raise ValueError(f"its classes are {classes!r}, and not a list")
    model.task, model.classes = task, classes
    model.input_shape = None if shape is None else checked_shape(shape)
    return model


def _filled(model: Sequential, weights: dict[str, Array]) -> Sequential:
    parameters = named_parameters(model)
    for name in sorted(parameters.keys() | weights.keys()):
        wanted, found = (table[name].shape if name in table else "none" for table in (parameters, weights))
        if wanted != found:
            raise ValueError(f"its layers need the shape {wanted} for {name}, and it has {found}")
        if weights[name].dtype != np.float32:  # the checksum does not cover the type
            raise ValueError(f"{name} is {weights[name].dtype}, not float32")
    for name, parameter in parameters.items():
        parameter.value = aligned_copy(weights.pop(name))
    return model
