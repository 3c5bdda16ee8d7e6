"""Working ahead on threads."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from itertools import islice
from queue import Empty, SimpleQueue
from sys import is_finalizing
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


class _Task(Generic[Job, Result]):
    """A lock and a result: a `Future` costs as much as gathering a hundred samples."""

    def __init__(self, work: Callable[[Job], Result], job: Job) -> None:
        self.work, self.job = work, job
        self.error: BaseException | None = None
        self.unfinished = threading.Lock()
        self.unfinished.acquire()

    def run(self, caught: type[BaseException]) -> None:
        try:
            self.value = self.work(self.job)
        except caught as error:
            self.error = error
        self.unfinished.release()

    def result(self) -> Result:
        self.unfinished.acquire()
        if self.error:
            raise self.error
        return self.value


def prefetched(
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int, *, helping: bool = False
) -> Generator[Result, None, None]:
    """`map(work, jobs)`, two jobs a thread ahead. The threads end when the iterator ends or is dropped.

    With `helping` the caller is one of the threads, and works rather than waits. That suits short
    jobs, which take little longer than waking a thread does.
    """
    waiting = (_Task(work, job) for job in jobs)
    queue: SimpleQueue[_Task[Job, Result] | None] = SimpleQueue()
    ordered: deque[_Task[Job, Result]] = deque()
    workers: list[threading.Thread] = []

    def serve() -> None:
        while task := queue.get():
            task.run(BaseException)

    def unclaimed() -> _Task[Job, Result] | None:
        try:
            return queue.get_nowait()
        except Empty:
            return None

    def submit(count: int) -> None:
        for task in islice(waiting, count):
            ordered.append(task)
            queue.put(task)

    try:
        submit(2 * threads)
        count = min(threads, len(ordered))
        for _ in range(count - 1 if helping else count):
            worker = threading.Thread(target=serve, name="sprat-loader", daemon=True)
            worker.start()
            workers.append(worker)
        while ordered:
            while helping and ordered[0].unfinished.locked() and (task := unclaimed()):
                task.run(Exception)
            submit(1)
            yield ordered.popleft().result()
    finally:
        while unclaimed():
            pass
        for _ in workers:
            queue.put(None)
        for worker in workers:
            if worker is not threading.current_thread() and not is_finalizing():
                worker.join()
