"""Whether threads or processes would speed up a user's data set, found without running it on any."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sprat.compiler.cpus import usable_cpus
from sprat.data.loading.fetch import MOST_THREADS, is_sprats
from sprat.data.loading.loader import DataLoader

SLOW_SAMPLE_SECONDS = 50e-6
"""On quicker samples, threads lose more by passing the interpreter's lock around than they gain."""

_NAP_SECONDS = 1e-3


def advice(loader: DataLoader, seconds: float) -> str | None:
    if (loader.threads or 1) > 1 or loader.processes or is_sprats(loader.dataset) or loader.is_gathered:
        return None
    plain, samples = loader.variant(), 0
    plain.transforms = []  # they stay on the calling thread anyway
    with _watching_the_lock() as delays:
        start, cpu_start = time.perf_counter(), time.thread_time()
        while not samples or time.perf_counter() - start < seconds:
            epoch = plain.begin_epoch()
            for _ in plain.batches(epoch):
                if time.perf_counter() - start >= seconds:
                    break
            samples += int(epoch.bounds[epoch.consumed])
        elapsed, busy = time.perf_counter() - start, max(time.thread_time() - cpu_start, 1e-9)
    threads, cores = min(round(usable_cpus() * elapsed / busy), MOST_THREADS), usable_cpus()
    if elapsed / samples < SLOW_SAMPLE_SECONDS or threads < 2:
        return None
    cost = f"A sample takes {elapsed / samples * 1e3:.2g} ms"
    if 2 * sum(delay > sys.getswitchinterval() for delay in delays) > len(delays):
        return f"{cost}, mostly in Python itself. Try processes={cores}." if cores > 1 else None
    return f"{cost}. Try threads={threads}, if the data set can load several samples at once."


@contextmanager
def _watching_the_lock() -> Iterator[list[float]]:
    """How long another thread's naps last. Pure Python makes it wait a whole switch interval to wake."""
    delays: list[float] = []
    done = threading.Event()

    def nap() -> None:
        while not done.is_set():
            start = time.perf_counter()
            time.sleep(_NAP_SECONDS)
            delays.append(time.perf_counter() - start)

    watcher = threading.Thread(target=nap, daemon=True)
    watcher.start()
    try:
        yield delays
    finally:
        done.set()
        watcher.join()
