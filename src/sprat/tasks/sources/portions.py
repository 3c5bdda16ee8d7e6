"""Passes over data that is mapped from a disk, with little of it in memory at a time."""

from collections.abc import Iterator

import numpy as np

from sprat.arrays import Array, Field
from sprat.data import Dataset, Subset, TensorDataset
from sprat.data.tables import Part, Samples
from sprat.data.tables.reading.spool import mapping_of, release, sweep
from sprat.samples import storage_of

MOST_WHOLE_BYTES = 1 << 29
PORTION_BYTES = 1 << 27
_BLOCK_BYTES, _VALUES_AT_ONCE = 1 << 24, 1 << 20
_BYTES_TO_SHUFFLE = 32  # a sample's label, and its place in several orders


def portion_count(dataset: Dataset) -> int:
    """1 unless the files behind the samples are large. Even a few scattered samples would map all of them."""
    storage = storage_of(dataset)
    if storage is None or sum(len(mapping_of(f.array) or b"") for f in storage.fields) <= MOST_WHOLE_BYTES:
        return 1
    size = len(dataset) * (storage.fields[0].array[0].nbytes + _BYTES_TO_SHUFFLE)
    return min(max(-(-size // PORTION_BYTES), 2), len(dataset))


def portion(dataset: Dataset, number: int, count: int) -> Dataset:
    """Every `count`th sample, so that a portion is a fair sample even of a file that is sorted by class."""
    return dataset if count == 1 else _copied(dataset, np.arange(number, len(dataset), count))


def spread(dataset: Dataset, most: int) -> Subset:
    """All samples or, if they are more than `most`, an even selection from the first to the last."""
    return Subset(dataset, np.linspace(0, len(dataset) - 1, min(most, len(dataset))).astype(np.int64))


def evenly(dataset: Dataset, most: int) -> Array:
    """The inputs of such a selection."""
    return np.stack([dataset[index][0] for index in spread(dataset, most).indices.tolist()])


def _copied(dataset: Dataset, samples: Array) -> Dataset:
    storage = storage_of(dataset)
    if storage is None:
        return Subset(dataset, samples)
    rows = storage.locate(samples)
    fields = [Field(_gathered(field.array, rows), field.divisor) for field in storage.fields]
    return TensorDataset(
        *storage.arranged(fields), classes=dataset.classes if len(storage.targets) == 1 else None
    )


def _gathered(array: Array, rows: Array) -> Array:
    result = np.empty((len(rows), *array.shape[1:]), array.dtype)
    blocks = len(array) * abs(array.strides[0]) // _BLOCK_BYTES + 1
    step = len(rows) // blocks + 1
    for start in range(0, len(rows), step):
        result[start : start + step] = array[rows[start : start + step]]
        release(array)
    return result


def runs(dataset: Dataset) -> Iterator[Dataset]:
    """The samples in order, a portion's worth at a time."""
    count = portion_count(dataset)
    if count == 1:
        yield dataset
        return
    step = -(-len(dataset) // count)
    for start in range(0, len(dataset), step):
        yield _copied(dataset, np.arange(start, min(start + step, len(dataset))))


def batches(dataset: Dataset) -> Iterator[list[Array]]:
    """Inputs as they are stored, and any labels, a few at a time."""
    for run in runs(dataset):
        storage, step = storage_of(run), _VALUES_AT_ONCE // np.size(run[0][0]) + 1
        for start in range(0, len(run), step):
            some = slice(start, start + step)
            if storage:
                yield [field.array[storage.locate(some)] for field in storage.fields]
            else:  # images that the cache does not hold
                x, y = map(np.array, zip(*(run[k] for k in range(len(run))[some]), strict=True))
                yield [np.rint(x * 255).astype(np.uint8), y]


def as_part(samples: Samples) -> Part:
    """All of them. Splitting a part keeps the encoding, which `Samples` would learn anew."""
    return Part(samples, np.arange(len(samples)), "")


def class_counts(dataset: Dataset) -> Array:
    """Of a data set that has classes."""
    counts = np.zeros(len(dataset.classes or ()), np.int64)
    if isinstance(dataset, Samples):
        dataset = as_part(dataset)
    labels = (
        dataset.dataset.classes_of(dataset.indices) if isinstance(dataset, Part) else dataset.class_labels()
    )
    assert labels is not None
    return sum((np.bincount(labels[part], minlength=len(counts)) for part in sweep(labels)), counts)
