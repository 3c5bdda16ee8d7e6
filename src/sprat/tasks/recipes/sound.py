"""The recipe for sound: log-mel bands, and convolutions small enough to stream."""

import math

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.compiler import Shape
from sprat.data.tables import Schema
from sprat.tasks.recipes.recipe import Recipe, epochs_for

_BANDS = 32
_FAINTEST, _FAINT = 2e-3, 5e-2  # over the readings in a frame: noise at about -100 dB and -75 dB
_AUDIBLE = 0.3  # likewise, at about -60 dB
_STEADY = 2.3  # 10 dB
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


def level(recipe: Recipe) -> nn.RelativeLevel:
    """No clip is raised beyond `least_peak`, so with that at the loudest peak, all keep their loudness."""
    usual = nn.RelativeLevel()
    if not recipe.peaks:
        return usual
    faintest, loudest = recipe.peaks
    return nn.RelativeLevel(usual.span + loudest - faintest, loudest)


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


def levels(spectra: Array) -> Array:
    """For each clip, its peak, and how far its loudest frame lies above its faintest."""
    frames = np.log(np.einsum("nfb->nf", np.exp(spectra)))
    return np.column_stack([spectra.reshape(len(spectra), -1).max(1), np.ptp(frames, axis=1)])


def silences(mel: nn.LogMel, measured: Array, schema: Schema) -> tuple[Array, Array] | None:
    """Spectra of noise that all classes have alike, so that a model is unsure where it hears nothing else.

    It is faint, and also louder if no class is a steady sound. None where the data has faint clips itself.
    """
    classes, length, (peaks, swings) = len(schema["classes"] or ()), schema["sample_shape"][0], measured.T
    if not classes or np.mean(peaks < nn.RelativeLevel().least_peak) > _SILENT_SHARE / 2:
        return None
    fewest = max(min(len(peaks) // classes // 8, _LEAST_SILENCES), 1)
    rounds = max(int(_SILENT_SHARE * len(peaks)) // classes, fewest)  # in each, every class gets one
    count, rng = min(rounds, _MOST_SILENCES), np.random.default_rng(0)
    noise = rng.standard_normal((count, length)) * np.geomspace(_FAINT, _FAINTEST, count)[:, None]
    if np.mean(swings < _STEADY) <= _SILENT_SHARE / 2:
        hiss = np.fft.rfft(rng.standard_normal((count, length)))
        hiss *= np.linspace(1, mel.frame / 2, hiss.shape[1]) ** -np.linspace(0, 1, count)[:, None]  # to brown
        louder = np.fft.irfft(hiss, length)
        sizes = _AUDIBLE * rng.permutation(np.geomspace(1, 100, count)) / louder.std(1)
        noise, rounds = np.stack([noise, louder * sizes[:, None]], 1).reshape(-1, length), 2 * rounds
    rows, labels = np.divmod(np.arange(rounds * classes), classes)
    return mel.forward(noise[..., None] / mel.frame)[rows % len(noise)], labels
