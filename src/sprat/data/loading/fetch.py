"""Batches from any object with a length and indexing."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sprat.compiler.cpus import usable_cpus
from sprat.data.dataset import Subset
from sprat.data.loading.held import generators, open_file, reseed
from sprat.data.loading.prefetch import prefetched
from sprat.data.loading.refills import RefillWatch
from sprat.data.split import Indices
from sprat.randomness import Stream, derive

Collate = Callable[[list[Any]], Any]

MOST_THREADS = 16


def is_sprats(dataset: object) -> bool:
    """Whether indexing it runs only Sprat's code, which is safe on threads. A subclass is a user's."""
    is_own = type(dataset).__module__.startswith("sprat.")
    return is_own and (not isinstance(dataset, Subset) or is_sprats(dataset.dataset))


@dataclass(eq=False)
class Source:
    """Batch b is of the samples `indices[bounds[b] : bounds[b + 1]]`."""

    dataset: Any
    collate: Collate
    indices: Indices
    bounds: list[int]
    key: int
    watch: RefillWatch

    def load(self, number: int) -> Any:
        return self.collate(self.samples(number))

    def samples(self, number: int) -> Any:
        indices = self.indices[self.bounds[number] : self.bounds[number + 1]].tolist()
        if hasattr(self.dataset, "__getitems__"):
            return _all_at_once(self.dataset, indices)
        if len(indices) == 1 or is_sprats(self.dataset):
            return _one_by_one(self.dataset, indices)
        return self.watch.intact(functools.partial(_one_by_one, self.dataset), indices)

    def load_reseeded(self, number: int) -> Any:
        """Each process starts with the same generators, and would repeat the others' augmentations."""
        for place, generator in enumerate(self._generators):
            reseed(generator, derive(self.key, Stream.AUGMENT, number, place))
        return self.load(number)

    @functools.cached_property
    def _generators(self) -> list[Any]:
        return generators((self.dataset, self.collate))


def fetched_batches(source: Source, first: int, threads: int | None, processes: int) -> Iterator[Any]:
    """A user's code runs on the calling thread, unless `threads` or `processes` says otherwise."""
    numbers = range(first, len(source.bounds) - 1)
    if processes:
        yield from _in_processes(source, numbers, processes)
    elif threads is None and (count := _own_threads(source.dataset)) > 1:
        for samples in prefetched(source.samples, numbers, count):
            yield source.collate(samples)
    elif threads and threads > 1:
        yield from prefetched(source.load, numbers, threads)
    else:
        yield from map(source.load, numbers)


def _own_threads(dataset: Any) -> int:
    is_worthwhile = is_sprats(dataset) and getattr(dataset, "_is_slow", False)
    return min(usable_cpus(), MOST_THREADS) if is_worthwhile else 1


def _in_processes(source: Source, numbers: range, processes: int) -> Iterator[Any]:
    from sprat.data.loading.processes import in_processes

    if (file := open_file(source.dataset)) is not None:
        raise ValueError(
            f"The data set holds {file!r:.120} open, so processes would read each other's samples. "
            "Open it inside __getitem__, or leave processes= out."
        )
    return in_processes(source.load_reseeded, numbers, processes)


def _all_at_once(dataset: Any, indices: list[int]) -> Any:
    try:
        return dataset.__getitems__(indices)
    except Exception as error:
        _one_by_one(dataset, indices)  # names the sample, if one alone fails
        _prefix(error, f"Samples {indices}")
        raise


def _one_by_one(dataset: Any, indices: list[int]) -> list[Any]:
    samples: list[Any] = []
    try:
        for index in indices:
            samples.append(dataset[index])
    except Exception as error:
        _prefix(error, f"Sample {indices[len(samples)]}")
        raise
    return samples


def _prefix(error: Exception, culprit: str) -> None:
    """Name the culprit, and keep the exception's type and traceback."""
    if isinstance(error, OSError) and error.strerror:
        error.strerror = f"{culprit}: {error.strerror}"
        error.args = error.errno, error.strerror  # which is all that a pickle keeps
    elif len(error.args) <= 1:
        error.args = (f"{culprit}: {error}",)
    if culprit not in str(error):
        error.add_note(f"{culprit} could not be loaded.")
