"""The recipe for sound: log-mel bands without their loudness, and convolutions small enough to stream."""

import math

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.compiler import Shape
from sprat.data.tables import Schema
from sprat.tasks.recipes.recipe import Recipe, epochs_for

_BANDS = 32
_FAINTEST, _FAINT = 2e-3, 5e-2  # over the readings in a frame: noise at about -100 dB and -75 dB
_PATTERNS, _BANDS_POOLED = 8, 4
_SILENT_SHARE, _LEAST_SILENCES, _MOST_SILENCES = 0.03, 4, 8


def recipe(count: int, schema: Schema) -> Recipe:
    length = max(round(schema["sample_shape"][0] / schema["sample_rate"]), 1)  # a second counts as a sample
    epochs = epochs_for(count * length, 30, 200_000, 3_000_000)
    widths = 32, *[48] * (2 + int(math.log2(length)))  # each layer sees twice as far as the one before
    return Recipe("cnn1d", widths, epochs, 64 if count >= 8000 else 32, 1e-2, 0.1, kernel=5)


def front(schema: Schema) -> nn.LogMel:
    """The bands begin above bin 1, which is as far as a microphone's offset reaches."""
    layer, readings = nn.LogMel(schema["sample_rate"], _BANDS, low=0), schema["sample_shape"][0]
    layer.low = layer.rate / layer.frame
    if readings < layer.frame:
        raise ValueError(
            f"A clip of {readings} readings is too short for a spectrum, which takes {layer.frame}. "
            f"Give seconds={math.ceil(1000 * layer.frame / layer.rate) / 1000:g} or more."
        )
    return layer


def scaling() -> nn.Standardize:
    """Silence stays 0, as a convolution's padding is."""
    return nn.Standardize(0, nn.RelativeLevel().span / 3)


def layers(recipe: Recipe, shape: Shape) -> list[nn.Layer]:
    """The first convolution finds the same patterns at any pitch. All but the last halve the time axis."""
    layers: list[nn.Layer] = [
        nn.Reshape(*shape, 1),
        nn.Conv2D(1, _PATTERNS, (3, 5), stride=(2, 1), padding="same", bias=False),
        nn.MaxPool2D((1, _BANDS_POOLED)),
        nn.BatchNorm(_PATTERNS),
        nn.ReLU(),
        nn.Reshape(-1, features := shape[1] // _BANDS_POOLED * _PATTERNS),
    ]
    for k, (before, width) in enumerate(zip((features, *recipe.widths), recipe.widths, strict=False), 1):
        kernel, stride = 3 if k == 1 else recipe.kernel, 2 if k < len(recipe.widths) else 1
        conv = nn.Conv1D(before, width, kernel, stride=stride, padding="same", bias=False)
        layers += [conv, nn.BatchNorm(width), nn.ReLU()]
    return [*layers, nn.GlobalAvgPool()]


def silences(mel: nn.LogMel, peaks: Array, schema: Schema) -> tuple[Array, Array] | None:
    """Spectra of faint noise that all classes have alike, so that a model is unsure where there is no sound.

    None where the data has such clips of its own, whose `peaks` show it.
    """
    classes, shape = len(schema["classes"] or ()), schema["sample_shape"]
    if not classes or np.mean(peaks < nn.RelativeLevel().least_peak) > _SILENT_SHARE / 2:
        return None
    rounds = max(
        int(_SILENT_SHARE * len(peaks)) // classes, min(len(peaks) // classes // 8, _LEAST_SILENCES), 1
    )
    sizes = np.geomspace(_FAINT, _FAINTEST, min(rounds, _MOST_SILENCES)) / mel.frame
    noise = np.random.default_rng(0).standard_normal((len(sizes), *shape)) * sizes[:, None, None]
    rows, labels = np.divmod(np.arange(rounds * classes), classes)
    return mel.forward(noise)[rows % len(sizes)], labels
