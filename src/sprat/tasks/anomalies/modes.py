"""From the traits of normal samples to their modes and a threshold."""

import math
from typing import NamedTuple

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.nn.layers.anomaly import Modes
from sprat.randomness import Stream, derive, permutation
from sprat.tasks.anomalies.folds import Folds
from sprat.tasks.anomalies.layers import as_function, relations_of
from sprat.train.normal import Learner, limits_of

_ROUNDS, _FOR_SPREADS = 3, 1000
_MOST_DRIFT = 1.5  # times the threshold. Late samples that need more are a new mode
_DECILES_APART = 2.56  # spreads, from the 10% to the 90% quantile of a normal distribution
_SURE_SHARE = 0.6  # of an equal part, to which a few samples are repeated so that they are a mode


class Solution(NamedTuple):
    layers: list[nn.Layer]
    """Those after the traits."""
    is_kept: Array
    """For each sample. The others have been left out as anomalies."""
    is_alarm: Array
    """For each sample, by these layers."""


class Problem(NamedTuple):
    traits: Array
    least: Array
    """For each trait, the least variance."""
    related: int
    """The channels that have relations."""
    flags: list[slice]
    """Those of each column of categories."""
    modes: int
    false_alarms: float
    repeats: Array
    """How often each sample is learned."""
    folds: Folds
    seed: int

    def with_mode(self, is_own: Array) -> "Problem":
        """These samples are normal, however few."""
        needed = math.ceil(_SURE_SHARE * len(is_own) / self.modes / np.count_nonzero(is_own))
        return self._replace(repeats=np.maximum(self.repeats, needed * is_own))

    def _learned(self, is_kept: Array) -> tuple[list[nn.Layer], Modes, Array]:
        """Any layer of relations, the modes with a threshold of 1, and which of them have samples."""
        x, least, layers = self.traits[is_kept], self.least, list[nn.Layer]()
        if self.related:
            relations, own = relations_of(x[:, : self.related], least[: self.related], self.flags)
            layers, x, least = [relations], _through([relations], x), np.append(least, own)
        modes = Modes(x.shape[1], self.modes, self.false_alarms)
        order = np.repeat(np.arange(len(x)), self.repeats[is_kept])
        order = order[permutation(len(order), derive(self.seed, Stream.SHUFFLE))]
        some = x[order[:_FOR_SPREADS]]
        low, high = np.quantile(some, [0.1, 0.9], 0)
        modes.least, modes.usual = least, ((high - low) / _DECILES_APART) ** 2
        for _ in range(_ROUNDS):  # each leaves less of the distances between the modes in it
            modes.usual = Learner(modes).learn(some).pooled
        learner = Learner(modes).learn(x[order])
        learner.put_into(modes)
        modes.threshold = [1]
        return layers, modes, learner.arrays["counts"] > 0

    def learned(self, is_kept: Array) -> list[nn.Layer]:
        """The layers after the traits, which give distances."""
        layers, modes, _ = self._learned(is_kept)
        return [*layers, modes]

    def distances_to_each_mode(self) -> Array:
        """`[sample, mode]`, also to those that are too small to count."""
        layers, modes, has_samples = self._learned(np.ones(len(self.traits), bool))
        x, columns = _through(layers, self.traits) if layers else self.traits, []
        for number in np.flatnonzero(has_samples):
            alone = Modes(modes.traits, 1)
            alone.mean, alone.scale = modes.mean[number, None], modes.scale[number, None]
            columns.append(_through([alone], x))
        return np.hstack(columns)

    def _distances(self, is_held: Array, is_kept: Array) -> Array:
        """From a normal that has seen neither these samples nor any that they overlap. NaN for all others."""
        distances = np.full(len(self.traits), np.nan, np.float32)
        is_clear = self.folds.clear_of(is_held) & is_kept
        if is_held.any() and np.count_nonzero(is_clear) >= 2:
            distances[is_held] = _through(self.learned(is_clear), self.traits[is_held])[:, 0]
        return distances

    def _held_out(self, is_kept: Array) -> Array:
        numbers = self.folds.numbers
        distances = np.fmin.reduce([self._distances(numbers == fold, is_kept) for fold in np.unique(numbers)])
        if np.isnan(distances).all():
            raise ValueError("The normal windows all overlap, so none can be held out. Record more.")
        return np.asarray(distances)

    def _limits(self, distances: Array) -> Array:
        """The threshold, and where outliers begin."""
        return limits_of(distances[~np.isnan(distances)], self.false_alarms)

    def solved(self, is_anomaly: Array) -> Solution:
        """Without the samples that are known as anomalies, or that lie far from all others."""
        is_kept = ~is_anomaly
        distances, layers = self._held_out(is_kept), self.learned(is_kept)
        is_far = is_anomaly | (distances > self._limits(distances[is_kept])[1])
        if (is_far & is_kept).any():
            # A stretch that is unlike the rest, but large enough to be a mode, stays normal.
            is_mode = _through(layers, self.traits)[:, 0] < self._limits(distances[~is_far])[0]
            is_kept &= ~is_far | is_mode
            distances, layers = self._held_out(is_kept), self.learned(is_kept)
        threshold = self._with_drift(
            distances[~is_far], self._distances(self.folds.is_late & ~is_far, is_kept)
        )
        layers[-1].threshold = [threshold]
        return Solution(layers, is_kept, _through(layers, self.traits)[:, 0] > 1)

    def _with_drift(self, distances: Array, late: Array) -> float:
        """The threshold. Folds lie between samples that were learned, and the future does not.

        So the `late` samples have been held out too, and the machine is taken to drift as far again.
        """
        threshold = float(self._limits(distances)[0])
        if np.isnan(late).all():
            return threshold
        drift = max(float(np.nanmean(late)) / max(float(np.nanmean(distances)), 1e-9), 1)
        later = max(self._limits(late)[0], threshold) * drift
        return float(later) if later < _MOST_DRIFT * threshold else threshold


def _through(layers: list[nn.Layer], x: Array) -> Array:
    return np.asarray(as_function(layers).predict(x))
