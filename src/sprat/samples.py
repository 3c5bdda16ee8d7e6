"""Reading whatever users pass as data: arrays, pairs of arrays, data sets and loaders."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sprat.arrays import Array, Field, Storage, as_numbers
from sprat.data.dataset import storage_of

_CHUNK_BYTES = 16 << 20


def is_pair(data: object) -> bool:
    """Whether this is `(X, y)`, as opposed to a sequence of two samples that are pairs themselves."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        return False
    return hasattr(data[0], "shape") or (isinstance(data, tuple) and not isinstance(data[0], tuple))


def is_array(data: object) -> bool:
    return hasattr(data, "__array__") or isinstance(data, list | tuple) or not hasattr(data, "__len__")


def paired(x: object, y: object) -> Storage:
    inputs, targets = as_numbers(x), as_numbers(y, "The labels")
    if inputs.ndim == 0 or targets.ndim == 0 or len(inputs) != len(targets):
        raise ValueError(
            f"Inputs and labels need one entry a sample, but have the shapes {inputs.shape} and {targets.shape}."
        )
    return Storage((Field(inputs), Field(targets)))


def native(storage: Storage) -> Iterator[Storage]:
    """The storage itself if kernels can read it, or else float32 copies of it, a piece at a time."""
    if all(field.is_native for field in storage.fields):
        yield storage
        return
    size = max(1, _CHUNK_BYTES // max(1, 4 * storage.fields[0].array[:1].size))
    for start in range(0, max(1, storage.n_samples), size):
        rows = storage.locate(slice(start, start + size))
        yield Storage(tuple(Field(readable(field.take(rows))) for field in storage.fields))


def readable(array: Array) -> Array:
    return array if Field(array).is_native else array.astype(np.float32)


def pieces(data: Any) -> Iterator[Storage]:
    """Labelled data, in order, as arrays that kernels can read. The first two fields are x and y."""
    if is_pair(data):
        yield from native(paired(*data))
    elif storage := storage_of(data):
        yield from native(Storage(labelled(storage.fields), storage.rows))
    elif hasattr(data, "__array__") or isinstance(data, str | bytes) or not hasattr(data, "__len__"):
        raise TypeError(f"Expected (X, y), a data set or a DataLoader, not {type(data).__name__}.")
    elif hasattr(data, "__getitem__"):
        yield from _stacked(data)
    else:
        for batch in data:
            yield from native(paired(*labelled(batch)))


def labelled(sample: Any) -> tuple[Any, Any]:
    if not isinstance(sample, Sequence) or len(sample) != 2:
        found = f"{len(sample)} parts" if isinstance(sample, Sequence) else type(sample).__name__
        raise TypeError(f"Each sample must be a pair of an input and a label, not {found}.")
    return sample[0], sample[1]


def _stacked(dataset: Any) -> Iterator[Storage]:
    inputs, targets, size = [], [], 0
    for index in range(len(dataset)):
        x, y = labelled(dataset[index])
        inputs.append(as_numbers(x, f"Sample {index}").copy())
        targets.append(as_numbers(y, f"The label of sample {index}").copy())
        size += inputs[-1].nbytes + 200
        if size > _CHUNK_BYTES or index == len(dataset) - 1:
            yield from native(paired(inputs, targets))
            inputs, targets, size = [], [], 0


def refuse_bad_samples(storage: Storage, samples: Array, numbers: Array) -> None:
    """Raise for the first of these samples with a value that float32 cannot hold, naming its number."""
    for sample, number in zip(samples, numbers, strict=True):
        for part, field in zip(("Sample", "The label of sample"), storage.fields, strict=False):
            values = np.atleast_1d(field.take(storage.locate(sample)))
            bad = ~(np.abs(values, dtype=np.float64) <= np.finfo(np.float32).max)
            if bad.any():
                value = values[bad][0]
                what = (
                    "NaN"
                    if np.isnan(value)
                    else "an infinite value"
                    if np.isinf(value)
                    else f"the huge {value:g}"
                )
                place = f" at {np.argwhere(bad)[0].tolist()}" if field.array.ndim > 1 else ""
                raise ValueError(f"{part} {number} has {what}{place}. Fill in or drop such values first.")
