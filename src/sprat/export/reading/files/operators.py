"""A file's graph in terms that both formats share, and the walk that hands each operator to its rule."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sprat.export.reading.files.arithmetic import activated, mapped
from sprat.export.reading.files.quantised import on_grid
from sprat.export.reading.files.tensors import Tensor
from sprat.export.reading.views import Unsupported
from sprat.tensor_file import MALFORMED, cause

MOST_OPERATORS = 50_000  # with each turn of a loop
_TRACED = 4  # an operator that becomes a part of the model counts as so many more
MOST_NUMBERS = 1 << 28  # in all the arrays that operators read and write
DAMAGED = (*MALFORMED, ArithmeticError, struct.error)
"""What a file of the wrong form raises in the code that takes it apart."""

Rule = Callable[..., Any]
"""It takes a `Call` and the inputs, and gives a value or a list of them."""
Rules = Mapping[str, Rule]


def elementwise(function: Callable[..., Any]) -> Rule:
    return lambda o, *inputs: mapped(function, *inputs)


def activation(kind: Any) -> Rule:
    return lambda o, x: activated(x, kind)


class Port(NamedTuple):
    key: Hashable
    shape: Sequence[int | None]  # None for a length that the file leaves open


class Operator(NamedTuple):
    name: str
    inputs: Sequence[Hashable]  # None for one that is left out
    outputs: Sequence[Hashable]
    settings: dict[str, Any]
    label: str = ""


@dataclass
class Body:
    """The file's main graph, or that of a loop."""

    inputs: list[Port]
    outputs: list[Port]
    operators: list[Operator]
    arrays: dict[Hashable, Any]
    grids: dict[Hashable, tuple[Any, Any, Any]] = field(default_factory=dict)  # the scale, zero and type

    def needed(self) -> list[Operator]:
        wanted, found = {port.key for port in self.outputs}, []
        for operator in reversed(self.operators):
            if wanted.intersection(operator.outputs) - {None}:
                found.append(operator)
                wanted.update(operator.inputs)
        return found[::-1]

    def walk(self) -> Iterator[Operator]:
        """With those inside loops."""
        for operator in self.needed():
            yield operator
            for inner in operator.settings.values():
                yield from inner.walk() if isinstance(inner, Body) else ()


class Refusal(Exception):
    """The message follows the file's name."""


@dataclass
class Walk:
    rules: Rules
    batch: int = 1  # the number of samples that the file's shapes are meant for
    operators: int = 0
    numbers: int = 0

    def run(self, body: Body, inputs: Sequence[Any], outer: Iterable[tuple[Hashable, Any]] = ()) -> list[Any]:
        values: dict[Hashable, Any] = {None: None, **dict(outer), **body.arrays}

        def keep(keys: Iterable[Hashable], results: Iterable[Any]) -> None:
            for key, x in zip(keys, results, strict=False):
                if key is not None:
                    is_on_grid = key in body.grids and isinstance(x, Tensor)
                    values[key] = on_grid(x, *body.grids[key]) if is_on_grid else x

        def read(keys: Iterable[Hashable]) -> list[Any]:
            for key in keys:
                if key not in values:
                    raise Unsupported(
                        f"reads {key!r:.60} before anything has computed it. The file is damaged."
                    )
                if isinstance(values[key], Unsupported):
                    raise values[key]
            return [values[key] for key in keys]

        subject = "its input"
        try:
            self._spend([])
            keep([port.key for port in body.inputs], inputs)
            for operator in body.needed():
                label = f" ({operator.label!r:.80})" if operator.label else ""
                subject = f"its operator {operator.name}{label}"
                arguments = read(operator.inputs)
                y = self.rules[operator.name](Call(operator, self), *arguments)
                results = y if isinstance(y, list) else [y]
                results = [np.asarray(x) if np.isscalar(x) else x for x in results]
                self._spend([*arguments, *results])
                keep(operator.outputs, results)
            subject = "its output"
            return read([port.key for port in body.outputs])
        except Unsupported as error:
            raise Refusal(f"{subject} {error}") from None
        except DAMAGED as error:
            raise Refusal(f"{subject} cannot be followed: {cause(error)}") from error

    def _spend(self, values: Sequence[Any]) -> None:
        self.operators += 1 + len(values) // 8 + _TRACED * any(isinstance(x, Tensor) for x in values)
        self.numbers += sum(x.size for x in values if isinstance(x, np.ndarray))
        if self.operators > MOST_OPERATORS or self.numbers > MOST_NUMBERS:
            raise Refusal(
                f"it takes more than {MOST_OPERATORS:,} operators or {MOST_NUMBERS:,} fixed numbers."
            )


class Call(NamedTuple):
    operator: Operator
    walk: Walk

    def __call__(self, name: str, default: Any = None) -> Any:
        """One of the operator's settings."""
        return self.operator.settings.get(name, default)
