"""A copy of a model that can only predict."""

import copy
from typing import Any

from sprat.arrays import Array
from sprat.graph.running.endings import VALUES


class Frozen:
    """What `model.frozen()` returns: a copy that only predicts. Later changes do not reach it.

    Nothing can write to its weights, so they are folded, packed and transformed once, and not in each call.
    As with `copy.deepcopy`, what a formula reads through a closure or a global is not copied.
    """

    def __init__(self, model: Any) -> None:
        self._model = copy.deepcopy(model)
        self._model._predictor.final = frozenset(self._model.named_parameters().values())

    @property
    def classes(self) -> list[Any] | None:
        """The names of the classes that `predict` numbers."""
        classes: list[Any] | None = self._model.classes
        return classes

    def predict(self, x: Any) -> Any:
        """As the model's `predict`."""
        return self._model.predict(x)

    def predict_proba(self, x: Any) -> Array:
        """As the model's `predict_proba`."""
        chances: Array = self._model.predict_proba(x)
        return chances

    def forward(self, x: Any) -> Any:
        """The model's output, outside of training."""
        return self._model._infer(x, VALUES)

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, (self._model,)

    def __repr__(self) -> str:
        return f"Frozen({self._model!r})"
