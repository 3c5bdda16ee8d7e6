"""Using a trained model on files."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.data.dataset import root_of
from sprat.data.tables import Part, Samples
from sprat.nn import Sequential
from sprat.tasks.reread import read_for
from sprat.tasks.shards import runs


def predict(model: Sequential, source: Any, **options: Any) -> Array:
    return np.concatenate([names for names, _ in predictions(model, read_inputs(model, source, **options))])


def read_inputs(model: Sequential, source: Any, **options: Any) -> Dataset:
    return read_for(model, source, labels=False, part="test", **options)


def predictions(model: Sequential, dataset: Dataset) -> Iterator[tuple[Array, Array | None]]:
    """For one run of samples after another: the names or values, and for classes their probability."""
    classes = model.classes or []
    names = np.array(classes, None if len(set(map(type, classes))) == 1 else object)
    for run in runs(dataset):
        if model.task == "values":
            yield _one_each(model.predict(run)), None
            continue
        chances = model.predict_proba(run)
        if model.task == "binary":
            chances = np.stack([1 - _one_each(chances), _one_each(chances)], -1)
        best = chances.argmax(-1)
        yield names[best] if classes else best, chances.max(-1)


def _one_each(values: Array) -> Array:
    return values[:, 0] if values.shape[1:] == (1,) else values


def places(dataset: Dataset, samples: Array) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
    """Where samples came from: the names of some columns, and their values for each sample."""
    root, rows = root_of(dataset)
    samples = samples if rows is None else rows[samples]
    if isinstance(root, Samples | Part):
        return ["file", "line"], root.origins(samples)
    if paths := getattr(root, "paths", None):
        return ["file"], ((paths[sample],) for sample in samples.tolist())
    return ["sample"], ((sample,) for sample in samples.tolist())
