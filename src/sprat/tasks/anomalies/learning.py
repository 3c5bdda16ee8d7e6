"""The recipe for anomalies: modes of the normal samples' traits, and a threshold from held-out ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sprat import nn
from sprat.arrays import real_number
from sprat.data import Dataset, Subset
from sprat.data.tables import Schema
from sprat.data.tables.reading.cells import key
from sprat.nn.layers.anomaly import MOST_MODES
from sprat.randomness import Stream, derive, permutation
from sprat.tasks.anomalies.folds import folds_of
from sprat.tasks.anomalies.layers import (
    MOST_RELATED,
    flags_of,
    front_layers,
    least_variances,
    traits_of,
)
from sprat.tasks.anomalies.minorities import Pattern, Timeline, minorities
from sprat.tasks.anomalies.modes import Problem
from sprat.tasks.anomalies.notes import notes_on
from sprat.tasks.recipes.input_notes import describe_input
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.sources.normal import is_fault_name
from sprat.tasks.sources.places import places

FALSE_ALARMS = 0.01
CLASSES = "normal", "anomaly"
_FEWEST_MODES, _MODES, _SAMPLES_A_MODE = 3, 8, 20
_SAMPLES, _ALARMS = 20_000, 50  # so many samples are enough, if they have so many false alarms among them
_MOST_TRAITS = 1 << 23  # of all samples together
_SAMPLES_A_RECORDING = 10


@dataclass(frozen=True)
class NormalRecipe(Recipe):
    """Its `widths` are the traits and the modes."""

    false_alarms: float = FALSE_ALARMS

    def __str__(self) -> str:
        traits, modes = self.widths
        return f"up to {modes} modes of {traits} traits, for {100 * self.false_alarms:.3g}% false alarms"


def learn_normal(
    train: Dataset, schema: Schema, false_alarms: float | None, seed: int
) -> tuple[nn.Sequential, NormalRecipe, list[str]]:
    """The model, its recipe and notes."""
    aim = FALSE_ALARMS if false_alarms is None else real_number(false_alarms, "false_alarms")
    if not 1e-6 <= aim <= 0.5:
        raise ValueError(f"false_alarms= is a share from 0.000001 to 0.5, such as 0.01 for 1%, not {aim:g}.")
    front, noise = front_layers(train, schema)
    width = traits_of(front, train, np.arange(1)).shape[1]
    count = int(min(max(_SAMPLES, _ALARMS / aim), max(_MOST_TRAITS // width, 1000)))
    rows = np.sort(permutation(len(train), derive(seed, Stream.SPLIT, 1))[:count])
    traits, labels = traits_of(front, train, rows), np.asarray(train.class_labels())[rows]
    classes = np.unique(labels)
    afforded = np.clip(len(rows) // _SAMPLES_A_MODE, _FEWEST_MODES, _MODES)
    modes = int(np.clip(2 * len(classes), afforded, MOST_MODES))
    related = len(noise) if 1 < len(noise) <= MOST_RELATED else 0
    least, folds = least_variances(traits, noise), folds_of(train, schema, rows, labels, seed)
    problem = Problem(traits, least, related, flags_of(schema), modes, aim, np.ones_like(rows), folds, seed)
    for label in classes if len(classes) <= modes else ():
        if schema["normal_named"] or not _may_flag_faults((train.classes or [])[label]):
            problem = problem.with_mode(labels == label)
    timeline = Timeline(rows, folds.reach, folds.reach > 0 or _are_cut_from_recordings(train, schema))
    found = minorities(problem.distances_to_each_mode(), labels, timeline)
    is_anomaly = np.zeros(len(rows), bool)
    for is_own, pattern in found:
        if pattern is Pattern.RECURRING:
            problem = problem.with_mode(is_own)
        elif pattern is Pattern.FLEETING:
            is_anomaly |= is_own
    solution = problem.solved(is_anomaly)
    notes = notes_on(solution, found, timeline, Subset(train, rows))
    if len(rows) * aim < 1:
        notes.append(
            f"{len(rows):,} samples cannot show so few false alarms, so the threshold is a forecast."
        )

    model = nn.Sequential(*front, *solution.layers, seed=seed, input_shape=tuple(schema["sample_shape"]))
    model.task, model.classes = "anomaly", list(CLASSES)
    recipe = NormalRecipe("modes", (model[-1].traits, modes), 1, false_alarms=aim)
    stored = {"model": recipe.model, "widths": list(recipe.widths), "false_alarms": aim, "seed": seed}
    model.metadata |= {"data": schema, "input": describe_input(schema), "recipe": stored}
    return model, recipe, notes


def _may_flag_faults(name: Any) -> bool:
    """As a column of 0 and 1 does. If such a class is small, it is no mode unless the user says so."""
    return key(name) in ("1", "-1", "true", "yes") or is_fault_name(name)


def _are_cut_from_recordings(train: Dataset, schema: Schema) -> bool:
    """Whether a file has many samples, which then follow each other in time."""
    if schema["kind"] not in ("recordings", "sound") or schema.get("channels"):
        return False
    middle = len(train) // 2 + np.arange(min(len(train) // 2, 200))
    files = places(train, middle).get("file", middle)
    return len(set(files)) * _SAMPLES_A_RECORDING <= len(middle)
