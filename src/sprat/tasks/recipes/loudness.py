"""Whether a net for sound needs the loudness that it is usually spared.

Loudness mostly tells how far away a microphone was, and a net that relies on it fails in the next room. So it
is tried only where it tells the labels clearly better than a net without it can.
"""

from dataclasses import replace

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.tasks.recipes import sound
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.targets import targets_of
from sprat.tasks.sources.portions import spread

_MOST_READINGS, _LEAST_CLIPS = 1 << 24, 256  # that are measured
_MOST_CLASSES = 1000  # whose pairs are compared
_MOST_ERROR = 0.25  # of loudness alone: a share of two classes' clips, or of the targets' variance
_LEAST_STEP = 0.25  # about 1 dB, which a microphone never holds
_LEAST_CONFUSION = 0.2  # likewise, of the net. A guess between two classes has 0.5


class Loudness:
    """How well the peaks of the training clips tell their labels."""

    def __init__(self, train: Dataset, schema: Schema) -> None:
        self._most = max(_MOST_READINGS // schema["sample_shape"][0], _LEAST_CLIPS)
        some, spectra = spread(train, self._most), nn.Sequential(sound.front(schema))
        spectra.task = "values"
        self._peaks = spectra.predict(some).max((1, 2)).astype(np.float64)
        self._classes = len(schema["classes"] or ())
        if not self._classes:
            self._errors = _unexplained(self._peaks, targets_of(some))
        elif self._classes <= _MOST_CLASSES:
            self._errors = _overlaps(self._peaks, np.asarray(some.class_labels()), self._classes)
        else:
            self._errors = np.ones(1)

    @property
    def tells_labels(self) -> bool:
        return bool((self._errors < _MOST_ERROR).any())

    def beats(self, net: nn.Module, val: Dataset) -> bool:
        """Whether it makes under half of the net's errors, on some pair of classes or some target."""
        val = spread(val, self._most)
        if self._classes:
            theirs = _confusions(net.predict_proba(val), np.asarray(val.class_labels()))
        else:
            wanted = targets_of(val)
            found = net.predict(val).reshape(wanted.shape)
            theirs = np.square(found - wanted).mean(0) / np.maximum(wanted.var(0), 1e-30)
        return bool(
            ((theirs > _LEAST_CONFUSION) & (self._errors < np.minimum(theirs / 2, _MOST_ERROR))).any()
        )

    def kept_in(self, recipe: Recipe) -> Recipe:
        faintest, loudest = np.quantile(self._peaks, [0.02, 0.98]).round(1).tolist()
        return replace(recipe, peaks=(faintest, loudest))


def _overlaps(peaks: Array, labels: Array, classes: int) -> Array:
    """For each pair of classes, the share of clips that a threshold would take for the other class."""
    counts = np.bincount(labels, minlength=classes)
    means = np.bincount(labels, peaks, classes) / np.maximum(counts, 1)
    spreads = np.sqrt(np.bincount(labels, (peaks - means[labels]) ** 2, classes) / np.maximum(counts - 1, 1))
    apart = abs(means[:, None] - means) / (spreads[:, None] + spreads + _LEAST_STEP)
    tail = 1 / (1 + np.exp(np.minimum(1.7 * apart, 50)))  # within 0.01 of the normal distribution's
    return np.where(np.minimum(counts[:, None], counts) > 1, tail, 0.5)


def _unexplained(peaks: Array, targets: Array) -> Array:
    """For each target, the share of its ranks' variance that the peaks' ranks leave."""
    columns = np.column_stack([peaks, targets]).T
    ranks = np.array([np.searchsorted(np.sort(column), column) for column in columns])
    with np.errstate(invalid="ignore"):  # a constant has no correlation
        return np.asarray(1 - np.nan_to_num(np.corrcoef(ranks)[0, 1:]) ** 2)


def _confusions(chances: Array, labels: Array) -> Array:
    """For each pair of classes, the mean probability of the wrong one, if only those two are asked about."""
    classes, chances = chances.shape[1], chances + 1e-9
    wrong = chances / (chances + chances[np.arange(len(labels)), labels, None])
    sums, counts = np.zeros((classes, classes)), np.bincount(labels, minlength=classes)
    np.add.at(sums, labels, wrong)
    means = sums / np.maximum(counts, 1)[:, None]
    return np.asarray((means + means.T) / 2)
