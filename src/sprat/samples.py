"""Reading whatever users pass as data: arrays, pairs of arrays, data sets and loaders."""

import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sprat.arrays import Array, Field, Storage, as_float32, as_numbers, is_sparse

_CHUNK_BYTES = 16 << 20


class Stored:
    """What models need to know of `data.Dataset`."""

    input_names: list[str] | None = None  # the columns of the data frame that holds the inputs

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
    if not isinstance(data[0], tuple):
        return hasattr(data[0], "shape") or isinstance(data, tuple)
    if not isinstance(data[1], tuple):
        return True
    # Several inputs and several targets all have an axis of samples. Two samples seldom come as a tuple.
    takes_lists = isinstance(data, tuple)
    return all(
        getattr(part, "shape", ()) or (takes_lists and type(part) is list) for part in data[0] + data[1]
    )


def column_names(data: Any) -> list[str] | None:
    """Those of a data frame. One whose columns are only numbered is no more than an array."""
    if type(data) is np.ndarray or isinstance(data, Stored) or not hasattr(data, "shape"):
        return None
    names = list(data.column_names if hasattr(type(data), "column_names") else getattr(data, "columns", ()))
    return names if any(isinstance(name, str) for name in names) else None


def is_array(data: object) -> bool:
    if hasattr(data, "__array__") or isinstance(data, list | tuple):
        return True
    return is_sparse(data) or not hasattr(data, "__len__")


def several(side: Any) -> tuple[Any, ...]:
    """The arrays of a batch's inputs, or of its targets: those in a tuple, or else the one."""
    is_several = isinstance(side, tuple) and side and not any(map(_is_number, side))
    return side if is_several else (side,)


def _is_number(value: Any) -> bool:
    return not isinstance(value, list | tuple) and not len(getattr(value, "shape", ()))


def fields_of(inputs: Sequence[Any], targets: Sequence[Any] = ()) -> tuple[Field, ...]:
    arrays = [*map(as_numbers, inputs), *map(_as_labels, targets)]
    if len({array.shape[:1] for array in arrays}) > 1 or not arrays[0].ndim:
        what = "Inputs and labels" if targets else "Inputs"
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise ValueError(f"{what} need an axis of samples, and equal lengths, but have the shapes {shapes}.")
    return tuple(map(Field, arrays))


def _as_labels(target: Any) -> Array:
    try:
        return as_numbers(target, "The labels")
    except TypeError as error:
        remedy = "Number named classes with np.unique(y, return_inverse=True), or use sprat.fit."
        raise TypeError(f"{error} {remedy}") from None


def paired(x: object, y: object) -> Storage:
    inputs, targets = several(x), several(y)
    return Storage(fields_of(inputs, targets), None, len(inputs), len(inputs) + len(targets) > 2)


def joined(parts: Sequence[Any]) -> Any:
    """Arrays, or tuples of arrays, one after the other."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], tuple):
        return tuple(map(np.concatenate, zip(*parts, strict=True)))
    return np.concatenate(parts)


def native(storage: Storage) -> Iterator[Storage]:
    """The storage itself if kernels can read it, or else float32 copies of it, a piece at a time."""
    if all(field.is_native for field in storage.fields):
        yield storage
        return
    size = max(1, _CHUNK_BYTES // max(1, sum(4 * field.array[:1].size for field in storage.inputs)))
    for start in range(0, max(1, storage.n_samples), size):
        rows = storage.locate(slice(start, start + size))
        yield storage._replace(fields=tuple(Field(readable(f.take(rows))) for f in storage.fields), rows=None)


def readable(array: Array) -> Array:
    return array if Field(array).is_native else as_float32(as_numbers(array))


def classes_of(data: Any) -> list[Any] | None:
    """Those of a data set, or of a loader's."""
    dataset = data if hasattr(data, "__getitem__") else getattr(data, "dataset", None)
    classes = getattr(dataset, "classes", None)
    return None if classes is None else list(classes)


def schema_under(data: Any) -> dict[str, Any] | None:
    """That of a data set, under any subsets and loaders."""
    schema, inner = getattr(data, "schema", None), getattr(data, "dataset", None)
    if isinstance(schema, dict):
        return schema
    return schema_under(inner) if isinstance(inner, Stored) else None


def is_unaltered(data: Any) -> bool:
    """Whether a data set or a loader gives its stored samples without any code of the user's."""
    return storage_of(data.dataset if getattr(data, "_is_built_in", False) else data) is not None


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
    labels = storage.fields[-1].array
    if lookup is None or labels.dtype.kind not in "iu":
        return storage
    inside = (labels >= 0) & (labels < len(lookup))  # the others are left for the check of labels
    return storage._replace(
        fields=(*storage.fields[:-1], Field(np.where(inside, lookup[labels * inside], labels)))
    )


def pieces(data: Any, classes: list[Any] | None = None) -> Iterator[Storage]:
    """Labelled data, in order, as arrays that kernels can read, with labels numbered as in `classes`."""
    lookup = class_lookup(data, classes)
    return (renumbered(piece, lookup) for piece in _pieces(data))


def input_pieces(data: Any) -> Iterator[Storage]:
    """As `pieces`, for data whose labels are not needed and may be missing."""
    if storage := storage_of(data):
        yield from native(storage._replace(fields=storage.inputs))
        return
    indexed = hasattr(data, "__getitem__")
    items = (data[index] for index in range(len(data))) if indexed else iter(data)
    inputs = (_copied(item[0] if isinstance(item, tuple) else item, "The input") for item in items)
    for first in inputs:
        more = itertools.islice(inputs, _CHUNK_BYTES // (sum(part.nbytes for part in first) + 200))
        arrays = list(zip(first, *more, strict=True)) if indexed else first
        yield from native(Storage(fields_of(arrays), None, len(arrays)))


def _copied(side: Any, name: str) -> list[Array]:
    """The arrays of one sample's inputs or targets, which its data set may fill again."""
    return [np.array(as_numbers(part, name)) for part in (side if isinstance(side, tuple) else [side])]


def _pieces(data: Any) -> Iterator[Storage]:
    if is_pair(data):
        yield from native(paired(*data))
    elif storage := storage_of(data):
        labelled(storage.arranged(storage.fields))
        yield from native(storage)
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
        inputs.append(_copied(x, f"Sample {index}"))
        targets.append(_copied(y, f"The label of sample {index}"))
        size += sum(part.nbytes for part in inputs[-1]) + 200
        if size > _CHUNK_BYTES or index == len(dataset) - 1:
            yield from native(paired(*[tuple(zip(*side, strict=True)) for side in (inputs, targets)]))
            inputs, targets, size = [], [], 0


def refuse_bad_samples(storage: Storage, samples: Array, numbers: Array) -> None:
    """Raise for the first of these samples with a value that float32 cannot hold, naming its number."""
    for sample, number in zip(samples, numbers, strict=True):
        for place, field in enumerate(storage.fields):
            part = "Sample" if place < storage.n_inputs else "The label of sample"
            values = np.atleast_1d(field.take(storage.locate(sample)))
            bad = ~(np.abs(values, dtype=np.float64) <= np.finfo(np.float32).max)
            if bad.any():
                value = values[bad][0]
                what = {"nan": "NaN", "inf": "an infinite value"}.get(str(abs(value)), f"the huge {value:g}")
                where = f" at {np.argwhere(bad)[0].tolist()}" if field.array.ndim > 1 else ""
                if storage.n_inputs > 1 and place < storage.n_inputs:
                    where += f" in input {place}"
                raise ValueError(f"{part} {number} has {what}{where}. Fill in or drop such values first.")
