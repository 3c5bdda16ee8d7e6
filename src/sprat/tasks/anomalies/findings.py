"""An anomaly model's scores on a data set, and what it finds unusual there."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.nn import Module
from sprat.nn.detector import Detector, Finding, is_detector
from sprat.tasks.sources.portions import runs


def scores_of(model: Module, dataset: Dataset) -> Array:
    """Of any model with the task "anomaly"."""
    scorer = copy.deepcopy(model)
    scorer.task = "values"  # so that a data set is read a batch at a time
    return np.concatenate([scorer.predict(run)[:, 0] for run in runs(dataset)])


def found_in(detector: Detector, dataset: Dataset) -> Iterator[tuple[Array, Array, Array]]:
    return map(detector.find, runs(dataset))


def findings(model: Module, data: Any) -> list[Finding]:
    detector = Detector(model)
    parts = found_in(detector, data) if isinstance(data, Dataset) else [detector.find(data)]
    return [detector.finding(*each) for part in parts for each in zip(*part, strict=True)]


def columns_of(model: Module, dataset: Dataset) -> Iterator[dict[str, list[Any]]]:
    """What `sprat predict` prints, for one run of samples after another."""
    if not is_detector(model):
        yield _scored(scores_of(model, dataset))
        return
    detector = Detector(model)
    described = [detector.finding(0, number, 0) for number in range(len(detector.traits))]
    titles = [t for t in Finding._fields[1:-1] if any(getattr(each, t) is not None for each in described)]
    cells = {
        title: np.array([_shown(getattr(each, title)) for each in described], object) for title in titles
    }
    for scores, traits, deviations in found_in(detector, dataset):
        places = {title: own[traits].tolist() for title, own in cells.items()}
        yield _scored(scores) | places | {"deviation": np.round(deviations.astype(np.float64), 1).tolist()}


def _scored(scores: Array) -> dict[str, list[Any]]:
    return {"prediction": (scores > 1).astype(int).tolist(), "score": [f"{s:.5g}" for s in scores.tolist()]}


def _shown(value: object) -> str:
    return "" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
