"""Timing one call of one workload in Sprat and in its peers.

Each library lives in a process of its own, so that its idle threads cannot slow another. They take
turns, and each figure is the best turn. Compiling is not timed.
"""

import importlib
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager

REST_SECONDS = 0.1  # for the last library's threads to stop spinning
_variants = {}


@contextmanager
def libraries(peers):
    """A process for Sprat and for each module of `peers/` that is named."""
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        yield {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in ["sprat_calls", *peers]}


def _prepare(library, workload, call):
    """In the library's process: build each variant, and run it once so that it compiles."""
    module = importlib.import_module(f"benchmarks.peers.{library}")
    x, y = workload.data(None if call == "fit" else workload.batch)
    _variants.clear()
    _variants.update({name: build() for name, build in module.variants(workload, call, x, y).items()})
    for run in _variants.values():
        run(1)


def _first_turns(call):
    return {name: min(_turn(name, 1) for _ in range(1 if call == "fit" else 3)) for name in _variants}


def _turn(variant, repeats):
    began = time.perf_counter()
    _variants[variant](repeats)
    return (time.perf_counter() - began) / repeats


def race(processes, workload, call, rounds, turn_seconds):
    """Each variant's best seconds for an epoch of "fit", or a batch of "step", "backward" or "predict"."""
    best, homes = {}, {}
    for job in [process.submit(_prepare, library, workload, call) for library, process in processes.items()]:
        job.result()
    for process in processes.values():
        seconds = process.submit(_first_turns, call).result()
        best |= seconds
        homes |= dict.fromkeys(seconds, process)
    for number in range(rounds):
        leader = min((seconds for variant, seconds in best.items() if variant != "Sprat"), default=0)
        # Variants that cannot become the fastest peer drop out: at once if far behind, else after two turns.
        for variant in [v for v in best if best[v] < leader * (3 if number < 2 else 1.4) or v == "Sprat"]:
            time.sleep(REST_SECONDS)
            repeats = max(1, round(turn_seconds / best[variant]))
            best[variant] = min(best[variant], homes[variant].submit(_turn, variant, repeats).result())
    return best
