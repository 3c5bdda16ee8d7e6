"""What a table's columns go through between their scaling and the dense layers."""

import itertools

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.scaling import inputs_of
from sprat.tasks.sources.portions import portion

_MANY_VALUES = 32
_MOST_RAMPS, _FEWEST_BINS, _MOST_BINS, _ROWS_A_BIN = 256, 4, 16, 64
_VALUES_FOR_EDGES = 1 << 19
_RAMP_HEIGHT = 0.5  # beside a column's spread of 1
_REACH = 3  # in spreads. Beyond it only the outer bins tell values apart


def widths_of(schema: Schema) -> list[int]:
    """The inputs that each column has."""
    if not (categories := schema.get("categories")):
        return [1] * int(schema["sample_shape"][-1])
    return [len(categories.get(name, [None])) for name in schema["columns"]]


def spans_of_many_values(schema: Schema) -> list[tuple[int, int]]:
    """Where the inputs of each category with many values start and stop."""
    spans = itertools.pairwise(itertools.accumulate(widths_of(schema), initial=0))
    return [(start, stop) for start, stop in spans if stop - start > _MANY_VALUES]


def bins_for(train: Dataset, scaling: nn.Standardize) -> int:
    """As many for each column as the rows can fill and a small net can hold, or none."""
    columns = len(_graded(_scaled_sample(train, scaling)))
    bins = min(_MOST_RAMPS // max(columns, 1), _MOST_BINS, max(len(train) // _ROWS_A_BIN, _FEWEST_BINS))
    return bins if columns and bins >= _FEWEST_BINS else 0


def layers(recipe: Recipe, scaling: nn.Standardize, train: Dataset, schema: Schema) -> list[nn.Layer]:
    found = _binning(_scaled_sample(train, scaling), recipe.bins) if recipe.bins else []
    if recipe.embedding:
        found.append(nn.OneHotEmbedding(spans_of_many_values(schema), recipe.embedding))
    return found


def _scaled_sample(train: Dataset, scaling: nn.Standardize) -> Array:
    x = inputs_of(portion(train, 0, len(train) // max(_VALUES_FOR_EDGES // len(scaling.mean), 256) + 1))
    x = np.clip(np.nan_to_num(x).astype(np.float32), scaling.low, scaling.high)
    return np.asarray((x - scaling.mean) / scaling.std)


def _graded(x: Array) -> Array:
    """The columns with over two values. Bins would only repeat the others."""
    return np.flatnonzero(((x > x.min(0)) & (x < x.max(0))).any(0))


def _binning(x: Array, bins: int) -> list[nn.Layer]:
    if not len(columns := _graded(x)):
        return []
    edges = np.array([_edges(x[:, column], bins) for column in columns])
    ramps = ((x[:, None, columns] - edges.T[:-1]) / np.diff(edges).T).clip(0, 1).reshape(len(x), -1)
    mean = np.concatenate([np.zeros(x.shape[1]), ramps.mean(0)])
    std = np.repeat([1, 1 / _RAMP_HEIGHT], [x.shape[1], ramps.shape[1]])
    return [nn.Bins(columns.tolist(), edges), nn.Standardize(mean, std, low=-_REACH, high=_REACH)]


def _edges(values: Array, bins: int) -> Array:
    """Quantiles. Where some coincide, the other bins are cut finer."""
    distinct = np.unique(np.quantile(values, np.linspace(0, 1, bins + 1), method="nearest"))
    edges = np.interp(np.linspace(0, len(distinct) - 1, bins + 1), np.arange(len(distinct)), distinct)
    least_widths = 1e-5 * np.maximum(abs(edges[1:]), 0.1)  # which float32 can tell from none
    return np.cumsum([edges[0], *np.maximum(np.diff(edges), least_widths)])
