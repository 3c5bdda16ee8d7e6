"""The layers that a recipe stands for."""

import math

import numpy as np

from sprat import nn
from sprat.compiler import Shape
from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.tasks.recipes import Recipe
from sprat.tasks.shards import shard

_VALUES_FOR_SCALING = 1 << 21


def fit_scaling(train: Dataset, schema: Schema) -> nn.Standardize:
    """Each channel's mean and spread, from an even selection of the training samples."""
    shape = schema["sample_shape"]
    some = shard(train, 0, len(train) // max(_VALUES_FOR_SCALING // math.prod(shape), 256) + 1)
    x = _inputs(some)
    has_channels = schema["kind"] != "patches" and (schema["kind"] != "images" or len(shape) == 3)
    values = np.ascontiguousarray(x.reshape(-1, shape[-1] if has_channels else 1).T, np.float64)
    values[~np.isfinite(values)] = 0  # training names the sample
    mean, std = values.mean(1), values.std(1)
    if categories := schema.get("categories"):  # scaled, a rare category would be a huge input
        is_flag = [name in categories for name in schema["columns"] for _ in categories.get(name, [None])]
        mean[is_flag], std[is_flag] = 0, 1
    return nn.Standardize(mean, np.where(std > np.maximum(1e-7 * np.abs(mean), 1e-30), std, 1))


def _inputs(dataset: Dataset) -> np.ndarray:
    if storage := dataset.storage():
        return np.asarray(storage.fields[0].take(storage.locate(slice(None))))
    return np.stack([dataset[index][0] for index in range(len(dataset))])


def build(recipe: Recipe, scaling: nn.Standardize, shape: Shape, outputs: int, seed: int) -> nn.Sequential:
    """A model that takes raw samples, and ends in a dense layer."""
    model = nn.Sequential(nn.Standardize(scaling.mean, scaling.std), seed=seed, input_shape=shape)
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
