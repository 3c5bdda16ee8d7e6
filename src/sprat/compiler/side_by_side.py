"""Independent jobs, one a core. Native code holds no lock of Python's, so threads are enough."""

import contextvars
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from sprat.compiler.cpus import usable_cpus

Result = TypeVar("Result")
_WAIT_SECONDS = 0.1  # on Windows, a wait without an end is deaf to Ctrl-C
_failures: contextvars.ContextVar[list[Any] | None] = contextvars.ContextVar("failures", default=None)


class _Cancelled(KeyboardInterrupt):
    """Ends a job as Ctrl-C would, which only the main thread hears."""


def answer_interrupt() -> None:
    if _failures.get():
        raise _Cancelled


def cores_at_hand() -> int:
    """A job that runs beside others has one."""
    return usable_cpus() if _failures.get() is None else 1


def side_by_side(job: Callable[[int], Result], count: int, cores: int | None = None) -> list[Result]:
    """The results of `job` for each number up to `count`. An error or Ctrl-C ends the others, and is raised.

    Jobs of a job run one after the other.
    """
    cores = min(cores or usable_cpus(), count)
    if cores <= 1 or _failures.get() is not None:
        return list(map(job, range(count)))
    results: list[Any] = [None] * count
    numbers, failures = iter(range(count)), list[BaseException]()

    begun: list[threading.Event] = []  # also of a thread whose start Ctrl-C has interrupted

    def work(ended: threading.Event) -> None:
        begun.append(ended)
        _failures.set(failures)
        try:
            while not failures and (number := next(numbers, None)) is not None:
                results[number] = job(number)
        except BaseException as error:
            failures.append(error)
        finally:
            ended.set()

    # Not Thread.join: when that is interrupted, it takes its thread for ended.
    endings: list[threading.Event] = []
    try:
        for _ in range(cores):
            ended = threading.Event()
            threading.Thread(target=contextvars.copy_context().run, args=(work, ended), daemon=True).start()
            endings.append(ended)
        _wait_for(endings)
    except BaseException as error:
        failures.append(error)
        _wait_for(begun)
        raise
    if failures:
        raise failures[0]
    return results


def _wait_for(endings: list[threading.Event]) -> None:
    for ended in endings:
        while not ended.wait(_WAIT_SECONDS):
            pass
