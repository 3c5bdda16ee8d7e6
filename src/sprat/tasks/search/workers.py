"""Running jobs on this machine's cores or on a Ray cluster. Results come back as they are finished."""

import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from sprat.compiler.cpus import usable_cpus
from sprat.extras import require
from sprat.tasks.search.jobs import Work

Job = tuple[Any, ...]  # a function, and its arguments after the work
Workers = Callable[[Sequence[Job]], Iterator[tuple[int, Any]]]  # yields a job's position and result

_RETRIES = 5  # of a job whose process or node has died
_SECONDS_TO_CONNECT = 10


def _done(work: Work, position: int, job: Job) -> tuple[int, Any]:
    return position, job[0](work, *job[1:])


@contextmanager
def on_cores(work: Work, count: int | None) -> Iterator[Workers]:
    joblib = require("joblib", "search")
    with joblib.parallel_config("loky", initializer=_end_with, initargs=(os.getpid(),)):
        parallel = joblib.Parallel(count or usable_cpus(), return_as="generator_unordered", batch_size=1)
    try:
        with parallel:
            yield lambda jobs: parallel(joblib.delayed(_done)(work, *each) for each in enumerate(jobs))
    except BrokenExecutor as error:
        raise ChildProcessError(
            "A process of the search has died. If memory ran out, run it again with a smaller jobs=."
        ) from error


def _end_with(parent: int) -> None:
    """joblib's processes would outlive a search that is killed, and hold its data for minutes."""

    def watch() -> None:
        if sys.platform == "win32":  # where an orphan keeps its parent's number
            import _winapi

            _winapi.WaitForSingleObject(
                _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent), _winapi.INFINITE
            )
        else:
            while os.getppid() == parent:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def on_ray(work: Work, address: str) -> Iterator[Workers]:
    """A connection that the caller has already made is used, and left open."""
    ray = require("ray", "ray")
    if is_own := not ray.is_initialized():
        _check_reachable(address)
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    running: list[Any] = []

    def run(jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        running[:] = [remote.remote(shared, *numbered) for numbered in enumerate(jobs)]
        while running:
            (finished,), running[:] = ray.wait(running)
            try:
                yield ray.get(finished)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from error
            except ray.exceptions.RayError as error:
                raise OSError(
                    f"The cluster has failed. The same search carries on from here. {error}"
                ) from None

    try:
        # A node fetches an object once, and its processes then share that copy.
        shared, remote = ray.put(work), ray.remote(num_cpus=1, max_retries=_RETRIES)(_done)
        yield run
    finally:
        for task in running:
            ray.cancel(task)
        if is_own:
            ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    if address == "auto":
        return
    url = urlsplit(address if "://" in address else f"//{address}")
    if not (url.hostname and url.port):
        raise ValueError(
            f"A Ray address is HOST:PORT, as `ray start --head` prints it, or auto, not {address!r}."
        )
    try:
        socket.create_connection((url.hostname, url.port), _SECONDS_TO_CONNECT).close()
    except OSError as error:
        raise ConnectionError(
            f"No cluster answers at {address} ({error}). Start one with `ray start --head`."
        ) from None
