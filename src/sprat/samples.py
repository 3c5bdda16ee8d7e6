"""Reading whatever users pass as data: arrays, pairs of arrays, data sets and loaders."""

import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sprat.arrays import Array, Field, Storage, as_float32, as_numbers

_CHUNK_BYTES = 16 << 20


class Stored:
    """What models need to know of `data.Dataset`."""

    def storage(self) -> Storage | None:
        """The arrays behind the samples, if there are any. Whole batches are then gathered at once."""
        return None


def storage_of(dataset: Any) -> Storage | None:
    """A data set's arrays, unless a subclass has changed what indexing makes of them."""
    if isinstance(dataset, Mapping) and dataset and 0 not in dataset:
        keys = list(itertools.islice(dataset, 5))
        raise TypeError(f"A data set numbers its samples from 0, but this has the keys {keys}. Give (X, y).")
    if not issubclass(type(dataset), Stored):
        return None
    for kind in type(dataset).__mro__:
        if "storage" in vars(kind):
            storage: Storage | None = kind.storage(dataset)  # type: ignore[attr-defined]
            return storage if storage and _checked_length(storage) == len(dataset) else None
        if "__getitem__" in vars(kind):
            break
    return None


def _checked_length(storage: Storage) -> int:
    """Kernels follow a storage's rows blindly, and any subclass can supply one."""
    rows = storage.rows
    if rows is None:
        return min(len(field.array) for field in storage.fields)
    if rows.dtype != np.int64 or rows.ndim != 1:
        raise TypeError(
            f"A storage's rows must be int64 on one axis, not {rows.dtype} of shape {rows.shape}."
        )
    for extreme in (rows.min(), rows.max()) if rows.size else ():
        checked_index(extreme, min(len(field.array) for field in storage.fields))
    return len(rows)


def checked_index(index: int, length: int) -> int:
    if not 0 <= operator.index(index) < length:
        raise IndexError(f"Sample {index} is outside a data set of {length} samples, numbered from 0.")
    return operator.index(index)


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
            f"Inputs and labels need equal lengths, but have the shapes {inputs.shape} and {targets.shape}."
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
    return array if Field(array).is_native else as_float32(as_numbers(array))


def classes_of(data: Any) -> list[Any] | None:
    """Those of a data set, or of a loader's."""
    dataset = data if hasattr(data, "__getitem__") else getattr(data, "dataset", None)
    classes = getattr(dataset, "classes", None)
    return None if classes is None else list(classes)


def class_lookup(data: Any, known: list[Any] | None) -> Array | None:
    """For each of the data's classes, its number among a model's. None if the numbers already agree."""
    names = classes_of(data)
    if names is None or known is None or is_numbered(names) or is_numbered(known):
        return None
    if names == known[: len(names)]:
        return None
    numbers = {name: number for number, name in enumerate(known)}
    if unknown := [name for name in names if name not in numbers]:
        raise UnknownClasses(
            f"The data has the classes {unknown[:10]}, which are not among the model's: {known}."
        )
    return np.array([numbers[name] for name in names], np.int64)


class UnknownClasses(ValueError):
    pass


def is_numbered(classes: Any) -> bool:
    """Whether classes go without names of their own."""
    return classes is None or list(classes) == list(range(len(classes)))


def renumbered(storage: Storage, lookup: Array | None) -> Storage:
    inputs, (labels, _) = storage.fields
    if lookup is None or labels.dtype.kind not in "iu":
        return storage
    inside = (labels >= 0) & (labels < len(lookup))  # the others are left for the check of labels
    return Storage((inputs, Field(np.where(inside, lookup[labels * inside], labels))), storage.rows)


def pieces(data: Any, classes: list[Any] | None = None) -> Iterator[Storage]:
    """Labelled data, in order, as arrays that kernels can read, with labels numbered as in `classes`."""
    lookup = class_lookup(data, classes)
    return (renumbered(piece, lookup) for piece in _pieces(data))


def input_pieces(data: Any) -> Iterator[Storage]:
    """As `pieces`, for data whose labels are not needed and may be missing."""
    if storage := storage_of(data):
        yield from native(Storage(storage.fields[:1], storage.rows))
        return
    indexed = hasattr(data, "__getitem__")
    items = (data[index] for index in range(len(data))) if indexed else iter(data)
    inputs = (np.array(as_numbers(item[0] if isinstance(item, tuple) else item)) for item in items)
    for first in inputs:
        more = itertools.islice(inputs, _CHUNK_BYTES // (first.nbytes + 200))
        yield from native(Storage((Field(as_numbers([first, *more]) if indexed else first),)))


def _pieces(data: Any) -> Iterator[Storage]:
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
                what = {"nan": "NaN", "inf": "an infinite value"}.get(str(abs(value)), f"the huge {value:g}")
                place = f" at {np.argwhere(bad)[0].tolist()}" if field.array.ndim > 1 else ""
                raise ValueError(f"{part} {number} has {what}{place}. Fill in or drop such values first.")
