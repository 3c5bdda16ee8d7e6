"""The layers that turn samples into traits, with what they need to know of the data."""

import copy
import itertools

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.data import Dataset, Subset
from sprat.data.tables import Schema
from sprat.nn.layers.anomaly import Relations, Traits
from sprat.tasks.recipes.scaling import fit_scalings
from sprat.tasks.sources.portions import evenly, runs

MOST_RELATED = 128  # channels, which take a weight for each pair
_REACH = 1e6  # spreads. Inputs are clipped there, so that no square overflows
_GLITCH = 50.0  # spreads, past which a sample says nothing of relations
_LEAST_NOISE = 1e-8  # as a variance of standardised values
_MEL_BANDS, _MEL_NOISE = 32, 1e-2
_LEAST_LOG = 0.1  # the spread of a logarithm, so that a tenth more power is never much
_LEAST_LEVEL = 0.1  # of the usual swing
_NEW_CATEGORY = 8.0  # in spreads, as if every channel were so far off
_LONGEST_FRAME = 512
_VALUES_FOR_STEPS = 1 << 21


def front_layers(train: Dataset, schema: Schema) -> tuple[list[nn.Layer], Array]:
    """And each channel's noise, as a variance after the first layer."""
    shape = schema["sample_shape"]
    if schema["kind"] == "sound":
        noise = np.full(_MEL_BANDS * shape[-1], _MEL_NOISE)
        return [nn.LogMel(schema["sample_rate"], _MEL_BANDS), _traits(noise, 0, 0)], noise
    found = fit_scalings(train, schema)[0]
    mean, std = found.mean.astype(np.float64), found.std.astype(np.float64)
    scaling = nn.Standardize(mean, std, low=mean - _REACH * std, high=mean + _REACH * std)
    noise = np.maximum((_steps(train) / std) ** 2 / 12, _LEAST_NOISE)
    if len(shape) == 1:
        return [scaling], noise
    longest = min(max(shape[0] * 2 // 3, 1), _LONGEST_FRAME)
    frame = 2 ** (longest.bit_length() - 1)
    bands = 32 if frame >= 256 else min(frame // 4, 16)
    return [scaling, _traits(noise, bands, frame)], noise


def _traits(noise: Array, bands: int, frame: int) -> Traits:
    traits = Traits(len(noise), bands, frame)
    traits.noise = noise
    return traits


def _steps(train: Dataset) -> Array:
    """For each channel, the usual gap between neighbouring values: 1 for counts and flags."""
    x = evenly(train, int(np.clip(_VALUES_FOR_STEPS // np.size(train[0][0]), 16, 2048)))
    steps = []
    for values in x.reshape(-1, x.shape[-1]).T.astype(np.float64):
        distinct, counts = np.unique(values, return_counts=True)
        gaps = np.sort(np.diff(distinct))
        is_lone_glitch = len(gaps) == 1 and counts.min() == 1 and gaps[0] != 1
        steps.append(gaps[(len(gaps) - 1) // 2] if len(gaps) and not is_lone_glitch else 0)
    return np.array(steps)


def as_function(layers: list[nn.Layer]) -> nn.Sequential:
    """A model of copies, whose `predict` gives the last layer's values."""
    model = nn.Sequential(*copy.deepcopy(layers))
    model.task = "values"
    return model


def traits_of(layers: list[nn.Layer], train: Dataset, rows: Array) -> Array:
    model = as_function(layers)
    return np.concatenate([model.predict(run) for run in runs(Subset(train, rows))])


def least_variances(traits: Array, noise: Array) -> Array:
    """For each trait. A level cannot be told more finely than its channel's noise, or a bit of its swing."""
    least, width = np.full(traits.shape[1], _LEAST_LOG**2), len(noise)
    least[:width] = noise
    if traits.shape[1] > width:
        least[:width] += _LEAST_LEVEL**2 * np.exp(np.median(traits[:, width : 2 * width], 0))
    return least


def flags_of(schema: Schema) -> list[slice]:
    """The inputs of each column of categories."""
    categories = schema.get("categories") or {}
    widths = {name: len(categories.get(name, [0])) for name in schema.get("columns", ())}
    ends = dict(zip(widths, itertools.accumulate(widths.values()), strict=True))
    return [slice(ends[name] - widths[name], ends[name]) for name in categories]


def relations_of(levels: Array, least: Array, flags: list[slice]) -> tuple[Relations, Array]:
    """Each channel's ridge regression on the others, which is a column of the inverse covariance.

    That of a category is the sum of its column's flags, which only a new category changes. Also the
    relations' least variances.
    """
    levels = levels.astype(np.float64) - np.median(levels, 0)
    is_sound = (abs(levels) < _GLITCH).all(1)
    covariance = np.cov(levels[is_sound].T) if is_sound.sum() > 1 else np.eye(levels.shape[1])
    scarcity = len(covariance) / len(levels)
    ridge = least + np.diag(covariance) * (1e-4 + 0.1 * scarcity + 4 * scarcity**2)
    precision, relations = np.linalg.inv(covariance + np.diag(ridge)), Relations(len(covariance))
    relations.weight, least = precision / np.diag(precision), least.copy()
    for own in flags:
        relations.weight[:, own] = 0
        relations.weight[own, own.start], least[own] = 1, 1 / (_NEW_CATEGORY**2 * len(least))
    return relations, least
