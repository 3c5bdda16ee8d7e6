"""Saving and loading models. The format is in docs/formats.md."""

from typing import Any

from sprat import nn
from sprat.arrays import Array
from sprat.files import PathLike
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter
from sprat.nn.sequential import Sequential, checked_shape
from sprat.nn.targets import TASKS
from sprat.tensor_file import read_tensors, write_tensors

VERSION = 1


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
    facts = {name: getattr(model, name) for name in ("task", "input_shape", "classes", "metadata")}
    weights = {name: parameter.value for name, parameter in named_parameters(model).items()}
    write_tensors(path, "model", VERSION, {"model": describe(model), **facts}, weights)


def load(path: PathLike) -> Sequential:
    """The model that `save` wrote. Opening a file never runs code from it."""
    description, weights = read_tensors(path, "model", VERSION)
    try:
        return _restore(description, weights)
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is not a valid model: {error}") from None


def _restore(description: dict[str, Any], weights: dict[str, Array]) -> Sequential:
    model = _build(description["model"], built_in_layers())
    if not isinstance(model, Sequential) or description["task"] not in TASKS:
        raise ValueError("it is not a Sequential with a known task")
    # Parameters take memory only from here on, so a file cannot ask for more than it holds.
    parameters = named_parameters(model)
    for name in parameters.keys() | weights.keys():
        wanted, found = (table[name].shape if name in table else "none" for table in (parameters, weights))
        if wanted != found:
            raise ValueError(f"its layers need the shape {wanted} for {name}, and it has {found}")
    for name, parameter in parameters.items():
        parameter.value[...] = weights[name]
    model.task, model.classes, model.metadata = (
        description["task"],
        description["classes"],
        description["metadata"],
    )
    model.input_shape = description["input_shape"] and checked_shape(description["input_shape"])
    return model
