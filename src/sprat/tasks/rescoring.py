"""Scoring another form of a model, such as its int8 export, by its outputs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sprat.arrays import Array
from sprat.data import DataLoader, Dataset
from sprat.train.evaluation import Evaluation

Outputs = Callable[[Array], Array]
"""From a batch of samples to what the C writes."""

_SAMPLES_AT_ONCE = 1024


def outputs_on(outputs: Outputs, dataset: Dataset) -> Array:
    return np.concatenate([outputs(x) for x, *_ in DataLoader(dataset, _SAMPLES_AT_ONCE, threads=1)])


def rescored(result: Evaluation, outputs: Array, task: str | None) -> Evaluation:
    """The float model's evaluation, with the predictions and the loss of those outputs."""
    if result.classes is None:
        values = outputs.reshape(result.predictions.shape)
        return replace(result, predictions=values, loss=float(np.mean((values - result.targets) ** 2)))
    chances = np.stack([1 - outputs, outputs], -1) if task == "binary" else outputs
    chances = chances.reshape(*result.targets.shape, -1)
    right = np.take_along_axis(chances, result.targets[..., None], -1).clip(min=1e-30)
    return replace(
        result, predictions=chances.argmax(-1), loss=float(-np.log(right).mean()), probabilities=outputs
    )
