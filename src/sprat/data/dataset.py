"""Data sets: anything with a length and indexing."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sprat.arrays import Array, Field, Storage, as_array, class_list
from sprat.data.split import split_indices
from sprat.samples import Stored, checked_index, column_names, storage_of

MOST_CLASSES = 100_000


class Dataset(Stored, ABC):
    """A subclass needs `__len__` and `__getitem__`. Its samples are usually `(x, label)` pairs."""

    classes: list[Any] | None = None
    """The name of each class, if the labels are classes."""

    groups: Array | None = None
    """For each sample, the subject or recording that `split` must keep on one side."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, index: int) -> Any: ...

    def epoch_order(self, epoch: int, shuffle: bool) -> NDArray[np.int64] | None:
        """The samples of `fit`'s epoch (from 0) in an order of this data set's own, or None for the usual."""
        return None

    def class_labels(self) -> Array | None:
        """The label of each sample, if the labels are classes."""
        if self.classes is None:
            return None
        if (storage := storage_of(self)) is None:
            return np.array([self[index][1] for index in range(len(self))])
        return np.asarray(storage.targets[0].take(storage.locate(slice(None))))

    def split(self, *, test_ratio: float = 0.2, seed: int = 0) -> tuple["Subset", "Subset"]:
        """`(train, test)` views. Groups stay whole, and each class keeps its share on both sides."""
        groups = None if self.groups is None else np.asarray(self.groups)
        train, test = split_indices(len(self), test_ratio, seed, self.class_labels(), groups)
        return Subset(self, train), Subset(self, test)


def class_counts(dataset: Dataset) -> list[str]:
    """A line with the number of samples of each class, or no line if there are no classes."""
    if not dataset.classes or (labels := dataset.class_labels()) is None:
        return []
    counts = zip(dataset.classes, np.bincount(labels, minlength=len(dataset.classes)), strict=True)
    return ["Classes: " + ", ".join(f"{name} ({count:,})" for name, count in counts)]


def root_of(dataset: Any) -> tuple[Any, NDArray[np.int64] | None]:
    """The data set under any number of subsets, and which of its samples they leave (None for all)."""
    rows = None
    while type(dataset) is Subset:
        dataset, rows = dataset.dataset, dataset.indices if rows is None else dataset.indices[rows]
    return dataset, rows


class TensorDataset(Dataset):
    """Arrays of equal length, not copied. `dataset[i]` is a tuple with row i of each.

    Several inputs or targets are a tuple: `TensorDataset((a, b), y)[i]` is `((a[i], b[i]), y[i])`.
    Of two parts, a second one of integers on one axis counts as class labels.

    >>> TensorDataset(np.zeros((3, 4)), np.array([0, 1, 1])).classes
    [0, 1]
    """

    def __init__(self, *arrays: object, classes: Sequence[Any] | None = None, groups: object = None) -> None:
        if not arrays:
            raise ValueError("TensorDataset needs at least one array.")
        sides = _sides(arrays)
        self._n_inputs, self._is_nested = len(sides[0]), any(len(side) > 1 for side in sides)
        if self._is_nested and len(sides) > 2:
            raise ValueError("With a tuple of arrays, give two parts: TensorDataset((a, b), y).")
        self.fields = tuple(
            item if isinstance(item, Field) else Field(as_array(item, f"Array {k}"))
            for k, item in enumerate(chain(*sides))
        )
        self.groups = None if groups is None else as_array(groups, "groups")
        shapes = [field.array.shape for field in self.fields]
        if not all(shapes) or len({shape[0] for shape in shapes}) > 1:
            raise ValueError(f"The arrays need one length along their first axis, but have shapes {shapes}.")
        if self.groups is not None and self.groups.shape != (len(self),):
            raise ValueError(
                f"groups needs one entry for each of {len(self)} samples, not {self.groups.shape}."
            )
        self.classes = self._checked_classes(classes)
        self.input_names = column_names(arrays[0])

    def _checked_classes(self, classes: Sequence[Any] | None) -> list[Any] | None:
        labels = self.fields[-1].array
        if len(self.fields) != self._n_inputs + 1 or labels.ndim != 1 or labels.dtype.kind not in "iub":
            if classes is not None:
                raise ValueError("classes= needs inputs, and then one array with one integer label a sample.")
            return None
        low, high = (int(labels.min()), int(labels.max())) if len(labels) else (0, -1)
        if classes is None:  # negative or huge integers are a regression target
            return list(range(high + 1)) if low >= 0 and high < MOST_CLASSES else None
        names = class_list(classes)
        if low < 0 or high >= len(names):
            raise ValueError(
                f"Labels run from {low} to {high}, but {len(names)} classes allow 0 to {len(names) - 1}."
            )
        return names

    def __len__(self) -> int:
        return len(self.fields[0].array)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        index = checked_index(index, len(self))
        values = [field.take(index) for field in self.fields]
        return TensorDataset.storage(self).arranged(values) if self._is_nested else tuple(values)

    def storage(self) -> Storage:
        return Storage(self.fields, None, self._n_inputs, self._is_nested)


def _sides(arrays: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    """The arrays of each argument. A tuple of them may also be one array's rows, as from `zip(*samples)`.

    Where both readings give equal lengths, the one with more samples is meant.
    """

    def shape(item: Any) -> tuple[int, ...]:
        return tuple(item.array.shape if isinstance(item, Field) else getattr(item, "shape", ()))

    def length(item: Any) -> int:
        return len(item) if type(item) in (list, tuple) else next(iter(shape(item)), 0)

    sides = [item if type(item) is tuple and item and all(map(shape, item)) else (item,) for item in arrays]
    are_rows = len(set(map(length, arrays))) == 1 and all(len(set(map(shape, side))) == 1 for side in sides)
    lengths = set(map(length, chain(*sides)))
    if are_rows and not (len(lengths) == 1 and min(lengths) > length(arrays[0])):
        return [(item,) for item in arrays]
    return sides


class Subset(Dataset):
    """Some samples of another data set, in the order of `indices`. It holds the indices only."""

    def __init__(self, dataset: Any, indices: object) -> None:
        chosen = as_array(indices, "indices")
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
            raise TypeError(
                f"indices must be a list of integers, not {chosen.dtype} of shape {chosen.shape}."
            )
        for extreme in (chosen.min(), chosen.max()) if chosen.size else ():
            checked_index(extreme, len(dataset))
        self.dataset = dataset
        self._indices: NDArray[np.int64] = chosen.astype(np.int64)
        self._indices.flags.writeable = False  # kernels rely on the check above
        self.classes = getattr(dataset, "classes", None)
        self.input_names = getattr(dataset, "input_names", None)
        if isinstance(dataset, Dataset) and dataset.groups is not None:
            self.groups = np.asarray(dataset.groups)[self._indices]

    @property
    def indices(self) -> NDArray[np.int64]:
        return self._indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int) -> Any:
        return self.dataset[int(self._indices[checked_index(index, len(self))])]

    def storage(self) -> Storage | None:
        parent = storage_of(self.dataset)
        return parent and parent._replace(rows=parent.locate(self._indices))

    def class_labels(self) -> Array | None:
        labels = self.dataset.class_labels() if isinstance(self.dataset, Dataset) else None
        return super().class_labels() if labels is None else labels[self._indices]
