"""From the traits of normal samples to their modes and a threshold."""

import copy
from typing import NamedTuple

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.nn.layers.anomaly import Modes
from sprat.randomness import Stream, derive, permutation
from sprat.tasks.anomalies.folds import Folds
from sprat.tasks.anomalies.layers import relations_of
from sprat.train.normal import Learner, limits_of

_ROUNDS, _FOR_SPREADS = 3, 1000
_MOST_DRIFT = 1.5  # times the threshold. Late samples that need more are a new mode


class Problem(NamedTuple):
    traits: Array
    least: Array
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

    def learned(self, is_kept: Array) -> list[nn.Layer]:
        """The layers after the traits, which give distances."""
        x, least, layers = self.traits[is_kept], self.least, list[nn.Layer]()
        if self.related:
            relations, own = relations_of(x[:, : self.related], least[: self.related], self.flags)
            layers, x, least = [relations], _through([relations], x), np.append(least, own)
        modes = Modes(x.shape[1], self.modes, self.false_alarms)
        order = np.repeat(np.arange(len(x)), self.repeats[is_kept])
        order = order[permutation(len(order), derive(self.seed, Stream.SHUFFLE))]
        low, high = np.quantile(x[order[:_FOR_SPREADS]], [0.1, 0.9], 0)
        modes.least, modes.usual = least, ((high - low) / 2.56) ** 2
        for _ in range(_ROUNDS):  # each leaves less of the distances between the modes in it
            modes.usual = Learner(modes).learn(x[order[:_FOR_SPREADS]]).pooled
        Learner(modes).learn(x[order]).put_into(modes)
        modes.threshold = [1]
        return [*layers, modes]

    def _distances(self, is_held: Array, is_kept: Array) -> Array:
        """From a normal that has seen neither these samples nor any that they overlap. NaN for all others."""
        distances, is_clear = (
            np.full(len(self.traits), np.nan, np.float32),
            self.folds.clear_of(is_held) & is_kept,
        )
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
        return limits_of(distances[~np.isnan(distances)], self.false_alarms)

    def solved(self) -> tuple[list[nn.Layer], float, int]:
        """The layers, the threshold, and how many samples were left out as anomalies."""
        is_kept = np.ones(len(self.traits), bool)
        distances, layers = self._held_out(is_kept), self.learned(is_kept)
        if (is_far := distances > self._limits(distances)[1]).any():
            # A stretch that is unlike the rest, but large enough to be a mode, stays normal.
            is_kept = ~is_far | (_through(layers, self.traits)[:, 0] < self._limits(distances[~is_far])[0])
            distances, layers = self._held_out(is_kept), self.learned(is_kept)
        threshold = self._limits(distances[~is_far])[0]
        # Folds lie between samples that were learned, and the future does not. So the last fifth is held out
        # too, and the machine is taken to drift as far again.
        late = self._distances(self.folds.is_late & ~is_far, is_kept)
        if not np.isnan(late).all():
            drift = max(np.nanmean(late) / max(np.nanmean(distances[~is_far]), 1e-9), 1)
            later = max(self._limits(late)[0], threshold) * drift
            threshold = later if later < _MOST_DRIFT * threshold else threshold
        return layers, float(threshold), int(np.count_nonzero(~is_kept))


def _through(layers: list[nn.Layer], x: Array) -> Array:
    model = nn.Sequential(*copy.deepcopy(layers))
    model.task = "values"
    return np.asarray(model.predict(x))
