"""The recipe for windows of a log and other signals: convolutions along time."""

import math
from dataclasses import replace

import numpy as np

from sprat import nn
from sprat.compiler import Shape
from sprat.data.tables import Schema
from sprat.nn import Standardize
from sprat.tasks.recipes.recipe import Recipe, epochs_for

_MOST_OFFSET = 4  # in spreads. A worn sensor, with gravity, has about 1


def recipe(count: int, shape: Shape) -> Recipe:
    length = max(shape[0] // 128, 1)  # a long window counts as several
    epochs = epochs_for(count * length, 20, 64_000, 1_000_000)
    return Recipe("cnn1d", (24, 32, 48, 48), epochs, 64 if count >= 2000 else 32, kernel=5)


def layers(recipe: Recipe, shape: Shape) -> list[nn.Layer]:
    """Every convolution but the last halves the time axis."""
    layers: list[nn.Layer] = []
    for k, (before, width) in enumerate(zip((shape[-1], *recipe.widths), recipe.widths, strict=False), 1):
        stride = 2 if k < len(recipe.widths) else 1
        conv = nn.Conv1D(before, width, recipe.kernel, stride=stride, padding="same", bias=False)
        layers += [conv, nn.BatchNorm(width), nn.ReLU()]
    return [*layers, nn.GlobalAvgPool()]


def can_rotate(schema: Schema) -> bool:
    """Whether the channels are whole sensors, side by side, with their axes in the same order."""
    triads = schema.get("triads") or []
    orders = {tuple([position - 3 * k for position in triad]) for k, triad in enumerate(triads)}
    return 3 * len(triads) == schema["sample_shape"][-1] and len(orders) == 1


def suited(recipe: Recipe, scaling: Standardize) -> Recipe:
    """Axes turn about zero. Where the values lie far from it, as ADC counts do, that drowns the signal."""
    if not recipe.rotation:
        return recipe
    offset, spread = (np.linalg.norm(np.reshape(v, (-1, 3)), axis=1) for v in (scaling.mean, scaling.std))
    return replace(recipe, rotation=0.0) if (offset > _MOST_OFFSET * spread).any() else recipe


def with_room_to_turn(scaling: nn.Standardize, degrees: float) -> nn.Standardize:
    """Turning a sensor moves a share of what each axis reads to the others."""
    assert scaling.low is not None and scaling.high is not None
    low, high = scaling.low.astype(np.float64), scaling.high.astype(np.float64)
    radius = np.linalg.norm(np.maximum(abs(low), abs(high)).reshape(-1, 3), axis=1).repeat(3)
    room = np.where(high > low, radius * math.sin(math.radians(min(degrees, 90))), 0)
    return nn.Standardize(scaling.mean, scaling.std, low=low - room, high=high + room)
