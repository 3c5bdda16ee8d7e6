"""A formula from a model file. Its steps are traced again, so every shape rule checks them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.graph.node import Op, ShapeError
from sprat.graph.operations.elementwise import Activate
from sprat.graph.operations.lookup import CheckIndex, LookUp
from sprat.graph.operations.sources import Constant
from sprat.graph.tracing.indexing import checked_indices
from sprat.graph.tracing.symbol import Symbol, operate, symbol, tracing
from sprat.nn.layer import Layer
from sprat.nn.module import Module
from sprat.nn.parameter import Parameter
from sprat.nn.recording import ACTIVATIONS


@dataclass(frozen=True)
class _Input:
    batched: bool
    shape: tuple[int, ...]


@dataclass
class _Step:
    op: str
    settings: dict[str, Any]
    args: list[int]


@dataclass
class _Formula:
    inputs: tuple[_Input, ...]
    keywords: tuple[str, ...]
    steps: list[_Step]
    outputs: list[int]
    is_tuple: bool


def _operations(base: type[Op] = Op) -> dict[str, type[Op]]:
    own = {base.__name__: base} if base.stored is not None and base.__module__.startswith("sprat.") else {}
    return own | {name: op for each in base.__subclasses__() for name, op in _operations(each).items()}


def _call(layer: Layer, keywords: list[str], *values: Any) -> Any:
    split = len(values) - len(keywords)
    return layer(*values[:split], **dict(zip(keywords, values[split:], strict=True)))


def _look_up(indices: Symbol, table: Symbol) -> Symbol:
    """The kernel would take row 0 for an index out of range, and say nothing."""
    rows = operate(LookUp(), indices, table)
    if isinstance(indices.node.op, Constant):
        checked_indices(indices, len(table))
    elif indices.node.op != CheckIndex(len(table)):
        raise ShapeError(f"needs checked indices for a table of {len(table)} rows.")
    return rows


def _picked(values: list[Symbol], places: list[int]) -> list[Symbol]:
    for place in places:
        if not 0 <= place < len(values):
            raise ShapeError(f"reads its value {place} before it has one.")
    return [values[place] for place in places]


def _listed(inputs: Iterable[Any]) -> str:
    return " and ".join(str(each.shape) for each in inputs)


class Formula(Module):
    """What a `Module` or a `Lambda` becomes in a file. Its members are attributes, as they were."""

    def __init__(self, name: str, members: Mapping[str, Any], seed: int = 0) -> None:
        super().__init__(seed=seed)
        self._name, self._members = str(name), dict(members)
        self._graphs: list[tuple[_Formula, list[Callable[..., Any]]]] = []

    def link(self, formulas: Any, find: Callable[[Any], Any], constants: Mapping[str, Array]) -> None:
        """`find` gives the layer or parameter that a step names."""
        import msgspec  # which only such models need

        operations = _operations()

        def action(step: _Step) -> Callable[..., Any]:
            settings = step.settings
            if step.op == "Call" and isinstance(layer := find(settings["layer"]), Layer):
                return partial(_call, layer, msgspec.convert(settings["keywords"], list[str]))
            if step.op == "Weight" and isinstance(parameter := find(settings["name"]), Parameter):
                return partial(symbol, parameter)
            if step.op == "Constant" and constants[settings["name"]].dtype == np.float32:
                return partial(symbol, constants[settings["name"]])
            if step.op == "Activate":
                return partial(operate, Activate(ACTIVATIONS[settings["name"]]))
            if step.op not in operations:
                raise ValueError(
                    f"it has an operation {step.op!r} that is unknown, or cannot take {settings}"
                )
            if set(settings) != set(operations[step.op].stored or ()):
                raise ValueError(f"its operation {step.op} has the settings {list(settings)}")
            if step.op == "LookUp":
                return _look_up
            return partial(operate, msgspec.convert(settings, operations[step.op]))

        try:
            self._graphs = [
                (each, list(map(action, each.steps))) for each in msgspec.convert(formulas, list[_Formula])
            ]
        except msgspec.ValidationError as error:  # which is no ValueError in msgspec 0.19
            raise ValueError(f"a formula is malformed: {error}") from None

    @property
    def is_formula(self) -> bool:
        return True

    def members(self) -> Mapping[str, Any]:
        return self._members

    def __getattr__(self, name: str) -> Any:
        members = vars(self).get("_members", {})
        inside = {path.split(".", 1)[1]: m for path, m in members.items() if path.startswith(f"{name}.")}
        if name not in members and not inside:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if name in members:
            return members[name]
        return list(inside.values()) if list(inside) == list(map(str, range(len(inside)))) else inside

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_members", {}):
            raise AttributeError(
                f"A loaded formula keeps its {name}. Call this model from an nn.Module of your own."
            )
        super().__setattr__(name, value)

    def call(self, *inputs: Any, **keywords: Any) -> Any:
        if not tracing.get():
            return self(*inputs, **keywords)
        values = [symbol(x) for x in (*inputs, *keywords.values())]
        given = tuple(_Input(x.batched, x.node.shape) for x in values), tuple(keywords)
        for formula, actions in self._graphs:
            if (formula.inputs, formula.keywords) == given:
                for step, action in zip(formula.steps, actions, strict=True):
                    result = action(*_picked(values, step.args))
                    values += result if isinstance(result, tuple) else [result]
                outputs = tuple(_picked(values, formula.outputs))
                return outputs if formula.is_tuple else outputs[0]
        raise self._refusal(values)

    def _refusal(self, values: list[Symbol]) -> ShapeError:
        if not self._graphs:
            return ShapeError(
                "was saved only as a part of the formula around it, so it cannot be called alone."
            ).name(self._name)
        saved = " or ".join(_listed(formula.inputs) for formula, _ in self._graphs)
        return ShapeError(
            f"was saved for inputs of the shapes {saved}, not {_listed(x.node for x in values)}. A file "
            "holds a formula as it was traced. For other shapes, make the model from its class and give it "
            "this one's state_dict()."
        ).name(self._name)

    def __repr__(self) -> str:
        return f"{self._name}()"
