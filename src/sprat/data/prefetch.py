"""Working ahead on threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def prefetched(
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int, ahead: int = 2
) -> Iterator[Result]:
    """`map(work, jobs)`, `ahead` jobs a thread in advance. The threads end with the iterator."""
    from concurrent.futures import ThreadPoolExecutor

    waiting = iter(jobs)
    pool = ThreadPoolExecutor(threads, "sprat-loader")
    try:
        running = deque(pool.submit(work, job) for job in islice(waiting, ahead * threads))
        while running:
            running.extend(pool.submit(work, job) for job in islice(waiting, 1))
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
