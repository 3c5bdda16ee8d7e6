"""Working ahead on threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def prefetched(work: Callable[[Job], Result], jobs: Iterable[Job], threads: int) -> Iterator[Result]:
    """`map(work, jobs)`, a few jobs ahead. The threads end when the iterator is finished or dropped."""
    from concurrent.futures import ThreadPoolExecutor

    waiting = iter(jobs)
    pool = ThreadPoolExecutor(threads, "sprat-loader")
    try:
        running = deque(pool.submit(work, job) for job in islice(waiting, 2 * threads))
        while running:
            running.extend(pool.submit(work, job) for job in islice(waiting, 1))
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
