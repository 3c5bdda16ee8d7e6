"""The layers that a recipe stands for."""

import math

from sprat import nn
from sprat.compiler import Shape
from sprat.tasks.recipes.recipe import Recipe


def build(recipe: Recipe, scaling: nn.Standardize, shape: Shape, outputs: int, seed: int) -> nn.Sequential:
    """A model that takes raw samples, and ends in a dense layer."""
    model = nn.Sequential(nn.Standardize(**scaling.settings()), seed=seed, input_shape=shape)
    body = {"cnn1d": _cnn1d, "cnn2d": _cnn2d, "vit": _vit}.get(recipe.model, _mlp)
    for layer in body(recipe, shape):
        model.add(layer)
    if recipe.dropout and recipe.widths:
        model.add(nn.Dropout(recipe.dropout))
    return model.add(nn.Dense(model.output_shape(shape)[-1], outputs))


def _mlp(recipe: Recipe, shape: Shape) -> list[nn.Layer]:
    layers: list[nn.Layer] = [nn.Flatten()] if len(shape) > 1 else []
    for before, width in zip((math.prod(shape), *recipe.widths), recipe.widths, strict=False):
        layers += [nn.Dense(before, width), nn.ReLU()]
    return layers


def _cnn1d(recipe: Recipe, shape: Shape) -> list[nn.Layer]:
    """Every convolution but the last halves the time axis."""
    layers: list[nn.Layer] = []
    for k, (before, width) in enumerate(zip((shape[-1], *recipe.widths), recipe.widths, strict=False), 1):
        stride = 2 if k < len(recipe.widths) else 1
        conv = nn.Conv1D(before, width, recipe.kernel, stride=stride, padding="same", bias=False)
        layers += [conv, nn.BatchNorm(width), nn.ReLU()]
    return [*layers, nn.GlobalAvgPool()]


def _cnn2d(recipe: Recipe, shape: Shape) -> list[nn.Layer]:
    """Large images are first halved by strides. Pooling comes before the norm, which then has less to do."""
    layers: list[nn.Layer] = []
    side, channels = min(shape[:2]), (*shape, 1)[2]
    while side >= 48:
        layers += [
            nn.Conv2D(channels, 16, 3, stride=2, padding="same", bias=False),
            nn.BatchNorm(16),
            nn.ReLU(),
        ]
        side, channels = -(-side // 2), 16
    for width in recipe.widths:
        layers.append(nn.Conv2D(channels, width, recipe.kernel, padding="same", bias=False))
        if side >= 6:
            layers.append(nn.MaxPool2D(2))
            side //= 2
        layers += [nn.BatchNorm(width), nn.ReLU()]
        channels = width
    # In grey images, such as digits and spectrograms, it matters where a feature lies.
    return [*layers, nn.GlobalAvgPool() if shape[2:] == (3,) else nn.Flatten()]


def _vit(recipe: Recipe, shape: Shape) -> list[nn.Layer]:
    layers: list[nn.Layer] = []
    if recipe.shift or len(shape) == 3:
        common = math.gcd(*shape[:2])
        patch = next(
            n for n in range(1, common + 1) if common % n == 0 and (8 * n >= max(shape[:2]) or n == common)
        )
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
