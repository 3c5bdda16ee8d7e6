"""All of a model's arrays, by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sprat.arrays import Array, as_numbers
from sprat.graph.variable import Variable
from sprat.nn.layer import Layer


def named_weights(model: Layer) -> dict[str, tuple[Array, Variable]]:
    """Every array that training changes, with the variable that the optimizer knows it by."""
    members = {"": model, **model.named_members()}
    found = {name: (each.array, each) for name, each in members.items() if isinstance(each, Variable)}
    for name, layer in members.items():
        if isinstance(layer, Layer) and layer.is_users:
            path = f"{name}." if name else ""
            pairs = zip(layer.collect_params(), layer._host.stand_ins, strict=True)
            found |= {f"{path}own{k}": (weight, variable) for k, ((weight, _), variable) in enumerate(pairs)}
    return found


def load_state(model: Layer, state: Mapping[str, Any]) -> None:
    if not hasattr(state, "items"):
        raise TypeError(
            f"The state must be arrays by name, as from model.state_dict(), not {type(state).__name__}."
        )
    own = {name: array for name, (array, _) in named_weights(model).items()}
    given = {name: as_numbers(values, name) for name, values in state.items()}
    faults = [f"it lacks {name}" for name in own if name not in given]
    faults += [f"the model has no {name}" for name in given if name not in own]
    faults += [
        f"{name} has the shape {array.shape}, not {np.shape(own[name])}"
        for name, array in given.items()
        if name in own and array.shape != np.shape(own[name])
    ]
    if faults:
        raise ValueError(f"The state does not fit the model: {'; '.join(faults[:8])}.")
    for name, array in own.items():
        array[...] = given[name]
