"""The targets of a regression: those that are no true values, and the scale that a net learns them in."""

from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset, Subset, TensorDataset
from sprat.data.tables.meaning import evidence
from sprat.nn import Clip, Lambda, Sequential
from sprat.samples import storage_of
from sprat.tasks.recipes.scaling import (
    CODES,
    GAP,
    TAIL,
    Spread,
    distances_from_median,
    short_of_codes,
    spreads_of,
)

_LEAST_SHARE = 1e-4  # of the mean, that a log link predicts


def without_codes(dataset: Dataset) -> tuple[Array, float] | None:
    """If some targets are error codes, the samples without any, and the first code.

    Leaving out a true extreme would flatter a score, so a code must also look like one: 9999, or 65535.
    """
    if (storage := dataset.storage()) is None:
        return None
    y = storage.fields[1].take(storage.locate(slice(None))).ravel()
    sizes = [
        *(10.0**k - 1 for k in range(2, 11)),
        *(2.0**k - less for k in (8, 15, 16, 31, 32) for less in (0, 1)),
    ]
    suspects = np.isin(np.trunc(abs(y)), np.array(sizes, y.dtype)) | ((abs(y) > 1e30) & np.isfinite(y))
    if not suspects.any() or not np.isfinite(y).all():
        return None
    distances = distances_from_median(y.reshape(len(dataset), -1).T.astype(np.float64))
    suspects &= (distances > short_of_codes(distances, CODES)).T.ravel()
    kept = np.flatnonzero(~suspects.reshape(len(dataset), -1).any(1))
    return (kept, float(y[suspects][0])) if 0 < len(kept) < len(dataset) else None


def without_garbage(train: Dataset) -> Array | None:
    """If some targets lie far out and nothing in their inputs sets them apart, the other samples."""
    if (storage := train.storage()) is None:
        return None
    y = storage.fields[1].take(storage.locate(slice(None))).reshape(len(train), -1)
    if not np.isfinite(y).all():
        return None
    is_far = np.zeros(len(y), bool)
    for own in distances_from_median(y.T.astype(np.float64)):
        is_far |= own > GAP * np.quantile(own[own > 0] if own.any() else own, 0.9)
    if not is_far.any():
        return None
    far, kept = np.flatnonzero(is_far), np.flatnonzero(~is_far)
    rows = np.concatenate([own[evidence.some_of(len(own), 2000)] for own in (far, kept)])
    x = evidence.sampled(storage.fields[0].array, storage.locate(rows))
    apart = evidence.likeness(np.hstack([x, abs(x)]), is_far[rows].astype(np.int64))
    return None if apart.shares.max(initial=0) > 2 * evidence.SURE * apart.chance else kept


def with_true_targets(train: Dataset) -> Dataset:
    if found := without_codes(train):
        train = Subset(train, found[0])
    kept = without_garbage(train)
    return train if kept is None else Subset(train, kept)


def targets_of(dataset: Dataset) -> Array:
    """Of a regression, as `[sample, target]`."""
    storage = storage_of(dataset)
    assert storage is not None  # only images can be without, and they have classes
    y = storage.fields[1].take(storage.locate(slice(None)))
    return np.asarray(y, np.float64).reshape(len(dataset), -1)


class TargetScale(NamedTuple):
    """A net learns targets that are clipped and scaled, and its last layer then takes over the way back."""

    spread: Spread
    log_link: bool

    @classmethod
    def of(cls, train: Dataset, log_link: bool) -> "TargetScale":
        y = targets_of(train)
        if not np.isfinite(y).all():
            raise ValueError("The targets hold NaN or an infinite value. Drop those samples first.")
        mean, std, low, high = spreads_of(y[:, None], codes=max(TAIL, 2 / len(y)))[0]
        std = np.where(high > low, std, 1)
        if log_link:  # amounts keep their zero, and are counted in means
            mean, std = np.zeros_like(mean), np.maximum(mean, 1e-3 * std)
        return cls(Spread(mean, std, low, high), log_link)

    def scaled(self, dataset: Dataset) -> Dataset:
        storage = storage_of(dataset)
        assert storage is not None
        x, (y, _) = storage.fields
        mean, std, low, high = (part.astype(np.float32) for part in self.spread)
        whole = TensorDataset(x, (y.reshape(len(y), -1).clip(low, high) - mean) / std)
        return whole if storage.rows is None else Subset(whole, storage.rows)

    def undo_in(self, net: Sequential) -> None:
        (mean, std, _, high), last = self.spread, net[-1]
        if self.log_link:
            last.bias[...] += np.log(std)
            net.add(Clip(float(np.log(_LEAST_SHARE * std.min())), float(np.log(high.max()))))
            net.add(Lambda(np.exp))
        else:
            last.weight[...], last.bias[...] = last.weight * std, last.bias * std + mean
