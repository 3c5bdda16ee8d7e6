"""A copy of a model that can only predict."""

import copy
from typing import Any

from sprat.arrays import Array
from sprat.graph.running.endings import VALUES
from sprat.graph.running.programs import Revisions
from sprat.graph.running.runner import Runner
from sprat.graph.tracing.symbol import Untraceable, tracing
from sprat.graph.tracing.watch import Watch
from sprat.nn.layer import Layer
from sprat.nn.snapshot import Copies, Snapshot


class Frozen:
    """What `model.frozen()` returns: a copy that only predicts. Later changes do not reach it.

    Nothing can write to its weights, so they are folded, packed and transformed once, and not in each call.
    """

    def __init__(self, model: Any) -> None:
        copies: Copies = {}
        twin = copy.deepcopy(model, copies)
        layers = [layer for _, layer in twin.walk()]
        for layer in layers:
            if layer.is_users:
                _refuse_ties(layer, copies)
        # A formula from a file holds all that it reads.
        has_code = any(layer.is_formula and type(layer) is not Layer.kinds["Formula"] for layer in layers)
        self.__setstate__((twin, Snapshot(twin, model.shapes, copies) if has_code else None))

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
        """The model's output, outside of training. Calling the copy gives the same."""
        return self._model._infer(x, VALUES)

    def __call__(self, *inputs: Any) -> Any:
        if tracing.get():
            raise Untraceable("A frozen copy is no layer. Use the model itself, with trainable = False.")
        return self.forward(inputs[0] if len(inputs) == 1 else inputs)

    def __getstate__(self) -> tuple[Any, Snapshot | None]:
        return self._model, self._snapshot

    def __setstate__(self, state: tuple[Any, Snapshot | None]) -> None:
        self._model, self._snapshot = state
        if self._snapshot:
            runner = Runner(self._snapshot.graph, likeness=lambda: None, revisions=Revisions(list), key=0)
            vars(self._model)["_predictor"] = runner
        self._model._predictor.is_final = True

    def __deepcopy__(self, copies: Copies) -> "Frozen":
        return self

    def __repr__(self) -> str:
        return f"Frozen({self._model!r})"


def _refuse_ties(layer: Layer, copies: Copies) -> None:
    """A layer in Python has no graph to keep, and a deep copy's functions still read the original."""
    if Watch([layer, layer.forward], None).reaches_any(copies):
        raise ValueError(
            f"{type(layer).__name__} runs in Python, and reads the model through a closure or a global, so "
            "later changes would reach a frozen copy. Read it through self, in a method."
        )
