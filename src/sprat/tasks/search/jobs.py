"""The work of a trial, which any process on any machine can do. Its results are plain JSON."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sprat.data import Dataset, Subset
from sprat.data.tables import Schema
from sprat.export.c.files import draft_c
from sprat.export.c.footprint import AVR_ARRAY_BYTES
from sprat.export.c.result import CExport
from sprat.graph.running.faults import Diverged
from sprat.nn import Sequential
from sprat.nn.summary import count_parameters
from sprat.tasks.recipes import columns
from sprat.tasks.recipes.fitting import fit
from sprat.tasks.recipes.fronts import front_of
from sprat.tasks.recipes.kinds import build
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.scaling import fit_scalings
from sprat.tasks.recipes.scoring import score
from sprat.tasks.recipes.targets import without_codes
from sprat.tasks.rescoring import outputs_on, rescored
from sprat.tasks.search.folds import Fold
from sprat.tasks.search.space import shrunk
from sprat.tasks.sources.portions import spread
from sprat.train.evaluation import Evaluation

_CALIBRATION_SAMPLES = 200  # of a trial, at most. The winner gets as many as any export
_FEWEST_IN_INT8 = 8
_CHEAP_WORK = 5 * 10**8  # multiply-adds, which take a quarter of a second in the chip's int8 kernels
_SEEN_FOR_ONE_IN_INT8 = 64  # samples of training. One in int8 takes as long as about eight of them
_MOST_EXCESS = 64


class Budget(NamedTuple):
    """Each is infinite where there is no limit."""

    flash_bytes: float
    ram_bytes: float
    cycles: float

    def holds(self, export: CExport) -> bool:
        return all(getattr(export, name) <= limit for name, limit in self._asdict().items())

    def excess(self, export: CExport) -> float:
        """How many times too large the part is that a narrower net shrinks. The rest hardly changes."""

        def ratio(shrinking: int, total: int, limit: float) -> float:
            room = limit - (total - shrinking)
            return shrinking / room if room > shrinking / _MOST_EXCESS else _MOST_EXCESS

        return max(
            ratio(export.weight_bytes, export.flash_bytes, self.flash_bytes),
            ratio(export.arena_bytes, export.ram_bytes, self.ram_bytes),
            ratio(export.cycles, export.cycles, self.cycles),
        )


@dataclass(frozen=True)
class Work:
    """What all trials share, and so what is sent once to each machine."""

    folds: list[Fold]
    schema: Schema
    seed: int
    int8: bool
    name: str
    target: str | None = None

    def drafted(self, model: Sequential, calibration: Dataset) -> CExport:
        return draft_c(model, name=self.name, int8=calibration if self.int8 else None, target=self.target)


def shrink_to_budget(work: Work, recipe: Recipe, budget: Budget) -> dict[str, Any]:
    """A recipe's sizes before any training, once it has been shrunk as far as the budget needs."""
    few = spread(work.folds[0][0], 2)
    most_weights = min(budget.flash_bytes, 0.9 * AVR_ARRAY_BYTES if work.target == "avr" else math.inf)
    while True:
        model = _untrained(recipe, few, work)
        excess = count_parameters(model)[0] * (1 if work.int8 else 4) / most_weights
        if excess <= 1 or not shrunk(recipe, 1):  # else the weights alone are too many
            export = work.drafted(model, few)
            excess = budget.excess(export)
        smaller = shrunk(recipe, excess**-0.5) if excess > 1 else None
        if smaller is None:
            sizes = {name: getattr(export, name) for name in Budget._fields}
            return sizes | {"widths": list(recipe.widths), "fits": excess <= 1}
        recipe = smaller


def _untrained(recipe: Recipe, few: Dataset, work: Work) -> Sequential:
    schema = work.schema
    outputs = len(schema["classes"]) if schema["classes"] else np.size(few[0][1])
    scaling, front = fit_scalings(few, schema)[0], front_of(recipe, schema)
    shape = tuple((front.inner_schema if front else schema)["sample_shape"])
    model = build(recipe, scaling, shape, outputs, work.seed, columns.layers(recipe, scaling, few, schema))
    model = front.before(model) if front else model
    model.task, model.classes = schema["task"], schema["classes"]
    return model


def score_fold(work: Work, recipe: Recipe, fold: int) -> float | None:
    """Accuracy or R², as the chip would reach it. None if training diverges."""
    train, val = work.folds[fold]
    if not work.schema["classes"] and (found := without_codes(val)):
        val = Subset(val, found[0])
    try:
        # One thread, because the last bits depend on how a batch is shared out.
        model, _ = fit(recipe, train, work.schema, seed=work.seed, threads=1)
        in_float = _figure(score(model, val, threads=1))
    except Diverged:
        return None
    lost = _lost_in_int8(work, model, recipe, train, val) if work.int8 else 0
    return round(in_float - lost, 12)  # so that equal scores are equal, and the smaller net wins


def _lost_in_int8(work: Work, model: Sequential, recipe: Recipe, train: Dataset, val: Dataset) -> float:
    """On all of `val` or, where that would take long beside the training, on an even selection."""
    assert model.shapes
    cheap = _CHEAP_WORK // max(model.graph(model.shapes).multiply_adds, 1)
    count = max(cheap, recipe.epochs * len(train) // _SEEN_FOR_ONE_IN_INT8, _FEWEST_IN_INT8)
    export, some = work.drafted(model, spread(train, min(count, _CALIBRATION_SAMPLES))), spread(val, count)
    in_float = score(model, some, threads=1)
    return _figure(in_float) - _figure(rescored(in_float, outputs_on(export.outputs, some), model.task))


def _figure(result: Evaluation) -> float:
    figure = result.r2 if result.classes is None else result.accuracy
    assert figure is not None
    return figure
