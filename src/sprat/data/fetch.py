"""Batches from any object with a length and indexing."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from sprat.compiler.cpus import usable_cpus
from sprat.data.prefetch import prefetched
from sprat.data.shared_state import has_shared_state

Collate = Callable[[list[Any]], Any]

MOST_THREADS = 16
SLOW_SAMPLE_SECONDS = 50e-6
"""On quicker samples, threads lose more by passing the interpreter's lock around than they gain."""


class Fetcher:
    """With `threads=None` it stays on the calling thread until two batches in a row have been slow."""

    def __init__(self, collate: Collate, threads: int | None) -> None:
        self.collate, self.threads = collate, threads

    def batches(self, dataset: Any, jobs: Iterator[list[int]]) -> Iterator[Any]:
        def load(indices: list[int]) -> Any:
            return self.collate(_samples(dataset, indices))

        if self.threads is None:
            yield from self._until_slow(dataset, load, jobs)
        threads = self.threads or 1
        yield from map(load, jobs) if threads == 1 else prefetched(load, jobs, threads)

    def _until_slow(
        self, dataset: Any, load: Callable[[list[int]], Any], jobs: Iterator[list[int]]
    ) -> Iterator[Any]:
        was_slow = False
        for indices in jobs:
            start, cpu_start = time.perf_counter(), time.thread_time() if was_slow else 0.0
            batch = load(indices)
            seconds = time.perf_counter() - start
            is_slow = seconds > SLOW_SAMPLE_SECONDS * (len(indices) + 2)
            if is_slow and was_slow:  # samples that wait for a disk or a network leave room for more threads
                busy = max(time.thread_time() - cpu_start, 1e-9) / seconds
                wanted = max(1, min(round(usable_cpus() / busy), MOST_THREADS))
                # Only now, since files may open on first use.
                self.threads = 1 if has_shared_state(dataset) else wanted
            was_slow = is_slow
            yield batch
            if self.threads:
                return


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
    elif len(error.args) <= 1:
        error.args = (f"{culprit}: {error}",)
    if culprit not in str(error):
        error.add_note(f"{culprit} could not be loaded.")
