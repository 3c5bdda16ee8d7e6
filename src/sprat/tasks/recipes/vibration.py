"""The recipe for signals that swing quickly: the power in bands of each window, into a dense net."""

import numpy as np

from sprat import nn
from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.graph.operations.spectrum import LONGEST_FRAME
from sprat.kernels.fourier import radices
from sprat.tasks.recipes.recipe import Recipe, epochs_for
from sprat.tasks.sources.portions import evenly

_LEAST_SWINGS = 24  # in a window. Gestures and gaits have about ten
_WINDOWS_TRIED = 64
_MOST_BANDS, _LEAST_BINS = 64, 3
_MOST_DIRECT = 1024  # readings in a transform that has no small factors


def recipe(count: int, epochs: int | None) -> Recipe:
    epochs = epochs or epochs_for(count, 30, 100_000, 2_000_000)
    return Recipe("mlp", (128,), epochs, 64 if count >= 2000 else 32, dropout=0.5, spectra="bands")


def front(schema: Schema) -> nn.BandPower:
    return nn.BandPower(min(schema["sample_shape"][0] // 2 // _LEAST_BINS, _MOST_BANDS))


def may_suit(train: Dataset, schema: Schema) -> bool:
    """Whether most channels swing so often in a window that a trial of spectra is worth its time."""
    shape = schema["sample_shape"]
    if schema["kind"] not in ("recordings", "signals") or not 2 * _LEAST_SWINGS <= shape[0] <= LONGEST_FRAME:
        return False
    if radices(shape[0])[0] > _MOST_DIRECT:
        return False
    x = np.nan_to_num(np.atleast_3d(evenly(train, _WINDOWS_TRIED)).astype(np.float64))
    spread, steps = x.var(1).mean(0), np.diff(x, axis=1).var(1).mean(0)
    if not spread.any():
        return False
    # A tone that turns by an angle a reading has steps of the variance 2 (1 - cos(angle)) times its own.
    angles = np.arccos((1 - steps[spread > 0] / spread[spread > 0] / 2).clip(-1, 1))
    return bool(np.median(angles) / (2 * np.pi) * shape[0] >= _LEAST_SWINGS)
