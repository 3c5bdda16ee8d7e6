"""The data loader: settings, position, and the choice between gathering and fetching."""

import contextlib
import copy
import dataclasses
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Field, Storage, whole_number
from sprat.data.dataset import Dataset, Subset, TensorDataset, root_of
from sprat.data.loading import collate as default
from sprat.data.loading.epoch import Epoch, Sampler, cumulative
from sprat.data.loading.fetch import Collate, Source, fetched_batches
from sprat.data.loading.gather import Gather, gathered_batches
from sprat.data.loading.handover import checked_device, handed_over
from sprat.data.loading.nested import copied
from sprat.data.loading.pool import Pool
from sprat.data.loading.refills import RefillWatch
from sprat.data.split import Indices
from sprat.data.transforms.chain import (
    AnyTransform,
    Stage,
    apply_stages,
    checked_transforms,
    protect_channels,
    split_stages,
)
from sprat.kernels.augment import BY_POSITION, Transform
from sprat.randomness import Stream, check_seed, derive
from sprat.samples import storage_of

STATE_VERSION = 1
MOST_WORKERS = 1024  # threads or processes


class _Origin(NamedTuple):
    storage: Storage | None
    root: Any
    """The data set under all subsets."""
    locate: Callable[[Indices], Indices]
    """From samples to their rows in the storage, or else in the root."""


class DataLoader:
    """Batches of a data set, as stacked tuples (dicts for dict samples). Each pass is a new epoch.

    The batches are a function of the settings and the epoch. Your own data set and `collate` run on the
    calling thread, or on that many `threads`, or in that many `processes`, which suits pure Python.
    `weights` draws `len(dataset)` samples an epoch, with replacement. `collate` turns a list of
    samples into a batch. `rank` of `world_size` processes each take their own share of an epoch.
    `to="torch"` or `"jax"` yields that framework's tensors, on `device` if one is given.

    >>> [y.tolist() for x, y in DataLoader([(0.5, 0), (1.5, 1), (2.5, 0)], 2)]
    [[0, 1], [0]]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        shuffle: bool = False,
        *,
        seed: int = 0,
        drop_last: bool = False,
        transform: AnyTransform | Sequence[AnyTransform] | None = None,
        weights: object = None,
        collate: Collate | None = None,
        threads: int | None = None,
        processes: int = 0,
        rank: int = 0,
        world_size: int = 1,
        to: str = "numpy",
        device: object = None,
    ) -> None:
        _check_dataset(dataset)
        if whole_number(rank, "rank", 0) >= whole_number(world_size, "world_size"):
            raise ValueError(f"rank must be below world_size ({world_size}), not {rank}.")
        for name, count in ("threads", 0 if threads is None else threads), ("processes", processes):
            if whole_number(count, name, 0) > MOST_WORKERS:
                raise ValueError(f"{name} must be at most {MOST_WORKERS}, not {count}.")
        if collate is not None and not callable(collate):
            raise TypeError(f"collate must be a function of a list of samples, not {collate!r}.")
        self.to, self.device = to, checked_device(to, device)
        self.dataset = dataset
        self.transforms = checked_transforms(transform)
        if collate is None:
            protect_channels(self.transforms, dataset)
        self.collate = collate
        self.threads = None if threads is None else max(1, int(threads))
        self.sampler = Sampler(
            whole_number(batch_size, "batch_size"),
            bool(shuffle),
            check_seed(seed),
            bool(drop_last),
            int(rank),
            int(world_size),
            None if weights is None else cumulative(weights),
        )
        self.sampler.n_batches(len(dataset))
        self.processes, self._watch = int(processes), RefillWatch()
        self._pools: defaultdict[int, Pool] = defaultdict(Pool)  # one a field
        self._next = 0, 0  # the epoch and the batch at which the next pass starts
        self._running: Epoch | None = None

    @property
    def batch_size(self) -> int:
        return self.sampler.batch_size

    @property
    def batch_sampler(self) -> Any:
        """Where Lightning looks for `set_epoch`, by which it resumes."""
        return SimpleNamespace(sampler=SimpleNamespace(set_epoch=self.set_epoch))

    @property
    def native(self) -> bool:
        """Whether a compiled program can take the batches of `begin_epoch` straight from the storage."""
        if not self._is_built_in:
            return False
        storage = storage_of(self.dataset)
        return (
            storage is not None
            and all(field.is_native for field in storage.fields)
            and self.sampler.has_equal_runs(len(self.dataset))
        )

    @property
    def is_gathered(self) -> bool:
        """Whether whole batches come out of arrays, as opposed to a sample at a time."""
        return not self.collate and self._origin().storage is not None

    @property
    def _is_built_in(self) -> bool:
        return not self.collate and all(isinstance(transform, Transform) for transform in self.transforms)

    def __len__(self) -> int:
        return self.sampler.n_batches(len(self.dataset))

    def __iter__(self) -> Iterator[Any]:
        return self.batches(self.begin_epoch()) if self.to == "numpy" else self._tensors()

    def _tensors(self) -> Iterator[Any]:
        """The epoch begins with the first batch: Lightning sets its number only after `iter`."""
        # Batches wait for their turn to go to a device, and a user's function may fill one array again.
        waits = self.device is not None and not self._is_built_in
        batches = (lambda epoch: map(copied, self.batches(epoch))) if waits else self.batches
        yield from handed_over(batches, self.begin_epoch(), self.to, self.device)

    def begin_epoch(self) -> Epoch:
        """Start a new pass as `iter` does, for a caller that takes the samples itself."""
        sampler, count = self.sampler, len(self.dataset)
        number, first_batch = self._next
        bounds, order = sampler.bounds(count), sampler.order(count, number)
        key = sampler.key(number, bool(self.transforms) and _repeats(self._origin().locate(order)))
        order = np.ascontiguousarray(order[sampler.rank :: sampler.world_size][: bounds[-1]])
        self._running = Epoch(number, order, bounds, key, first_batch, first_batch)
        self._next = number + 1, 0
        return self._running

    def batches(self, epoch: Epoch) -> Iterator[Any]:
        """The batches of an epoch that have not been consumed."""
        storage, root, locate = self._origin()
        rows, key = locate(epoch.order), epoch.key
        counters = np.arange(len(rows), dtype=np.int64) if key & BY_POSITION else rows
        stages = split_stages(self.transforms)
        if storage is None or self.collate:
            dataset, indices = (root, rows) if storage is None else (self.dataset, epoch.order)
            own_key = derive(key, Stream.AUGMENT, self.sampler.rank)
            collate, bounds = self.collate or default.collate, epoch.bounds.tolist()
            source = Source(dataset, collate, indices, bounds, own_key, self._watch)
            fetched = fetched_batches(source, epoch.consumed, self.threads, self.processes)
            runs: Iterator[Any] = iter([fetched])
        else:
            fused: tuple[Transform, ...] = ()  # built-in transforms at the start run as the rows are taken
            if stages and isinstance(stages[0].transform, tuple):
                fused, stages = stages[0].transform, stages[1:]
            gathers = [Gather(f, () if k else fused, self._pools[k]) for k, f in enumerate(storage.fields)]
            runs = gathered_batches(
                gathers, rows, counters, key, epoch.bounds[epoch.consumed :], self.threads
            )
            if isinstance(self.dataset, np.ndarray):
                runs = ((batch[0] for batch in run) for run in runs)
            elif storage.is_nested:
                runs = (map(storage.arranged, run) for run in runs)
        return _handed_out(runs, epoch, stages, counters)

    def variant(self, **changes: Any) -> "DataLoader":
        """A loader at its first epoch that shares this one's data, with some of its `Sampler` changed."""
        other = copy.copy(self)
        other.sampler = dataclasses.replace(self.sampler, **changes)
        whole_number(other.batch_size, "batch_size")
        other._next, other._running, other._pools = (0, 0), None, defaultdict(Pool)
        return other

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch. A loaded position in the same epoch is kept."""
        if whole_number(epoch, "epoch", 0) != self._next[0]:
            self._next = int(epoch), 0
        self._running = None

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was handed out, as plain JSON."""
        running, (epoch, batch) = self._running, self._next
        if running and running.consumed < running.n_batches:
            epoch, batch = running.number, int(running.consumed)
        return {"version": STATE_VERSION, "epoch": epoch, "batch": batch, **self._identity()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass carry on from a position of a loader with the same settings."""
        identity = self._identity()
        if not isinstance(state, Mapping) or "version" not in state:
            raise ValueError("This is not a loader's state. Pass what DataLoader.state_dict() returned.")
        state = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in state.items()}
        if (version := whole_number(state["version"], "The state's version")) > STATE_VERSION:
            raise ValueError(f"The state has format version {version}. Upgrade Sprat to read it.")
        if missing := [name for name in ("epoch", "batch", *identity) if name not in state]:
            raise ValueError(f"The loader's state is incomplete: it lacks {', '.join(missing)}.")
        for name, value in identity.items():
            if state[name] != value:
                raise ValueError(
                    f"The state is of a loader with {name}={state[name]!r:.80}, but this one has "
                    f"{name}={value!r}. Resume with the same data and settings."
                )
        epoch, batch = (whole_number(state[name], f"The state's {name}", 0) for name in ("epoch", "batch"))
        if batch > len(self):
            raise ValueError(f"The state is at batch {batch}, but an epoch has only {len(self)}.")
        self._next, self._running = (epoch, batch), None

    def _identity(self) -> dict[str, Any]:
        return self.sampler.identity(len(self.dataset))

    def _origin(self) -> _Origin:
        dataset = self.dataset
        if isinstance(dataset, np.ndarray):
            storage: Storage | None = Storage((Field(np.asarray(dataset)),))
        else:
            storage = storage_of(dataset) or storage_of(_twin_of_pytorchs(dataset))
        if storage:
            return _Origin(storage, dataset, storage.locate)
        root, rows = root_of(dataset)
        return _Origin(None, root, lambda samples: samples if rows is None else rows[samples])


def _handed_out(runs: Iterator[Any], epoch: Epoch, stages: list[Stage], counters: Indices) -> Iterator[Any]:
    try:
        for run in runs:
            for batch in run:
                if stages:
                    start, stop = epoch.bounds[epoch.consumed : epoch.consumed + 2]
                    batch = apply_stages(batch, stages, counters[start:stop], epoch.key)
                epoch.consumed += 1
                yield batch
    finally:  # a traceback keeps this frame alive, and must not keep the threads too
        runs = run = iter(())


def _twin_of_pytorchs(dataset: Any) -> Dataset | None:
    """PyTorch's own TensorDataset, also under its Subsets, as Sprat's over the same memory."""
    if tools := sys.modules.get("torch.utils.data"):
        # Tensors that NumPy cannot show, and negative indices, go a sample at a time.
        with contextlib.suppress(TypeError, IndexError, RuntimeError):
            if type(dataset) is tools.TensorDataset:
                return TensorDataset(*dataset.tensors)
            if type(dataset) is tools.Subset and (parent := _twin_of_pytorchs(dataset.dataset)):
                return Subset(parent, dataset.indices)
    return None


def _repeats(rows: Indices) -> bool:
    seen = np.zeros(rows.max() + 1, bool)
    seen[rows] = True
    return bool(np.count_nonzero(seen) < len(rows))


def _check_dataset(dataset: Any) -> None:
    if isinstance(dataset, str | bytes) or not (
        hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    ):
        raise TypeError(f"A data set needs __len__ and __getitem__ for its samples, unlike {dataset!r:.80}.")
    if hasattr(type(dataset), "iloc") and dataset.ndim == 2:
        raise TypeError("A pandas frame would be read column by column. Pass TensorDataset(X, y).")
    is_pair = isinstance(dataset, tuple) and len(dataset) == 2
    if is_pair and all(getattr(part, "shape", ()) for part in dataset):
        raise TypeError("A pair of arrays would be read as two samples. Pass TensorDataset(X, y).")
