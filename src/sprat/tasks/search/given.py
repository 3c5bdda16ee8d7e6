"""What a search is given, as a training part and a test part."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Storage, as_array
from sprat.data import Dataset, TensorDataset
from sprat.data.loading.collate import collate
from sprat.data.tables import Part, Samples
from sprat.samples import is_pair, refuse_bad_samples, storage_of
from sprat.tasks.sources.formats import Reading, reading_of
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.parts import Parts, read_and_split, split_reading

_NAME = Path("the data")


def parts_of(data: Any, test: Any, options: DataOptions, seed: int) -> Parts:
    if isinstance(data, Parts):
        return data
    test_path = Path(test) if isinstance(test, str | os.PathLike) else None
    is_path, tests_in_memory = isinstance(data, str | os.PathLike), test is not None and test_path is None
    if tests_in_memory and (is_path or isinstance(data, Samples | Part)):
        raise TypeError("Data that is read from files needs a path as test=, to be read in the same way.")
    if is_path:
        return read_and_split(Path(data), options, test_path, seed)
    parts = {"train": _dataset(data)}
    options.only("a data set", "split", "channels_first")
    if tests_in_memory:
        parts["test"] = _in_arrays(_dataset(test))
    if isinstance(whole := parts["train"], Samples | Part):
        reading = Reading(parts, whole.schema, [])
    else:  # only arrays can be turned
        first = options.channels_first if storage_of(whole) else None
        reading = reading_of(
            parts, "numpy" if storage_of(whole) else "samples", _NAME, first, {"byte_divisor": 1}, []
        )
    return split_reading(reading, _NAME, options, test_path, seed)


def _dataset(data: Any) -> Dataset:
    if is_pair(data):
        x, y, classes = data[0], as_array(data[1], "y"), None
        if y.dtype.kind in "OUS" and y.ndim == 1 and all(isinstance(label, str) for label in y):
            classes, y = np.unique(y, return_inverse=True)
        data = TensorDataset(x, y, classes=None if classes is None else classes.tolist())
    if not isinstance(data, Dataset):
        raise TypeError(f"A search takes a path, (X, y) or a sprat.data.Dataset, not {type(data).__name__}.")
    if not len(data) or not np.ndim(data[0][0]):
        raise ValueError(
            "A search needs samples that are arrays, as in an X of the shape (samples, features)."
        )
    if isinstance(data, Samples | Part):
        return data
    dataset = data if data.classes or storage_of(data) else _in_arrays(data)  # targets are scaled in an array
    if storage := storage_of(dataset):
        _check_finite(storage)
    return dataset


def _check_finite(storage: Storage) -> None:
    """A trial would name a bad sample by its place in a fold."""
    for array in (field.array for field in storage.fields if field.array.dtype.kind == "f"):
        sums = array.sum(tuple(range(1, array.ndim)), np.float64)
        suspects = np.flatnonzero(~np.isfinite(sums[storage.locate(slice(None))]))
        refuse_bad_samples(storage, suspects, suspects)


def _in_arrays(dataset: Dataset) -> Dataset:
    arrays = collate([dataset[index] for index in range(len(dataset))])
    return TensorDataset(*arrays, classes=dataset.classes, groups=dataset.groups)
