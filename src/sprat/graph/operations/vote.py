"""The end of an ensemble."""

from dataclasses import dataclass
from typing import Any

from sprat.compiler import Shape
from sprat.graph.node import Node, Op, ShapeError
from sprat.graph.operations.elementwise import Activate
from sprat.graph.operations.reduce import Softmax
from sprat.kernels.activation import Logistic, Logit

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
        ending = CHANCES.get(self.task)
        first, *others = (z.through(ending) if ending else z for z in members)
        mean = sum(others, first) * (1 / len(members))
        return mean.through(Activate(Logit(binary=self.task == "binary"))) if ending else mean
