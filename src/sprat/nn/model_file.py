"""Opening a model file. The format is in docs/formats.md."""

from pathlib import Path

import numpy as np

from sprat.arrays import Array
from sprat.compiler.memory import aligned_copy
from sprat.files import PathLike, reading
from sprat.nn.module import Module
from sprat.nn.saving import VERSION, blank_model
from sprat.tensor_file import MALFORMED, cause, read_tensors


def load(path: PathLike) -> Module:
    """The model that `save` wrote. Opening a file never runs code from it."""
    try:
        description, tensors = read_tensors(path, "model", VERSION)
    except ValueError as error:
        if (kind := Path(path).suffix.lower()[1:]) in ("onnx", "tflite"):
            raise ValueError(f"{path} is not a Sprat model file. Open it with sprat.from_{kind}.") from error
        raise
    constants = {name: tensors.pop(name) for name in list(tensors) if name.startswith("constant/")}
    try:
        with reading(path):
            return _filled(blank_model(description, constants), tensors)
    except MALFORMED as error:
        raise ValueError(f"{path} is not a valid model: {cause(error)}") from None


def _filled(model: Module, weights: dict[str, Array]) -> Module:
    parameters = model.named_parameters()
    for name in sorted(parameters.keys() | weights.keys()):
        wanted, found = (table[name].shape if name in table else "none" for table in (parameters, weights))
        if wanted != found:
            raise ValueError(f"its layers need the shape {wanted} for {name}, and it has {found}")
        if weights[name].dtype != np.float32:  # the checksum does not cover the type
            raise ValueError(f"{name} is {weights[name].dtype}, not float32")
    for name, parameter in parameters.items():
        parameter.take_over(aligned_copy(weights.pop(name)))
    return model
