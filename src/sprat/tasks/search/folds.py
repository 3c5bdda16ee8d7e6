"""Folds in a form that carries their samples to another machine."""

from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset, Subset, TensorDataset
from sprat.data.tables import Samples
from sprat.samples import storage_of
from sprat.tasks.sources.folds import folds_of
from sprat.tasks.sources.parts import Parts

Fold = tuple[Dataset, Dataset]


def make_folds(parts: Parts, count: int, seed: int) -> tuple[list[Fold], str]:
    """Training and validation parts, and their rule."""
    if parts.val is not None:
        own = Subset(*_rooted(parts.train)), Subset(*_rooted(parts.val))
        return [own], "the data's own validation part"
    folds, root = folds_of(parts, count, seed), _rooted(parts.train)[0]
    pairs = [(_rooted(fold.train)[1], _rooted(fold.test)[1]) for fold in folds]
    return [(Subset(root, train), Subset(root, val)) for train, val in pairs], folds[0].split.rule


def _rooted(dataset: Any) -> tuple[Any, Array]:
    """The data set under all subsets, and the rows."""
    rows = np.arange(len(dataset))
    while isinstance(dataset, Subset):
        dataset, rows = dataset.dataset, dataset.indices[rows]
    if not isinstance(dataset, Samples) and (storage := storage_of(dataset)):
        return TensorDataset(*storage.fields, classes=dataset.classes), storage.locate(rows)
    return dataset, rows
