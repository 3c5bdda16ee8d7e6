"""Making a classifier's probabilities mean what they say."""

import math
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.nn import Ensemble, Module, Sequential
from sprat.tasks.sources.portions import portion

_MOST_SAMPLES = 20_000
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
    val = portion(val, 0, -(-len(val) // _MOST_SAMPLES))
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
    return max(-(-epochs // 6), min(epochs, _CHEAP_WORK // work))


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
