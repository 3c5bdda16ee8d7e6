"""A copy of a model that can only predict."""

import copy
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any

from sprat.arrays import Array
from sprat.graph.running.endings import VALUES


class Frozen:
    """What `model.frozen()` returns: a copy that only predicts. Later changes do not reach it.

    Nothing can write to its weights, so they are folded, packed and transformed once, and not in each call.
    As with `copy.deepcopy`, what a formula reads from outside the model is not copied.
    """

    def __init__(self, model: Any) -> None:
        self._model = _copied(model)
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


def _copied(model: Any) -> Any:
    """A deep copy in which a layer's function, such as `lambda h: h * self.gain`, reads the copy too."""
    held = (value for _, layer in model.walk() for value in vars(layer).values())
    functions = {each for each in held if isinstance(each, FunctionType) and each.__closure__}
    copies: dict[int, Any] = {id(function): _with_empty_cells(function) for function in functions}
    twin = copy.deepcopy(model, copies)
    for function in functions:
        own = copies[id(function)].__closure__
        for cell, own_cell in zip(function.__closure__ or (), own, strict=True):
            with suppress(ValueError):  # a variable that has no value yet
                own_cell.cell_contents = copies.get(id(cell.cell_contents), cell.cell_contents)
    return twin


def _with_empty_cells(function: FunctionType) -> FunctionType:
    cells = tuple(CellType() for _ in function.__closure__ or ())
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin
