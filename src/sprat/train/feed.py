"""What `fit` takes as data, cut into stretches that one compiled program runs."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array, Field, Storage, as_numbers, whole_number
from sprat.compiler import Shape
from sprat.data import Normalize
from sprat.data.dataset import Dataset
from sprat.data.loading.epoch import Epoch
from sprat.data.loading.loader import DataLoader
from sprat.kernels.augment import Transform, output_shape
from sprat.randomness import Stream, derive, permutation, shuffles
from sprat.samples import (
    UnknownClasses,
    class_lookup,
    classes_of,
    is_pair,
    labelled,
    paired,
    readable,
    renumbered,
    storage_of,
)


class Stretch(NamedTuple):
    """Consecutive batches of `size` from `samples`: a whole epoch where the data lies in arrays."""

    storage: Storage
    samples: Array
    size: int
    first_step: int = 0
    transforms: tuple[Transform, ...] = ()
    key: int = 0
    names: Array | None = None  # the samples' numbers in the data set, if `storage` is only a batch of it
    weights: Array | None = None  # float32, one for each of `samples`
    epochs: int = 1  # in `samples`, each of which but the last is filled up to whole batches
    earlier_epochs: int = 0  # of the trainer

    @property
    def shapes(self) -> tuple[Shape, ...]:
        """Of a sample's inputs, after the transforms."""
        first, *others = self.storage.shapes
        return output_shape(self.transforms, first), *others


def single_batch(x: object, y: object, size: int | None = None, names: Array | None = None) -> Stretch:
    storage = paired(x, y)
    storage = storage._replace(fields=tuple([Field(readable(field.array)) for field in storage.fields]))
    count = storage.n_samples
    if not count:
        raise ValueError("The batch is empty, so there is nothing to train on.")
    return Stretch(storage, np.arange(count, dtype=np.int64), max(size or 0, count), names=names)


class Feed:
    def __init__(self, data: Any, batch_size: int | None, shuffle: int | None, seed: int) -> None:
        self.loader = data if isinstance(data, DataLoader) else None
        if self.loader is not None and (batch_size is not None or shuffle is not None):
            raise ValueError("A DataLoader has its own batch_size and shuffle. Leave them out of fit.")
        self.shuffle, self.seed = shuffle is None or bool(shuffle), seed
        self.dataset = data if self.loader is None else data.dataset
        if is_pair(data):
            self.storage: Storage | None = paired(*data)
        elif isinstance(data, tuple) and data and all(hasattr(part, "shape") for part in data):
            raise TypeError("fit takes (X, y). Several inputs or targets are a tuple, as in ((a, b), y).")
        elif hasattr(data, "__array__") or isinstance(data, str) or not hasattr(self.dataset, "__getitem__"):
            raise TypeError(
                f"fit takes (X, y), a data set or a sprat.data.DataLoader, not {type(data).__name__}."
                + " Of another library's loader, give its .dataset." * hasattr(data, "dataset")
            )
        else:
            self.storage = storage_of(self.dataset)
        self.n_samples = len(self.dataset) if self.storage is None else self.storage.n_samples
        if not self.n_samples:
            raise ValueError("The data is empty, so there is nothing to train on.")
        if self.loader is None:
            self.size = min(
                32 if batch_size is None else whole_number(batch_size, "batch_size"), self.n_samples
            )
            self.n_batches = -(-self.n_samples // self.size)
            self.native = self.storage is not None and all(field.is_native for field in self.storage.fields)
        else:
            self.size, self.n_batches = min(self.loader.batch_size, self.n_samples), len(self.loader)
            self.native = self.loader.native
            refuse_normalize(self.loader)
        self.transforms: tuple[Transform, ...] = ()
        if self.native and self.storage:
            labelled(self.storage.arranged(self.storage.fields))
            self.transforms = tuple(getattr(self.loader, "transforms", ()))
        self.classes = classes_of(data)
        self.weights: Array | None = None
        self._lookup: Array | None = None

    def weigh(self, sample_weights: object) -> None:
        with np.errstate(over="ignore"):
            weights = as_numbers(sample_weights, "sample_weights").astype(np.float32)
        if weights.shape != (self.n_samples,):
            raise ValueError(f"sample_weights needs the shape ({self.n_samples},), not {weights.shape}.")
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError("sample_weights must be finite, none negative and not all zero.")
        self.weights = weights

    def match_classes(self, known: list[Any] | None) -> None:
        """Data with some of a model's classes takes its numbers. Other classes replace the model's."""
        with contextlib.suppress(UnknownClasses):
            self._lookup = class_lookup(self.dataset, known)
            if (
                known
                and self.classes
                and (self._lookup is not None or self.classes == known[: len(self.classes)])
            ):
                self.classes = known

    def glimpse(self) -> Stretch:
        """Data like that of an epoch. Taking it does not move a loader on."""
        if self.native and self.storage:
            return self._prepared(Stretch(self.storage, np.arange(1), self.size, transforms=self.transforms))
        if self.storage and self.loader is None:
            return next(self._stretches(0))
        code: dict[str, Any] = (
            {"transform": self.loader.transforms, "collate": self.loader.collate} if self.loader else {}
        )
        return single_batch(*labelled(next(iter(DataLoader(self.dataset, self.size, threads=1, **code)))))

    def epoch(self, number: int) -> Iterator[Stretch]:
        """`number` counts the trainer's epochs. A loader counts its own."""
        return (self._prepared(each._replace(earlier_epochs=number)) for each in self._stretches(number))

    def can_join(self, number: int) -> bool:
        """Whether the epochs from this one on can be one stretch."""
        is_plain = self.native and self.shuffle and self.loader is None
        return is_plain and not (
            isinstance(self.dataset, Dataset) and self.dataset.epoch_order(number, True) is not None
        )

    def joined(self, numbers: range) -> Stretch:
        assert self.storage
        pitch = self.n_batches * self.size
        orders = shuffles(self.n_samples, self.seed, numbers, pitch).reshape(-1)
        samples = orders[: len(orders) - pitch + self.n_samples]
        return self._prepared(Stretch(self.storage, samples, self.size, epochs=len(numbers)))

    def _prepared(self, stretch: Stretch) -> Stretch:
        if self._lookup is not None:
            stretch = stretch._replace(storage=renumbered(stretch.storage, self._lookup))
        if self.weights is not None:
            samples = stretch.samples if stretch.names is None else stretch.names
            stretch = stretch._replace(weights=self.weights[samples])
        return stretch

    def _stretches(self, number: int) -> Iterator[Stretch]:
        if self.loader is not None:
            yield from self._loaded(self.loader, self.loader.begin_epoch())
        elif self.storage and self.native:
            yield Stretch(self.storage, self._order(number), self.size)
        elif self.storage:
            order = self._order(number)
            for samples in np.split(order, range(self.size, len(order), self.size)):
                batch = [field.take(self.storage.locate(samples)) for field in self.storage.fields]
                yield single_batch(*labelled(self.storage.arranged(batch)), self.size, samples)
        else:
            bounds = np.minimum(np.arange(self.n_batches + 1) * self.size, self.n_samples)
            yield from self._fetched(
                DataLoader(self.dataset, self.size), Epoch(number, self._order(number), bounds, 0, 0, 0)
            )

    def _order(self, number: int) -> Array:
        own = self.dataset.epoch_order(number, self.shuffle) if isinstance(self.dataset, Dataset) else None
        if own is not None:
            if own.shape != (self.n_samples,) or own.min() < 0 or own.max() >= self.n_samples:
                raise IndexError(
                    f"epoch_order must return {self.n_samples} indices of the data set's samples."
                )
            return own.astype(np.int64)
        if self.shuffle:
            return permutation(self.n_samples, derive(self.seed, Stream.SHUFFLE, number))
        return np.arange(self.n_samples, dtype=np.int64)

    def _loaded(self, loader: DataLoader, epoch: Epoch) -> Iterator[Stretch]:
        if not (self.storage and self.native):
            yield from self._fetched(loader, epoch)
            return
        yield Stretch(self.storage, epoch.order, self.size, epoch.first_batch, self.transforms, epoch.key)
        epoch.consumed = epoch.n_batches

    def _fetched(self, loader: DataLoader, epoch: Epoch) -> Iterator[Stretch]:
        for number, batch in enumerate(loader.batches(epoch), epoch.first_batch):
            names = epoch.order[epoch.bounds[number] : epoch.bounds[number + 1]]
            yield single_batch(*labelled(batch), self.size, names)


def refuse_normalize(data: Any) -> None:
    if isinstance(data, DataLoader) and any(isinstance(step, Normalize) for step in data.transforms):
        raise ValueError(
            "Normalize would leave the scaling out of the model, and so out of predictions and exports. "
            "Take it out of the loader and start the model with nn.Standardize(mean, std)."
        )
