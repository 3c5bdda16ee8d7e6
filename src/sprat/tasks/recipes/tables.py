"""The recipe for rows and other vectors: dense layers."""

import itertools
import math
from dataclasses import replace

import numpy as np

from sprat import nn
from sprat.compiler import Shape
from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.tasks.recipes.columns import spans_of_many_values
from sprat.tasks.recipes.recipe import Recipe, epochs_for
from sprat.tasks.recipes.targets import targets_of
from sprat.tasks.sources.portions import class_counts

KINDS = "table", "vectors"
_EMBEDDING, _DROPOUT_AFTER_BINS = 8, 0.15
_LONG_TAIL = 3  # times as far above the median as below it, at the 5% and 95% quantiles


def recipe(count: int, model: str) -> Recipe:
    widths = (128, 64) if model == "mlp" else ()
    size = min(max(2 ** round(math.log2(count / 64)), 16), 256)
    epochs = epochs_for(count, usual=20, least=1000 * size, most=2_000_000)
    return Recipe(model, widths, epochs, size, 5e-3 if widths else 2e-2, label_smoothing=0, dropout=0.1)


def for_columns(count: int, schema: Schema) -> Recipe:
    """For a table's own net."""
    plain = recipe(count, "mlp")
    return replace(
        plain,
        batch_size=max(plain.batch_size, 32),
        lr=1e-2,
        beta2=0.95,
        embedding=_EMBEDDING * bool(spans_of_many_values(schema)),
    )


def multiply_adds(recipe: Recipe, schema: Schema) -> int:
    """About, for one sample."""
    widths = math.prod(schema["sample_shape"]), *recipe.widths, len(schema["classes"] or [0])
    return sum(map(math.prod, itertools.pairwise(widths)))


def has_long_tail(train: Dataset, schema: Schema) -> bool:
    """Whether the targets are amounts, such as prices or counts, of which a few are far above the rest."""
    if schema["classes"] or not (y := targets_of(train)).min() >= 0:
        return False
    low, middle, high = np.quantile(y, [0.05, 0.5, 0.95], 0)
    return bool((high - middle > _LONG_TAIL * (middle - low)).all())


def start_at_shares(model: nn.Sequential, train: Dataset) -> None:
    """Otherwise the first steps go into learning that a class is rare, which kills many units."""
    logs = np.log(class_counts(train) + 1)
    model[-1].bias[...] = logs - logs.mean()


def layers(recipe: Recipe, shape: Shape) -> list[nn.Layer]:
    layers: list[nn.Layer] = [nn.Flatten()] if len(shape) > 1 else []
    for before, width in zip((math.prod(shape), *recipe.widths), recipe.widths, strict=False):
        layers += [nn.Dense(before, width), nn.ReLU()]
    if recipe.bins and recipe.dropout and len(recipe.widths) > 1:  # bins let a layer learn rows by heart
        layers.insert(2, nn.Dropout(_DROPOUT_AFTER_BINS))
    return layers
