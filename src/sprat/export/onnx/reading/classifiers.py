"""How ONNX files spell a classifier's label and its two classes."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from sprat.export.reading.files.operators import Body, Operator, Port

_CASTS = "Cast", "Identity"


def without_label(body: Body) -> dict[str, Any]:
    """Takes the label off the outputs, since a model gives that by itself, and finds the task and classes."""
    makers = {key: operator for operator in body.operators for key in operator.outputs if key}
    facts: dict[str, Any] = {}

    def scores(key: Hashable) -> Hashable | None:
        """What an output is the label of."""
        for _ in range(8):
            if not (maker := makers.get(key)):
                return None
            if maker.name == "ArgMax":
                return maker.inputs[0]
            if maker.name == "ArrayFeatureExtractor" and maker.inputs[0] in body.arrays:
                facts["classes"], key = body.arrays[maker.inputs[0]].ravel().tolist(), maker.inputs[1]
            elif maker.name in (*_CASTS, "Reshape"):
                key = maker.inputs[0]
            else:
                return None
        return None

    if len(body.outputs) == 1 and (key := scores(body.outputs[0].key)):
        body.outputs, facts["task"] = [Port(key, [*body.outputs[0].shape[:1], None])], "classes"
    elif len(body.outputs) == 2:
        body.outputs = [y for y in body.outputs if not scores(y.key)] or body.outputs
    _two_classes_as_softmax(body, makers)
    return facts


def _two_classes_as_softmax(body: Body, makers: dict[Hashable, Operator]) -> None:
    """scikit-learn joins 1 - p and p = sigmoid(z), which is the softmax of 0 and z."""
    for number, join in enumerate(body.operators):
        if join.name != "Concat" or len(join.inputs) != 2 or join.settings["axis"] not in (1, -1):
            continue
        rest, chance = map(makers.get, join.inputs)
        if not (rest and chance and (rest.name, chance.name) == ("Sub", "Sigmoid")):
            continue
        if rest.inputs[1] == join.inputs[1] and np.array_equal(
            np.ravel(body.arrays.get(rest.inputs[0], ())), [1]
        ):
            body.operators[number] = join._replace(name="sprat.TwoClasses", inputs=chance.inputs)
