"""The kernel that computes any formula, in as few passes over each row as its reductions allow."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sprat.compiler import (
    ALL,
    Index,
    Shape,
    Tensor,
    Value,
    constant,
    current,
    grid,
    lanes,
    loop,
    maximum,
    merged,
    scratch,
    where,
)
from sprat.compiler.ir import BOOL
from sprat.graph.formulas.functions import FUNCTIONS, is_costly
from sprat.graph.formulas.terms import REDUCTIONS, Term, in_order
from sprat.kernels.copy import fill
from sprat.kernels.reduce import Combine, folds, total

_WAYS: dict[str, tuple[Combine, float]] = {
    "sum": (Value.__add__, 0.0),
    "max": (lambda best, new: where(new.differs(new), new, maximum(best, new)), -math.inf),
}


class Step(NamedTuple):
    name: str
    args: tuple[int, ...]  # earlier steps
    wide: bool
    setting: Any  # for an input, its place among the tensors
    costly: bool


@dataclass(frozen=True)
class Formula:
    """Terms as a list, which a kernel's key can hold."""

    steps: tuple[Step, ...]
    results: tuple[int, ...]
    domain: Shape  # as [group, ..., column, lane]. Every tensor broadcasts to it.
    by_rows: bool  # whether tensors with one column are narrow


def arguments(
    outputs: Sequence[tuple[Tensor, Term]], given: Mapping[Term, Tensor], domain: Shape, by_rows: bool
) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...], Formula]:
    """Those of `formula`. Equal terms become one step."""
    steps: dict[Step, int] = {}
    numbers: dict[Term, int] = {}
    inputs: list[Tensor] = []
    for term in in_order([term for _, term in outputs], given):
        if term in given:
            step = Step("input", (), term.wide, len(inputs), False)
            inputs.append(given[term])
        else:
            args = tuple(numbers[arg] for arg in term.args)
            step = Step(term.name, args, term.wide, term.setting, is_costly(term))
        numbers[term] = steps.setdefault(step, len(steps))
    results = tuple(numbers[term] for _, term in outputs)
    return tuple(y for y, _ in outputs), tuple(inputs), Formula(tuple(steps), results, domain, by_rows)


def formula(y: tuple[Tensor, ...], x: tuple[Tensor, ...], recipe: Formula) -> None:
    """An output that is smaller than the domain gets the sum. One that is not may lie where an input does."""
    views = _as_rows([tensor.broadcast(recipe.domain) for tensor in (*y, *x)], recipe.by_rows)
    outputs = [_Output(tensor, view, recipe) for tensor, view in zip(y, views, strict=False)]
    *rows, columns, width = views[0].shape
    for row in grid(*rows):
        for lane in lanes(width):
            inputs = [view.at(*row, ALL, lane) for view in views[len(y) :]]
            _Row(recipe, inputs, columns, lane).store(outputs, row)
    for output in outputs:
        output.finish()


def _as_rows(tensors: list[Tensor], by_rows: bool) -> list[Tensor]:
    """With as few axes as can be, of which the last two are the columns and the lanes."""
    if not by_rows:
        return [view.at(..., None) for view in merged(*tensors)]
    fronts = merged(*[tensor.at(..., 0, 0) for tensor in tensors])
    return [
        replace(front, shape=front.shape + tensor.shape[-2:], strides=front.strides + tensor.strides[-2:])
        for front, tensor in zip(fronts, tensors, strict=True)
    ]


class _Output:
    def __init__(self, tensor: Tensor, view: Tensor, recipe: Formula) -> None:
        self.tensor, self.view = tensor, view
        self.wide = not recipe.by_rows or tensor.shape[-2] > 1
        self.is_sum = tensor.size < view.size // (1 if self.wide else view.shape[-2])
        vector = -1 if view.shape[-1] > 1 or not self.wide else -2
        self.partial = None
        if view.shape[vector] > 1 and not view.strides[vector] and (count := current().target.lanes) > 1:
            # All lanes add to one number, so each first gets a sum of its own.
            self.partial = scratch(tensor.size, count)
            strides = tuple(stride * count for stride in view.strides)
            self.view = replace(self.partial, shape=view.shape, strides=strides)
        if self.is_sum:
            fill(self.partial or tensor)

    def put(self, row: Sequence[Index], column: Index, lane: Index, value: Value) -> None:
        cell = self.view.at(*row, column, lane)
        if self.partial:
            cell = replace(cell, offset=cell.offset.spread(max(column.width, lane.width)))
        cell.value = cell.value + value if self.is_sum else value

    def finish(self) -> None:
        if self.partial:
            for k in loop(self.tensor.size):
                self.tensor.reshape(-1)[k] = total(self.partial.shape[1], self.partial.at(k).__getitem__)


def _number(value: Value) -> Value:
    return where(value, 1.0, 0.0) if value.dtype == BOOL else value


class _Row:
    """Each pass computes the reductions that have all they need. The last one stores the wide results."""

    def __init__(self, recipe: Formula, inputs: list[Tensor], columns: int, lane: Index) -> None:
        self.recipe, self.steps = recipe, recipe.steps
        self.inputs, self.columns, self.lane = inputs, columns, lane
        self.narrow: dict[int, Value] = {}
        self.passes: list[int] = []  # how many each step waits for
        for step in self.steps:
            waits = max((self.passes[arg] for arg in step.args), default=0)
            self.passes.append(waits + (step.name in REDUCTIONS))
        self.kept: dict[int, Tensor] = {}  # costly steps that several passes need

    def store(self, outputs: list[_Output], row: Sequence[Index]) -> None:
        reductions = [
            [k for k, step in enumerate(self.steps) if step.name in REDUCTIONS and self.passes[k] == number]
            for number in range(1, max(self.passes) + 1)
        ]
        pairs = list(zip(outputs, self.recipe.results, strict=True))
        wide = [(output, k) for output, k in pairs if output.wide]
        targets = [[self.steps[k].args[0] for k in group] for group in reductions] + [[k for _, k in wide]]
        needs = [self._needed(group) for group in targets]
        uses = Counter(k for needed in needs for k in needed)
        for number, group in enumerate(reductions):
            self._compute_narrow(number)
            reused = [k for k in needs[number] if self.steps[k].costly and uses[k] > 1 and k not in self.kept]
            self._reduce(group, targets[number], reused)
        self._compute_narrow(len(reductions))
        for column in lanes(self.columns) if wide else ():
            at = self._evaluator(column)
            for output, value in [(output, _number(at(k))) for output, k in wide]:  # loads before stores
                output.put(row, column, self.lane, value)
        for output, k in pairs:
            if not output.wide:
                output.put(row, Index(), self.lane, _number(self.narrow[k]))

    def _needed(self, targets: Iterable[int]) -> list[int]:
        needed = set(targets)
        for k in reversed(range(len(self.steps))):
            if k in needed and self.steps[k].wide:
                needed.update(self.steps[k].args)
        return [k for k in sorted(needed) if self.steps[k].wide]

    def _compute_narrow(self, passes: int) -> None:
        at = self._evaluator(Index())
        for k, step in enumerate(self.steps):
            if not step.wide and self.passes[k] == passes:
                self.narrow[k] = at(k)

    def _reduce(self, group: list[int], targets: list[int], reused: list[int]) -> None:
        width = self.lane.width
        rows = {k: scratch(self.columns, width).at(ALL, Index().spread(width)) for k in reused}

        def terms(column: Index) -> list[Value]:
            at = self._evaluator(column)
            for k, row in rows.items():
                row[column] = at(k)
            return [_number(at(k)) for k in targets]

        ways = [_WAYS[self.steps[k].name] for k in group]
        results = folds(self.columns, terms, [(combine, constant(neutral)) for combine, neutral in ways])
        self.narrow |= dict(zip(group, results, strict=True))
        self.kept |= rows

    def _evaluator(self, column: Index) -> Callable[[int], Value]:
        known = dict(self.narrow)

        def at(k: int) -> Value:
            if k not in known:
                known[k] = self.kept[k][column] if k in self.kept else computed(self.steps[k])
            return known[k]

        def computed(step: Step) -> Value:
            if step.name == "input":
                return self.inputs[int(step.setting)][column]
            if step.name == "constant":
                return constant(step.setting)
            values = [at(arg) for arg in step.args]
            if step.name == "where":
                condition = values[0] if values[0].dtype == BOOL else values[0].differs(0.0)
                return where(condition, _number(values[1]), _number(values[2]))
            if step.setting is not None:
                method = step.setting.apply if step.name == "activate" else step.setting.chain
                result: Value = method(*map(_number, values))
                return result
            return FUNCTIONS[step.name].compute(*map(_number, values))

        return at
