"""Writing a model file."""

from typing import Any

from sprat.arrays import Array, stored_classes
from sprat.files import PathLike
from sprat.graph.node import Graph
from sprat.graph.rewrites.modes import MODEL_TASKS
from sprat.graph.tracing.trace import digest
from sprat.nn.description import Description, build, describe, kind_of
from sprat.nn.layer import Layer
from sprat.nn.recording import Recorder
from sprat.nn.settings import DESCRIPTIVE
from sprat.nn.shapes import as_input_shape, checked_shape, each_shape
from sprat.tensor_file import MALFORMED, cause, write_tensors

VERSION = 2  # a model without formulas is written as version 1, which older releases open too


def has_formulas(model: Layer) -> bool:
    return any(layer.is_formula for _, layer in model.walk())


def graph_digest(model: Layer, graph: Graph) -> str:
    return digest(graph, {parameter: name for name, parameter in model.named_parameters().items()})


def save(model: Any, path: PathLike) -> None:
    for place, layer in model.walk():
        _check_storable(layer, place)
    description = {name: getattr(model, name) for name in DESCRIPTIVE}
    graph, constants = None, dict[str, Array]()
    if has_formulas(model):
        if model.shapes is None:
            raise ValueError(
                "A formula is saved as it is traced. Run the model once, or set model.input_shape."
            )
        graph, description["input_shape"] = model.graph(model.shapes), as_input_shape(model.shapes)
        architecture, constants = _with_formulas(model, graph)
    else:
        architecture = describe(model)
    description = {"model": architecture, **description}
    try:
        twin = blank_model(description, constants)  # what could not be loaded is not saved
        if graph and graph_digest(twin, twin.graph(model.shapes)) != graph_digest(model, graph):
            raise ValueError("one of its modules computes different things for inputs of the same shape")
    except MALFORMED as error:
        raise ValueError(f"The model cannot be saved: {cause(error)}") from None
    weights = {name: parameter.array for name, parameter in model.named_parameters().items()}
    write_tensors(path, "model", VERSION if graph else 1, description, weights | constants)


def as_loaded(model: Any) -> Any:
    """A model with formulas as `sprat.load` would give it, which holds none of its code."""
    architecture, constants = _with_formulas(model, model.graph(model.shapes))
    twin = blank_model({"model": architecture, **{k: getattr(model, k) for k in DESCRIPTIVE}}, constants)
    twin.load_state_dict(model.state_dict())
    return twin


def _check_storable(layer: Layer, place: str) -> None:
    kind = Layer.kinds.get(kind_of(layer))
    is_chain = kind is Layer.kinds["Sequential"] and not layer.is_users
    if not (type(layer) is kind or is_chain or kind_of(layer) == "Formula"):
        raise TypeError(
            f"Layer {place.rstrip('.')} ({type(layer).__name__}) is your own code, which a model file never "
            "holds. Write it as an nn.Module, store the arrays of state_dict() yourself, or pickle the "
            "model."
        )


def _with_formulas(model: Layer, graph: Graph) -> tuple[Description, dict[str, Array]]:
    paths = {id(member): path for path, member in model.named_members().items()}

    def name(member: Any) -> Any:
        if id(member) in paths:
            return paths[id(member)]
        if not isinstance(member, Layer):
            raise ValueError(
                f"The model cannot be saved: a formula reads a {member!r} that is in no attribute of the "
                "model. Keep it on self, in an nn.Module."
            )
        for _, layer in member.walk():
            _check_storable(layer, "inside a formula")
        return describe(member, recorder.formulas)

    recorder = Recorder(graph, name)
    return describe(model, recorder.formulas), recorder.constants


def blank_model(description: Description, constants: dict[str, Array]) -> Any:
    """The model without its weights. One with formulas is traced, which checks each of their steps."""
    model: Any = build(description["model"], constants)
    if not hasattr(type(model), "predict"):
        raise ValueError("it is a single layer, and not a model")
    task, shape, classes, model.metadata = (description[name] for name in DESCRIPTIVE)
    if task not in MODEL_TASKS:
        raise ValueError(f"its task is {task!r}, and not one of {MODEL_TASKS}")
    if classes is not None and not hasattr(classes, "__len__"):
        raise ValueError(f"its classes are {classes!r}, and not a list")
    model.task, model.classes = task, stored_classes(classes)
    model.input_shape = None if shape is None else checked_shape(shape)
    if has_formulas(model):
        model.graph(each_shape(shape))
    return model
