"""The data set of the tiny_ai C++ library, with its order of samples bit for bit."""

import copy
import functools
from typing import Any, Self

import numpy as np

from sprat.arrays import Array, Field, Storage, as_numbers, real_number, whole_number
from sprat.compiler import ANY, I64, Routine, integer, slot
from sprat.data.dataset import MOST_CLASSES, Dataset
from sprat.data.loading.sampling import firmware_shuffle
from sprat.data.split import Indices
from sprat.samples import checked_index

_STATE_OF_SEED_0 = 1234567891


class FirmwareDataset(Dataset):
    """Shows on a laptop the batches that the firmware will see. `dataset[i]` follows the current order.

    tiny_ai's shuffle is biased, so use `TensorDataset` for any other purpose.
    Copies and splits share `X` and `y`.

    >>> dataset = FirmwareDataset(np.zeros((10, 4)), np.zeros(10, int))
    >>> dataset.shuffle(42)
    >>> dataset.indices.tolist()
    [0, 4, 6, 5, 2, 8, 1, 9, 7, 3]
    """

    def __init__(self, X: object, y: object, n_classes: int | None = None) -> None:
        self.X, self.y = as_numbers(X, "X"), as_numbers(y, "y")
        if self.X.ndim < 2 or self.y.shape != self.X.shape[:1] or not len(self.y):
            raise ValueError(
                f"X needs one row and y one label for each sample, but they have the shapes "
                f"{self.X.shape} and {self.y.shape}."
            )
        if self.y.dtype.kind == "f":
            raise TypeError(f"y must hold integer class labels, not {self.y.dtype}. Use y.astype(int).")
        low, high = int(self.y.min()), int(self.y.max())
        self.n_classes = high + 1 if n_classes is None else whole_number(n_classes, "n_classes")
        if low < 0 or not high < self.n_classes <= MOST_CLASSES:
            raise ValueError(
                f"Labels run from {low} to {high}, but must lie from 0 to n_classes - 1, "
                f"where n_classes is {self.n_classes} and at most {MOST_CLASSES:,}."
            )
        self.classes = list(range(self.n_classes))
        self._start(np.arange(len(self.y), dtype=np.int64))

    def _start(self, indices: Indices) -> None:
        indices.flags.writeable = False  # kernels trust them, and copies share them
        self._indices, self._cursor = indices, 0
        self._last_epoch: tuple[int, Indices] | None = None

    @property
    def indices(self) -> Indices:
        """The rows of `X`, in the current order."""
        return self._indices

    @property
    def n_samples(self) -> int:
        return len(self._indices)

    @property
    def n_features(self) -> int:
        return int(self.X[0].size)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        row = self._indices[checked_index(index, len(self))]
        return self.X[row], self.y[row]

    def storage(self) -> Storage:
        return Storage((Field(self.X), Field(self.y)), self._indices)

    def shuffle(self, seed: int = 0) -> None:
        """Permute the current order, so that shuffles add up, and rewind."""
        self._start(_shuffled(self._indices, seed))

    def reset(self) -> None:
        """Rewind, and keep the order."""
        self._cursor = 0

    def next_batch(self, batch_size: int) -> tuple[Array, Array]:
        """The next `(X, y)`: short at the end, and then empty."""
        rows = self._indices[self._cursor : self._cursor + whole_number(batch_size, "batch_size")]
        self._cursor += len(rows)
        return self.X[rows], self.y[rows]

    def to_tensor(self) -> Array:
        """A copy of the samples, in the current order."""
        return self.X[self._indices]

    def split(self, test_ratio: float, seed: int = 0) -> tuple[Self, Self]:  # type: ignore[override]
        """`(train, test)`, each with at least one sample. This data set is unchanged."""
        count = len(self)
        if count < 2:
            raise ValueError(f"A split needs at least two samples, not {count}.")
        ratio = np.float32(min(max(real_number(test_ratio, "test_ratio"), 0), 1))  # the firmware clamps too
        n_test = min(max(int(np.float32(count) * ratio + np.float32(0.5)), 1), count - 1)
        order, train, test = _shuffled(self._indices, seed), copy.copy(self), copy.copy(self)
        train._start(order[:-n_test])
        test._start(order[-n_test:])
        return train, test

    def epoch_order(self, epoch: int, shuffle: bool) -> Indices | None:
        """The firmware's trainer calls `shuffle(1)` before its first epoch, `shuffle(2)` next, and so on."""
        if not shuffle:
            return None
        done, order = self._last_epoch or (-1, self._indices)
        if not 0 <= done <= epoch:
            done, order = -1, np.arange(len(self), dtype=np.int64)
        for number in range(done + 1, epoch + 1):
            order = _shuffled(order, number + 1)
        self._last_epoch = epoch, order
        return order.copy()


def _shuffled(order: Indices, seed: int) -> Indices:
    if whole_number(seed, "seed", 0) >= 1 << 32:
        raise ValueError(f"The firmware's seed is a uint32, so it must be below 2**32, not {seed}.")
    order = order.copy()
    _shuffle()(order, len(order), int(seed) or _STATE_OF_SEED_0)
    return order


@functools.cache
def _shuffle() -> Routine:
    return Routine(firmware_shuffle, slot((ANY,), I64), integer(0), integer(0))
