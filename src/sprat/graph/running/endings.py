"""From a model's logits to what was asked for: values, probabilities or labels."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

from sprat.compiler import F32, I32, Tensor
from sprat.graph.lowering.builder import Builder
from sprat.graph.node import Graph
from sprat.graph.rewrites.modes import likely_task, to_logits
from sprat.kernels.activation import Logistic, activate
from sprat.kernels.batch import halt_unless_finite
from sprat.kernels.normal import alarm
from sprat.kernels.softmax import argmax, softmax, threshold

Ending = Literal["values", "softmax", "sigmoid", "argmax", "threshold", "alarm"]
LABEL_ENDINGS: dict[str, Ending] = {
    "classes": "argmax",
    "binary": "threshold",
    "values": "values",
    "anomaly": "alarm",
}
CHANCE_ENDINGS: dict[str, Ending] = {"classes": "softmax", "binary": "sigmoid"}
_LABEL_KERNELS: dict[Ending, Callable[[Tensor, Tensor], None]] = {
    "argmax": argmax,
    "threshold": threshold,
    "alarm": alarm,
}


class Question(NamedTuple):
    """A task of None is the graph's likely one."""

    task: str | None
    wants_chances: bool = False

    def put_to(self, graph: Graph) -> tuple[Graph, Ending]:
        task = self.task or likely_task(graph)
        if not self.wants_chances:
            return to_logits(graph, task), LABEL_ENDINGS[task]
        task = "binary" if task == "values" else task  # a single output that was trained by hand
        return to_logits(graph, task), CHANCE_ENDINGS[task]


ask = functools.lru_cache(Question)  # which is quicker than making one
VALUES = ask("values")


def lower_ending(builder: Builder, z: Tensor, ending: Ending) -> Tensor:
    if ending == "values":
        return z
    if ending in _LABEL_KERNELS:
        halt_unless_finite(builder.program, z)  # a label would hide a NaN
    shape = (*z.shape[1:-2], 1) if ending == "argmax" else z.shape[1:-1]
    y = builder.empty(shape, I32 if ending in _LABEL_KERNELS else F32)
    if ending == "sigmoid":
        builder.call(activate, y, z, Logistic())
    elif ending == "softmax":
        builder.call(softmax, y, z)
    else:
        builder.call(_LABEL_KERNELS[ending], y, z)
    # One label a sample needs no axis of its own.
    return y.at(..., 0, slice(None)) if y.dtype == I32 and y.shape[-2] == 1 else y
