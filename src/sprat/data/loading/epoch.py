"""Which samples a pass of a loader takes, in which order and in which batches."""

import functools
import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from sprat.arrays import Array, as_numbers
from sprat.compiler import ANY, F64, Routine, integer, slot
from sprat.data.loading.sampling import fractions
from sprat.data.split import Indices
from sprat.kernels.augment import BY_POSITION
from sprat.randomness import Stream, derive, permutation


@dataclass(eq=False)
class Epoch:
    """One pass of one rank. Whoever takes its batches keeps `consumed` up to date."""

    number: int
    order: Indices
    """The rank's samples, without those that `drop_last` leaves out."""
    bounds: Indices
    """Batch b is `order[bounds[b] : bounds[b + 1]]`."""
    key: int
    """What the transforms draw from."""
    first_batch: int
    consumed: int
    """How many of the epoch's batches have been used, those before `first_batch` included."""

    @property
    def n_batches(self) -> int:
        return len(self.bounds) - 1


@dataclass(frozen=True, eq=False)
class Sampler:
    """The settings that decide every epoch of a data set of a given length."""

    batch_size: int
    shuffle: bool
    seed: int
    drop_last: bool
    rank: int
    world_size: int
    cumulative_weights: Array | None

    @property
    def is_random(self) -> bool:
        return self.shuffle or self.cumulative_weights is not None

    def n_batches(self, count: int) -> int:
        """This rank's batches. Ranks that train take equally many, or they would wait for each other."""
        if count == 0:
            raise ValueError("The data set is empty, so there is nothing to load.")
        if self.cumulative_weights is not None and len(self.cumulative_weights) != count:
            raise ValueError(f"weights has {len(self.cumulative_weights)} entries for {count} samples.")
        fewest, most = count // self.world_size, -(-count // self.world_size)
        if not self.is_random:
            fewest = most = self._share(count)
        batches = fewest // self.batch_size if self.drop_last else -(-most // self.batch_size)
        if self.drop_last and not batches:
            samples = "samples a rank" if self.world_size > 1 else "samples"
            raise ValueError(
                f"drop_last leaves no batch: batch_size is {self.batch_size}, and there are {fewest} "
                f"{samples}. Use a smaller batch_size, or drop_last=False."
            )
        if batches > fewest:
            raise ValueError(
                f"{self.world_size} ranks cannot take equally many batches of at most {self.batch_size} from "
                f"{count} samples without repeating one. Use a larger batch_size, drop_last or fewer ranks."
            )
        return batches

    def has_equal_runs(self, count: int) -> bool:
        """Whether every batch but the last is full."""
        return (self.n_batches(count) - 1) * self.batch_size < self._share(count)

    def bounds(self, count: int) -> Indices:
        share = self._share(count)
        bounds = np.minimum(np.arange(self.n_batches(count) + 1) * min(self.batch_size, share), share)
        if not self.has_equal_runs(count):  # the last batch would be empty, so it halves the one before
            bounds[-2] -= self.batch_size // 2
        return bounds

    def order(self, count: int, epoch: int) -> Indices:
        """The samples of all ranks, which take them in turn."""
        if self.cumulative_weights is not None:
            draws = np.empty(count)
            _fractions()(draws, count, derive(self.seed, Stream.SAMPLING, epoch))
            return self.cumulative_weights.searchsorted(draws, "right").astype(np.int64, copy=False)
        if self.shuffle:
            return permutation(count, derive(self.seed, Stream.SHUFFLE, epoch))
        return np.arange(count, dtype=np.int64)

    def key(self, epoch: int, rows_repeat: bool) -> int:
        if rows_repeat:
            return derive(self.seed, Stream.AUGMENT, epoch, self.rank) | BY_POSITION
        return derive(self.seed, Stream.AUGMENT, epoch) & ~BY_POSITION

    def identity(self, count: int) -> dict[str, Any]:
        """What must be equal for a position to mean the same. One rank's position serves the others."""
        weights = self.cumulative_weights
        return {
            "n_samples": count,
            "batch_size": self.batch_size,
            "shuffle": self.shuffle,
            "seed": self.seed,
            "drop_last": self.drop_last,
            "world_size": self.world_size,
            "weights": None if weights is None else hashlib.sha256(weights.data).hexdigest()[:16],
        }

    def _share(self, count: int) -> int:
        return len(range(self.rank, count, self.world_size))


def cumulative(weights: object) -> Array:
    """The running sum of sampling weights, which ends at exactly 1."""
    values = as_numbers(weights, "weights").astype(np.float64)
    if values.ndim != 1:
        raise ValueError(f"weights needs one number a sample, not the shape {values.shape}.")
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise ValueError("weights must be finite and not negative, and at least one must be above zero.")
    sums = np.cumsum(values / values.max())
    return np.asarray(sums / sums[-1])


@functools.cache
def _fractions() -> Routine:
    return Routine(fractions, slot((ANY,), F64), integer(0), integer(0))
