"""The recipe for rows and other vectors: dense layers."""

import math

from sprat import nn
from sprat.compiler import Shape
from sprat.tasks.recipes.recipe import Recipe, epochs_for


def recipe(count: int, model: str) -> Recipe:
    widths = (128, 64) if model == "mlp" else ()
    size = min(max(2 ** round(math.log2(count / 64)), 16), 256)
    epochs = epochs_for(count, usual=20, least=1000 * size, most=2_000_000)
    return Recipe(model, widths, epochs, size, 5e-3 if widths else 2e-2, label_smoothing=0, dropout=0.1)


def layers(recipe: Recipe, shape: Shape) -> list[nn.Layer]:
    layers: list[nn.Layer] = [nn.Flatten()] if len(shape) > 1 else []
    for before, width in zip((math.prod(shape), *recipe.widths), recipe.widths, strict=False):
        layers += [nn.Dense(before, width), nn.ReLU()]
    return layers
