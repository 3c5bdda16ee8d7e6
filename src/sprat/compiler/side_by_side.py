"""Independent jobs, one a core. Native code holds no lock of Python's, so threads are enough."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sprat.compiler import runtime, team
from sprat.compiler.cpus import usable_cpus
from sprat.compiler.memory import aligned_zeros

Result = TypeVar("Result")
_WAIT_SECONDS = 0.1  # on Windows, a wait without an end is deaf to Ctrl-C
_MOST_SPINS = 6000  # about two milliseconds


class _Worker:
    """Workers take turns at Python, and give way for long native runs.

    Otherwise each short call that releases the GIL, as NumPy's do, would put one thread to sleep and wake
    another. The turns only save time, so a worker that has waited too long goes on without one.
    """

    def __init__(self, turns: NDArray[np.int64], failures: list[BaseException]) -> None:
        self.turns, self.has_turn, self.failures = turns, np.zeros(1, np.int64), failures
        self._take = team.entry(runtime.take_turn, turns, self.has_turn)

    def take_turn(self) -> None:
        self._take(_MOST_SPINS)

    def give_way(self) -> None:
        if self.has_turn[0]:
            self.has_turn[0] = self.turns[runtime.RUNNING] = 0

    __enter__ = give_way

    def __exit__(self, *_: object) -> None:
        self.take_turn()


_worker: contextvars.ContextVar[_Worker | None] = contextvars.ContextVar("worker", default=None)


class _Cancelled(KeyboardInterrupt):
    """Ends a job as Ctrl-C would, which only the main thread hears."""


def answer_interrupt() -> None:
    if (worker := _worker.get()) and worker.failures:
        raise _Cancelled


def cores_at_hand() -> int:
    """A job that runs beside others has one."""
    return 1 if _worker.get() else usable_cpus()


def giving_way() -> AbstractContextManager[None]:
    """For around native code, during which other jobs can do their Python."""
    return _worker.get() or nullcontext()


def side_by_side(job: Callable[[int], Result], count: int, cores: int | None = None) -> list[Result]:
    """The results of `job` for each number up to `count`. An error or Ctrl-C ends the others, and is raised.

    Jobs of a job run one after the other.
    """
    cores = min(cores or usable_cpus(), count)
    if cores <= 1 or _worker.get():
        return list(map(job, range(count)))
    results: list[Any] = [None] * count
    numbers, failures = iter(range(count)), list[BaseException]()
    turns = aligned_zeros((runtime.CLAIMS,), np.int64)
    turns[runtime.YIELD] = team.yielding()

    def work(worker: _Worker, ended: threading.Event) -> None:
        _worker.set(worker)
        worker.take_turn()
        try:
            while not failures and (number := next(numbers, None)) is not None:
                results[number] = job(number)
        except BaseException as error:
            failures.append(error)
        finally:
            worker.give_way()
            ended.set()

    # Not Thread.join: when that is interrupted, it takes its thread for ended.
    endings: list[threading.Event] = []
    try:
        for _ in range(cores):
            arguments = work, _Worker(turns, failures), (ended := threading.Event())
            threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True).start()
            endings.append(ended)
        _wait_for(endings)
    except BaseException as error:
        failures.append(error)
        _wait_for(endings)
        raise
    if failures:
        raise failures[0]
    return results


def _wait_for(endings: list[threading.Event]) -> None:
    for ended in endings:
        while not ended.wait(_WAIT_SECONDS):
            pass
