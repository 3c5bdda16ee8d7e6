"""Batches from any object with a length and indexing."""

import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from sprat.compiler.cpus import usable_cpus
from sprat.data.loading.prefetch import prefetched
from sprat.data.loading.shared_state import (
    generators,
    global_random_state,
    has_shared_state,
    open_file,
    reseed,
)
from sprat.data.split import Indices
from sprat.randomness import Stream, derive

Collate = Callable[[list[Any]], Any]

MOST_THREADS = 16
_MOST_SLOWDOWN = 1.2  # that threads may show on trial, as a batch or two is a rough measure
SLOW_SAMPLE_SECONDS = 50e-6
"""On quicker samples, threads lose more by passing the interpreter's lock around than they gain."""


@dataclass(eq=False)
class Source:
    """Batch b is of the samples `indices[bounds[b] : bounds[b + 1]]`."""

    dataset: Any
    collate: Collate
    indices: Indices
    bounds: list[int]
    key: int

    def load(self, number: int) -> Any:
        indices = self.indices[self.bounds[number] : self.bounds[number + 1]].tolist()
        return self.collate(_samples(self.dataset, indices))

    def load_reseeded(self, number: int) -> Any:
        """Each process starts with the same generators, and would repeat the others' augmentations."""
        for place, generator in enumerate(self._generators):
            reseed(generator, derive(self.key, Stream.AUGMENT, number, place))
        return self.load(number)

    @functools.cached_property
    def _generators(self) -> list[Any]:
        return generators((self.dataset, self.collate))


class Fetcher:
    """With `threads=None` it stays on the calling thread until two batches in a row have been slow."""

    def __init__(self, threads: int | None, processes: int) -> None:
        self.threads, self.processes = threads, processes

    def batches(self, source: Source, first: int) -> Iterator[Any]:
        numbers = range(first, len(source.bounds) - 1)
        if self.processes:
            yield from self._in_processes(source, numbers)
            return
        rest = iter(numbers)
        if self.threads is None:
            yield from self._until_slow(source, rest)
        threads = self.threads or 1
        yield from map(source.load, rest) if threads == 1 else prefetched(source.load, rest, threads)

    def _in_processes(self, source: Source, numbers: range) -> Iterator[Any]:
        from sprat.data.loading.processes import in_processes

        if (file := open_file(source.dataset)) is not None:
            raise ValueError(
                f"The data set holds {file!r:.120} open, so processes would read each other's samples. "
                "Open it inside __getitem__, or leave processes= out."
            )
        return in_processes(source.load_reseeded, numbers, self.processes)

    def _until_slow(self, source: Source, numbers: Iterator[int]) -> Iterator[Any]:
        was_slow = False
        for number in numbers:
            drawn, cpu_start = (global_random_state(), time.thread_time()) if was_slow else (b"", 0.0)
            start = time.perf_counter()
            batch = source.load(number)
            seconds = time.perf_counter() - start
            is_slow = seconds > SLOW_SAMPLE_SECONDS * (source.bounds[number + 1] - source.bounds[number] + 2)
            if is_slow and was_slow:  # samples that wait for a disk or a network leave room for more threads
                busy = max(time.thread_time() - cpu_start, 1e-9) / seconds
                wanted = max(1, min(round(usable_cpus() / busy), MOST_THREADS))
                # Only now, since files may open on first use.
                is_shared = drawn != global_random_state() or has_shared_state(source.dataset)
                self.threads = 1 if is_shared else wanted
                yield batch
                yield from self._on_trial(source, numbers, self.threads, seconds)
                return
            was_slow = is_slow
            yield batch

    def _on_trial(self, source: Source, numbers: Iterator[int], threads: int, alone: float) -> Iterator[Any]:
        """Samples made by many tiny calls, each of which lets go of the lock, are slower on threads."""
        if threads == 1:
            return
        batches: list[Any] = []
        start = time.perf_counter()
        try:
            batches.extend(prefetched(source.load, islice(numbers, 2 * threads), threads))
        except Exception:
            yield from batches
            raise
        if batches and time.perf_counter() - start > _MOST_SLOWDOWN * alone * len(batches):
            self.threads = 1
        yield from batches


def _samples(dataset: Any, indices: list[int]) -> Any:
    if not hasattr(dataset, "__getitems__"):
        return _one_by_one(dataset, indices)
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
