"""The recipe for anomalies: modes of the normal samples' traits, and a threshold from held-out ones."""

from dataclasses import dataclass

import numpy as np

from sprat import nn
from sprat.arrays import real_number
from sprat.data import Dataset
from sprat.data.tables import Schema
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
from sprat.tasks.anomalies.modes import Problem
from sprat.tasks.recipes.input_notes import describe_input
from sprat.tasks.recipes.recipe import Recipe

FALSE_ALARMS = 0.01
CLASSES = "normal", "anomaly"
_FEWEST_MODES, _MODES, _SAMPLES_A_MODE = 3, 8, 20
_SAMPLES, _ALARMS = 20_000, 50  # so many samples are enough, if they have so many false alarms among them
_MOST_TRAITS = 1 << 23  # of all samples together
_NAMED_SHARE = 0.6  # of an equal part, to which a small class is repeated so that it is a mode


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
    sizes = np.bincount(labels)
    afforded = np.clip(len(rows) // _SAMPLES_A_MODE, _FEWEST_MODES, _MODES)
    modes = int(np.clip(2 * np.count_nonzero(sizes), afforded, MOST_MODES))
    repeats = np.ceil(_NAMED_SHARE * len(rows) / modes / sizes[labels]) if schema["normal_named"] else 1
    related = len(noise) * (1 < len(noise) <= MOST_RELATED)
    repeats = np.broadcast_to(repeats, len(rows)).astype(np.int64)
    least, folds = least_variances(traits, noise), folds_of(train, schema, rows, labels, seed)
    problem = Problem(traits, least, related, flags_of(schema), modes, aim, repeats, folds, seed)
    layers, threshold, outliers = problem.solved()
    notes = []
    if outliers:
        notes.append(
            f"{outliers:,} of {len(rows):,} training samples lie far from all others, so they count "
            "as anomalies. sprat predict shows which."
        )
    if len(rows) * aim < 1:
        notes.append(
            f"{len(rows):,} samples cannot show so few false alarms, so the threshold is a forecast."
        )

    model = nn.Sequential(*front, *layers, seed=seed, input_shape=tuple(schema["sample_shape"]))
    model[-1].threshold, model.task, model.classes = [threshold], "anomaly", list(CLASSES)
    recipe = NormalRecipe("modes", (model[-1].traits, modes), 1, false_alarms=aim)
    stored = {"model": recipe.model, "widths": list(recipe.widths), "false_alarms": aim, "seed": seed}
    model.metadata |= {"data": schema, "input": describe_input(schema), "recipe": stored}
    return model, recipe, notes
