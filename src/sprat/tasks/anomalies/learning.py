"""The recipe for anomalies: modes of the normal samples' traits, and a threshold from held-out ones."""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sprat import nn
from sprat.arrays import Array, real_number
from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.data.tables.samples import splits
from sprat.nn.layers.anomaly import MOST_MODES, Modes
from sprat.randomness import Stream, derive, permutation
from sprat.tasks.anomalies.layers import (
    MOST_RELATED,
    flags_of,
    front_layers,
    least_variances,
    relations_of,
    traits_of,
)
from sprat.tasks.recipes.input_notes import describe_input
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.sources.apart import blocks_of, overlap
from sprat.train.normal import Learner, limits_of

FALSE_ALARMS = 0.01
CLASSES = "normal", "anomaly"
_FOLDS = 5
_FEWEST_MODES, _MODES, _SAMPLES_A_MODE = 3, 8, 20
_ROUNDS, _FOR_SPREADS = 3, 1000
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


class _Problem(NamedTuple):
    traits: Array
    least: Array
    related: int
    """The channels that have relations."""
    flags: list[slice]
    """Those of each column of categories."""
    modes: int
    false_alarms: float
    repeats: Array
    seed: int

    def learned(self, samples: Array) -> list[nn.Layer]:
        """The layers after the traits, which give distances."""
        x, least, layers = self.traits[samples], self.least, list[nn.Layer]()
        if self.related:
            relations, own = relations_of(x[:, : self.related], least[: self.related], self.flags)
            layers, x, least = [relations], _through([relations], x), np.append(least, own)
        modes = Modes(x.shape[1], self.modes, self.false_alarms)
        order = np.repeat(np.arange(len(x)), self.repeats[samples])
        order = order[permutation(len(order), derive(self.seed, Stream.SHUFFLE))]
        low, high = np.quantile(x[order[:_FOR_SPREADS]], [0.1, 0.9], 0)
        modes.least, modes.usual = least, ((high - low) / 2.56) ** 2
        for _ in range(_ROUNDS):  # each leaves less of the distances between the modes in it
            modes.usual = Learner(modes).learn(x[order[:_FOR_SPREADS]]).pooled
        Learner(modes).learn(x[order]).put_into(modes)
        modes.threshold = [1]
        return [*layers, modes]

    def held_out(self, samples: Array, folds: Array, places: Array, reach: int) -> Array:
        """Each sample's distance from a normal that has seen neither it nor any that it overlaps."""
        distances, folds, places = np.full(len(samples), np.nan, np.float32), folds[samples], places[samples]
        for fold in np.unique(folds):
            held = places[folds == fold]
            is_clear = np.searchsorted(held, places - reach) == np.searchsorted(held, places + reach, "right")
            if np.count_nonzero(is_clear) >= 2:
                layers = self.learned(samples[is_clear])
                distances[folds == fold] = _through(layers, self.traits[samples[folds == fold]])[:, 0]
        if np.isnan(distances).all():
            raise ValueError("The normal windows all overlap, so none can be held out. Record more.")
        return distances

    def solved(self, folds: Array, places: Array, reach: int) -> tuple[list[nn.Layer], float, int]:
        """The layers, the threshold, and how many samples were left out as anomalies."""
        kept = np.arange(len(self.traits))
        distances, layers = self.held_out(kept, folds, places, reach), self.learned(kept)
        end = limits_of(distances[~np.isnan(distances)], self.false_alarms)[1]
        if (is_far := distances > end).any():
            # A stretch that is unlike the rest, but large enough to be a mode, stays normal.
            kept = kept[~is_far | (_through(layers, self.traits)[:, 0] < np.median(distances[is_far]) / 2)]
            distances, layers = self.held_out(kept, folds, places, reach)[~is_far[kept]], self.learned(kept)
        threshold = limits_of(distances[~np.isnan(distances)], self.false_alarms)[0]
        return layers, float(threshold), len(self.traits) - len(kept)


def _through(layers: list[nn.Layer], x: Array) -> Array:
    model = nn.Sequential(*copy.deepcopy(layers))
    model.task = "values"
    return np.asarray(model.predict(x))


def learn_normal(
    train: Dataset, schema: Schema, false_alarms: float | None, seed: int
) -> tuple[nn.Sequential, NormalRecipe, list[str]]:
    """The model, its recipe and notes."""
    aim = FALSE_ALARMS if false_alarms is None else real_number(false_alarms, "false_alarms")
    if not 1e-6 <= aim <= 0.5:
        raise ValueError(f"false_alarms= is a share from 0.000001 to 0.5, such as 0.01 for 1%, not {aim:g}.")
    front, noise = front_layers(train, schema)
    width = traits_of(copy.deepcopy(front), train, np.arange(1)).shape[1]
    count = int(min(max(_SAMPLES, _ALARMS / aim), max(_MOST_TRAITS // width, 1000)))
    rows = np.sort(permutation(len(train), derive(seed, Stream.SPLIT, 1))[:count])
    traits, labels = traits_of(copy.deepcopy(front), train, rows), np.asarray(train.class_labels())[rows]
    sizes = np.bincount(labels)
    afforded = np.clip(len(rows) // _SAMPLES_A_MODE, _FEWEST_MODES, _MODES)
    modes = int(np.clip(2 * np.count_nonzero(sizes), afforded, MOST_MODES))
    repeats = np.ceil(_NAMED_SHARE * len(rows) / modes / sizes[labels]) if schema["normal_named"] else 1
    related = len(noise) * (1 < len(noise) <= MOST_RELATED)
    repeats = np.broadcast_to(repeats, len(rows)).astype(np.int64)
    problem = _Problem(
        traits, least_variances(traits, noise), related, flags_of(schema), modes, aim, repeats, seed
    )

    layers, threshold, outliers = problem.solved(
        _folds(train, schema, rows, labels, seed), rows, _reach(train, schema)
    )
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


def _reach(train: Dataset, schema: Schema) -> int:
    """How many later samples overlap each."""
    return -(-schema["window"] // schema["step"]) - 1 if "step" in schema else overlap(train, schema)


def _folds(train: Dataset, schema: Schema, rows: Array, labels: Array, seed: int) -> Array:
    """Groups, recordings or stretches of time, dealt out in turn, so that each fold sees every mode."""
    if (blocks := blocks_of(train, schema)) is None:
        return permutation(len(rows), derive(seed, Stream.SPLIT, 2)) % _FOLDS
    numbers, reach = blocks.numbers[rows].astype(np.int64), _reach(train, schema)
    for own in splits.each_class(labels, len(rows)):
        if not np.ptp(numbers[own]):  # held out as a whole, it would be unknown
            numbers[own] = numbers.max() + 1 + splits.stretches(own, reach + 1)
    return np.asarray(np.unique(numbers, return_inverse=True)[1] % _FOLDS)
