"""The recipe for patches of images: a vision transformer."""

import math

from sprat import nn
from sprat.compiler import Shape
from sprat.tasks.recipes.recipe import Recipe, epochs_for


def recipe(count: int) -> Recipe:
    return Recipe("vit", (64,) * 4, epochs_for(count, 20, 10_000, 500_000), 32, lr=1.5e-3)


def layers(recipe: Recipe, shape: Shape) -> list[nn.Layer]:
    layers: list[nn.Layer] = []
    if recipe.shift or len(shape) == 3:  # an image, which is cut into at most 8 by 8 patches if it can be
        common = math.gcd(*shape[:2])
        sides = [side for side in range(1, common + 1) if common % side == 0]
        patch = next((side for side in sides if 8 * side >= max(shape[:2])), common)
        layers.append(nn.Patches(patch))
        shape = layers[0].output_shape(shape)
    dim = recipe.widths[0]
    layers += [nn.Dense(shape[1], dim), nn.Positions(shape[0], dim)]
    for width in recipe.widths:
        layers.append(nn.Residual(nn.LayerNorm(dim), nn.Attention(dim, 4)))
        layers.append(
            nn.Residual(nn.LayerNorm(dim), nn.Dense(dim, 2 * width), nn.GELU(), nn.Dense(2 * width, dim))
        )
    return [*layers, nn.LayerNorm(dim), nn.GlobalAvgPool()]
