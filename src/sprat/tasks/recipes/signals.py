"""The recipe for windows of a log and other signals: convolutions along time."""

import math
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sprat import nn
from sprat.arrays import Array
from sprat.compiler import Shape
from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.data.transforms.values import MOST_CHANNELS
from sprat.nn import Standardize
from sprat.tasks.recipes.recipe import Recipe, epochs_for
from sprat.tasks.sources.portions import evenly

_MOST_OFFSET = 4  # in spreads. A worn sensor, with gravity, has about 1
_MOST_SEEN = 1_000_000  # samples, over all epochs
_REACH = 0.6  # the share of a signal that the dilated convolution spans
_FIRST_INPUTS = 128  # taps times channels, above which the first convolution gets shorter
_FAINTEST = 1e-3  # of a channel's variance. Whitening does not bring out what is fainter
_MOST_SAMPLES, _MOST_VALUES = 256, 1 << 18  # to learn a signal's colour from


def recipe(count: int, schema: Schema, warp: bool = True) -> Recipe:
    """A small set needs steps more than epochs, so its batches are small and Adam's memory is short.

    Values are never warped: they are often a time, a frequency or the state in the last row.
    """
    work = _work(count, schema)
    epochs = epochs_for(work, 20, 64_000, _MOST_SEEN)
    size = 64 if count >= 2000 else 32 if count >= 1000 else 16
    warp = warp and bool(schema["classes"])
    if warp:  # samples that keep changing bear more epochs
        epochs = max(min(3 * epochs // 2, _MOST_SEEN // work), min(48_000 // work, 900), 1)
    return Recipe("cnn1d", (32, 32, 48, 48), epochs, size, 1e-2, kernel=5, warp=float(warp), beta2=0.95)


def cheap_epochs(count: int, schema: Schema) -> int:
    """Those that take a few seconds."""
    return 80_000 // _work(count, schema)


def _work(count: int, schema: Schema) -> int:
    """A long window counts as several."""
    return count * max(int(schema["sample_shape"][0]) // 128, 1)


def cautious(recipe: Recipe, schema: Schema) -> Recipe:
    """For values that drift slowly, which a net can look up by the noise in overlapping windows."""
    takes_noise = math.prod(schema["sample_shape"][1:]) <= MOST_CHANNELS
    return replace(recipe, epochs=math.ceil(recipe.epochs / 10), noise=0.5 * takes_noise)


def member(recipe: Recipe, number: int) -> Recipe:
    """Of an ensemble. Nets of several kinds err on different samples more than seeds alone do."""
    if recipe.model != "cnn1d" or recipe.spectra:
        return recipe
    lean = replace(recipe, lean=True)
    return (recipe, replace(lean, warp=2 * recipe.warp), lean)[number % 3]


def layers(recipe: Recipe, shape: Shape) -> list[nn.Layer]:
    """Convolutions that halve the time axis, one that is dilated to see most of it, and a wide one of 1 tap.

    The first is the longest, since it has few inputs. The last lets the mean count combinations of features.
    """
    length, before = (*shape, 1)[:2]
    taps = min(max(_FIRST_INPUTS // before, 2), recipe.kernel if recipe.lean else 2 * recipe.kernel - 1)
    layers: list[nn.Layer] = []
    for width in recipe.widths[:-1]:
        layers += _block(before, width, taps, stride=2)
        length, before, taps = -(-length // 2), width, recipe.kernel
    width, reach = recipe.widths[-1], length if recipe.lean else _REACH * length
    layers += _block(before, width, taps, dilation=max(round(reach / taps), 1))
    return [*layers, *([] if recipe.lean else _block(width, 2 * width, 1)), nn.GlobalAvgPool()]


def _block(before: int, width: int, kernel: int, stride: int = 1, dilation: int = 1) -> list[nn.Layer]:
    conv = nn.Conv1D(before, width, kernel, stride=stride, dilation=dilation, padding="same", bias=False)
    return [conv, nn.BatchNorm(width), nn.ReLU()]


def some_inputs(dataset: Dataset) -> Array:
    """An even selection, in float64. What is not finite counts as 0, since training names that sample."""
    count = min(_MOST_SAMPLES, max(_MOST_VALUES // np.size(dataset[0][0]), 8))
    x = evenly(dataset, count).astype(np.float64)
    return np.where(np.isfinite(x), x, 0)


def whiten(model: nn.Sequential, train: Dataset) -> None:
    """Make the first filters answer to a signal's fine shape as much as to its level.

    Neighbouring readings are alike, so random filters all start as little more than copies of the signal.
    """
    scaling, conv = model[0], model[1]
    taps, channels, _ = conv.weight.shape
    x = some_inputs(train)
    x = x.reshape(len(x), -1, channels).clip(scaling.low, scaling.high)
    if x.shape[1] < taps:
        return
    patches = sliding_window_view((x - x.mean((0, 1))) / scaling.std, taps, 1)
    powers, shapes = np.linalg.eigh(np.einsum("ntci,ntcj->cij", patches, patches))
    shares = (powers + 1e-9) / (powers.mean(1, keepdims=True) + 1e-9)  # 1 for a constant channel
    weight = np.einsum("cik,ck,cjk,jco->ico", shapes, (shares + _FAINTEST) ** -0.5, shapes, conv.weight)
    conv.weight[...] = weight * np.sqrt((conv.weight**2).sum((0, 1)) / (weight**2).sum((0, 1)))


def as_one_channel(scaling: Standardize) -> Standardize:
    """One scale for all the columns of rows that are series, which keeps their shape."""
    assert scaling.low is not None and scaling.high is not None
    means, spreads = scaling.mean.astype(np.float64), scaling.std * (scaling.low < scaling.high)
    spread = math.sqrt(means.var() + np.mean(spreads.astype(np.float64) ** 2)) or 1
    return Standardize(means.mean(), spread, low=scaling.low.min(), high=scaling.high.max())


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
