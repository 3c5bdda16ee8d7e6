"""Several models as one."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sprat.by_name import facts_of
from sprat.graph.node import Graph, Op, ShapeError
from sprat.graph.operations.vote import CHANCES, Vote
from sprat.graph.rewrites.modes import TASKS, likely_task, logits
from sprat.graph.tracing.trace import call
from sprat.nn.module import Module
from sprat.nn.sequential import Known, Sequential


def _agreed(models: Iterable[Module], name: str) -> Any:
    untold = getattr(Module, name)
    said = [value for model in models if not _is_same(value := getattr(model, name), untold)]
    if not all(_is_same(value, said[0]) for value in said):
        raise ValueError(f"An ensemble's models must agree in their {name}, but have {said!s:.200}.")
    return said[0] if said else untold


def _is_same(one: Any, other: Any) -> bool:
    """Classes may be a list or an array."""
    return one is other or (one is not None and other is not None and list(one) == list(other))


class _OfMembers:
    """What the models say of their data, until the ensemble is told otherwise."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, ensemble: Ensemble | None, owner: type) -> Any:
        return _agreed(ensemble or (), self.name)


class Ensemble(Module):
    """The mean of the models' probabilities or values, which saves and exports as one model.

    It holds the models themselves, and not copies. First layers without weights that they have in common,
    such as a scaling or spectra, are computed once. `task` is for models that no trainer has told theirs.

    >>> from sprat.nn import MLP
    >>> Ensemble(MLP([4, 8, 3]), MLP([4, 3])).predict_proba([[5.1, 3.5, 1.4, 0.2]]).shape
    (1, 3)
    """

    _holds_layers, _chains = True, ("layers",)
    task, classes, input_shape = map(_OfMembers, ("task", "classes", "input_shape"))

    def __init__(self, *models: Module, task: str | None = None) -> None:
        if not models or not all(isinstance(model, Module) for model in models):
            raise TypeError("An ensemble takes one or more models, as in nn.Ensemble(*models).")
        if task not in (None, *TASKS):
            raise ValueError(f"task must be one of {TASKS}, not {task!r}.")
        self._layers = models
        if len(tasks := {task, *[model._told_task for model in models]} - {None}) > 1:
            raise ValueError(f"An ensemble's models must have one task, not {sorted(map(str, tasks))}.")
        if task:
            for model in models:
                model.task = task
        _agreed(models, "classes")
        self.metadata = _common(list(map(facts_of, models)))

    def _finish(self) -> None:
        """The models keep their weights."""
        if self.shapes:
            self.graph(self.shapes)  # which shows whether they fit together
        vars(self)["_is_built"] = True

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._layers)

    def __getitem__(self, index: int) -> Any:
        return self._layers[index]

    def members(self) -> Mapping[str, Any]:
        return {str(index): model for index, model in enumerate(self._layers)}

    def settings(self) -> dict[str, Any]:
        return {"task": self._told_task}

    @property
    def _version(self) -> int:
        return hash((self._revision, self._told_task))

    @property
    def _takes_numbers(self) -> bool:  # type: ignore[override]
        return all(model._takes_numbers or model.is_formula for model in self)

    @property
    def _takes_several(self) -> bool:
        return all(model._takes_several for model in self)

    @property
    def _ending(self) -> Op | None:
        return CHANCES.get(self.task)

    def call(self, *inputs: Any) -> Any:
        known: Known = {}
        outputs = [_output(model, inputs, known) for model in self]
        if any(isinstance(y, tuple) for y in outputs):
            if len({len(y) if isinstance(y, tuple) else 0 for y in outputs}) > 1:
                raise ShapeError("cannot average models with different numbers of outputs.")
            return tuple(first.through(Vote("values"), *rest) for first, *rest in zip(*outputs, strict=True))
        task = self._told_task or likely_task(Graph((), (outputs[0].node,)))
        first, *rest = (logits(y, task) for y in outputs)
        vote = first.through(Vote(task), *rest)
        return vote.through(CHANCES[task]) if task in CHANCES else vote

    def __repr__(self) -> str:
        return f"Ensemble({', '.join(map(repr, self))})"


def _output(model: Module, inputs: tuple[Any, ...], known: Known) -> Any:
    if not isinstance(model, Sequential) or model.is_formula or model.is_users:
        return model(*inputs)
    return call(model, functools.partial(model._chained, known), inputs, {})


def _common(records: list[dict[str, Any]]) -> dict[str, Any]:
    """What all the models record. Of how their data is read, the first one's record."""
    readings = [own for record in records if (own := _inputs_in(record))]
    if any(own != readings[0] for own in readings):
        raise ValueError("An ensemble's models must read the same columns and categories, in the same order.")
    first = next(filter(_inputs_in, records), records[0])
    kept = {
        name: value
        for name, value in first.items()
        if name in ("data", "input", "columns") or all(record.get(name) == value for record in records)
    }
    return copy.deepcopy(kept)


def _inputs_in(record: dict[str, Any]) -> Any:
    schema = record.get("data") or record
    return schema.get("features") or schema.get("columns")
