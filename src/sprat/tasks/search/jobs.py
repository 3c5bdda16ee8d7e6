"""The work of a trial, which any process on any machine can do. Its results are plain JSON."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from sprat.data import Dataset, Subset
from sprat.data.tables import Schema
from sprat.export.c.files import export_c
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
from sprat.tasks.recipes.scaling import fit_scalings, without_codes
from sprat.tasks.recipes.scoring import score
from sprat.tasks.rescoring import outputs_on, rescored
from sprat.tasks.search.folds import Fold
from sprat.tasks.search.space import shrunk

_CALIBRATION_SAMPLES = 200  # of a trial. The winner gets as many as any export.


@dataclass(frozen=True)
class Work:
    """What all trials share, and so what is sent once to each machine."""

    folds: list[Fold]
    schema: Schema
    seed: int
    int8: bool
    name: str
    target: str | None = None

    def exported(self, model: Sequential, calibration: Dataset) -> CExport:
        """What int8 loses shows in the score, so it is no error here."""
        int8 = calibration if self.int8 else None
        return export_c(model, None, name=self.name, int8=int8, max_drop=1e38, target=self.target)


def fit_budget(
    work: Work, recipe: Recipe, max_flash: float, max_ram: float, max_cycles: float
) -> dict[str, Any]:
    """A recipe's sizes before any training, once it has been shrunk as far as the budget needs."""
    few, schema = _spread(work.folds[0][0], 2), work.schema
    outputs = len(schema["classes"]) if schema["classes"] else np.size(few[0][1])
    scaling, front = fit_scalings(few, schema)[0], front_of(recipe, schema)
    shape = tuple((front.inner_schema if front else schema)["sample_shape"])
    most_weights = min(max_flash, 0.9 * AVR_ARRAY_BYTES) if work.target == "avr" else max_flash
    while True:
        model = build(
            recipe, scaling, shape, outputs, work.seed, columns.layers(recipe, scaling, few, schema)
        )
        model = front.before(model) if front else model
        model.task, model.classes = schema["task"], schema["classes"]
        excess = count_parameters(model)[0] * (1 if work.int8 else 4) / most_weights
        if excess <= 1 or not shrunk(recipe, 1):  # else the weights alone are too many
            export = work.exported(model, few)
            room = max_flash - (export.flash_bytes - export.weight_bytes)  # the code hardly shrinks
            excess = max(
                export.weight_bytes / max(room, export.weight_bytes / 64),
                export.arena_bytes / max_ram,
                export.cycles / max_cycles,
            )
        smaller = shrunk(recipe, excess**-0.5) if excess > 1 else None
        if smaller is None:
            sizes = {
                "flash_bytes": export.flash_bytes,
                "ram_bytes": export.arena_bytes,
                "cycles": export.cycles,
            }
            return sizes | {"widths": list(recipe.widths), "fits": excess <= 1}
        recipe = smaller


def score_fold(work: Work, recipe: Recipe, fold: int) -> float | None:
    """Accuracy or R², as the chip would reach it. None if training diverges."""
    train, val = work.folds[fold]
    if not work.schema["classes"] and (found := without_codes(val)):
        val = Subset(val, found[0])
    try:
        # One thread, because the last bits depend on how a batch is shared out.
        model, _ = fit(recipe, train, work.schema, seed=work.seed, threads=1)
        result = score(model, val, threads=1)
    except Diverged:
        return None
    if work.int8:
        export = work.exported(model, _spread(train, _CALIBRATION_SAMPLES))
        result = rescored(result, outputs_on(export.outputs, val), model.task)
    return result.r2 if result.classes is None else result.accuracy


def plain(argument: Any) -> Any:
    """A job's argument as JSON."""
    return asdict(argument) if isinstance(argument, Recipe) else None if argument == math.inf else argument


def _spread(dataset: Dataset, most: int) -> Dataset:
    return Subset(dataset, np.linspace(0, len(dataset) - 1, min(most, len(dataset))).astype(np.int64))
