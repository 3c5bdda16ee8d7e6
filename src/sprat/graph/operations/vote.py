"""The end of an ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sprat.compiler import Shape
from sprat.graph.node import Node, Op, ShapeError
from sprat.graph.operations.elementwise import Activate
from sprat.graph.operations.reduce import Softmax
from sprat.kernels.activation import Logistic

CHANCES: dict[str, Op] = {"classes": Softmax(), "binary": Activate(Logistic())}
"""What makes probabilities of a task's logits."""


@dataclass(frozen=True)
class Vote(Op):
    """From each member's logits, the logits of their mean probability. Of values, the mean."""

    task: str

    def shape(self, *members: Node) -> Shape:
        if len(shapes := {node.shape for node in members}) > 1:
            raise ShapeError(f"cannot average outputs of the shapes {sorted(shapes)}.")
        return members[0].shape

    def formula(self, *members: Any) -> Any:
        if self.task not in CHANCES:
            return _mean(members)

        def log_chance(logits: Sequence[Any]) -> Any:
            return np.log(np.maximum(_mean([z.through(CHANCES[self.task]) for z in logits]), 1e-30))

        if self.task == "binary":  # 1 - p would lose the digits of a sure answer
            return log_chance(members) - log_chance([-z for z in members])
        return log_chance(members)


def _mean(values: Sequence[Any]) -> Any:
    return sum(values[1:], values[0]) * (1 / len(values))
