"""Making a classifier's probabilities mean what they say."""

import math
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.nn import Ensemble, Module, Sequential
from sprat.tasks.sources.portions import portion

_MOST_SAMPLES, _MOST_CHANCES = 20_000, 500_000
_CHEAP_WORK, _WORK_TO_FEED = 4 * 10**9, 2000  # in multiply-adds: a fifth of a second, and a sample
_MOST_GAIN = 8.0
_PRIOR_SPREAD = 0.5  # of the gain's logarithm. Without a prior, a few right answers would ask for certainty
_WORTH_OF_A_GROUP = 15  # in samples, at most: a few easy people must not ask for certainty either


def calibrate(
    model: Module, val: Dataset, twin: Module | None = None, class_weights: Array | None = None
) -> None:
    """Multiply the logits of the last dense layer by the gain that suits `val`. No prediction changes.

    If the model has been trained on `val`, give a `twin` of the same recipe that has not. It is scaled alike.
    """
    worth = len(val) if val.groups is None else _WORTH_OF_A_GROUP * len(np.unique(val.groups))
    val = portion(val, 0, math.ceil(len(val) / _MOST_SAMPLES))
    labels = val.class_labels()
    assert labels is not None
    twin = model if twin is None else twin
    weights = np.ones(len(labels)) if class_weights is None else class_weights[labels]
    gain = best_gain(twin.predict_proba(val), labels, weights * min(worth / len(labels), 1))
    nets: list[Any] = [
        net for each in (model, twin) for net in (each if isinstance(each, Ensemble) else [each])
    ]
    for last in {net[-1] for net in nets}:
        last.weight[...] *= gain
        last.bias[...] *= gain


def twin_epochs(model: Sequential, count: int, epochs: int) -> int:
    """For a twin on `count` samples: all of the model's where that is cheap, and at least a sixth."""
    assert model.shapes
    work = count * (model.graph(model.shapes).multiply_adds + _WORK_TO_FEED)
    return max(math.ceil(epochs / 6), min(epochs, _CHEAP_WORK // work))


def best_gain(chances: Array, labels: Array, sample_weights: Array | None = None) -> float:
    """The factor on the logits with the least log loss, which is one over the temperature."""
    logits = np.log(np.maximum(chances, np.finfo(np.float32).tiny), dtype=np.float64)
    logits -= logits.max(1, keepdims=True)
    counts = 1 if sample_weights is None else sample_weights
    right = (counts * logits[np.arange(len(labels)), labels]).sum()
    low, high = 1 / _MOST_GAIN, _MOST_GAIN
    for _ in range(12):  # bisection for a slope of zero
        gain = math.sqrt(low * high)
        weights = np.exp(gain * logits)
        expected = (counts * (weights * logits).sum(1) / weights.sum(1)).sum()
        slope = gain * (expected - right) + math.log(gain) / _PRIOR_SPREAD**2
        low, high = (gain, high) if slope < 0 else (low, gain)
    return gain


class Correction(NamedTuple):
    """Logits become `gain * logits + shifts`."""

    gain: float
    shifts: Array

    def apply(self, net: Sequential) -> None:
        last = net[-1]
        last.weight[...], last.bias[...] = self.gain * last.weight, self.gain * last.bias + self.shifts


def best_correction(chances: Array, labels: Array, weights: Array | None = None) -> tuple[Correction, float]:
    """And the log loss that it leaves. The shifts keep each class as likely on average as it is frequent.

    So a net that has learnt nothing ends near the class shares, where a gain alone would make them equal.
    """
    some = slice(None, None, chances.size // _MOST_CHANCES + 1)
    logits, labels = np.log(np.maximum(chances[some].T, 1e-30), dtype=np.float64, order="C"), labels[some]
    weights = np.ones(len(labels)) if weights is None else weights[some]
    counts, found = np.bincount(labels, weights, len(logits)), []
    for gain in 2 ** np.arange(-4, 2.1, 0.25):
        odds, factors = np.exp(gain * logits), np.ones(len(logits))
        for _ in range(8):  # one made-up sample a class holds back the shift of one that is hardly seen
            factors = (counts + 1) / (odds @ (weights / (factors @ odds)) + 1)
        right = factors[labels] * odds[labels, np.arange(len(labels))] / (factors @ odds)
        loss = -float(weights @ np.log(right))
        found.append((loss + math.log(gain) ** 2 / 2, loss, Correction(float(gain), np.log(factors))))
    _, loss, correction = min(found, key=lambda each: each[0])
    return correction, loss / weights.sum()
