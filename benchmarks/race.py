"""Timing one call of one workload in Sprat and in its peers.

Each library lives in a process of its own, so that its idle threads cannot slow another. They compile
side by side, which is not timed. Then they take turns, and each figure is the best turn.
"""

import importlib
import math
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

REST_SECONDS = 0.05  # for the last library's threads to stop spinning
FIRST_SECONDS = 0.5  # a first run that is longer has lost little to cold caches
EAGER = (
    "pytorch",
    "scikit_learn",
    "onnx_runtime",
)  # nothing to compile, and their threads spin on cores that are shared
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
    if library.startswith("jax"):  # XLA compiles without the interpreter's lock
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda run: run(1), _variants.values()))
    elif library not in EAGER:
        for run in _variants.values():
            run(1)
    return list(_variants)


def _turn(variant, repeats):
    began = time.perf_counter()
    _variants[variant](repeats)
    return (time.perf_counter() - began) / repeats


def _first_turn(variant):
    seconds = [_turn(variant, 1)]
    while len(seconds) < 4 and sum(seconds) < (FIRST_SECONDS if len(seconds) == 1 else FIRST_SECONDS / 5):
        seconds.append(_turn(variant, 1))
    return min(seconds)


def is_own(variant):
    return variant.startswith("Sprat")


def race(processes, workload, call, rounds, turn_seconds):
    """Each variant's best seconds for an epoch of "fit", or a batch of "step", "backward" or "predict"."""
    jobs = {process: process.submit(_prepare, name, workload, call) for name, process in processes.items()}
    homes = {variant: process for process, job in jobs.items() for variant in job.result()}

    def after_a_rest(function, variant, *arguments):
        time.sleep(REST_SECONDS)
        return homes[variant].submit(function, variant, *arguments).result()

    best = {variant: after_a_rest(_first_turn, variant) for variant in homes}
    for number in range(rounds):
        leader = min((seconds for variant, seconds in best.items() if not is_own(variant)), default=math.inf)
        # Variants that cannot become the fastest peer drop out: at once if far behind, else after a turn.
        for variant in [v for v in best if is_own(v) or best[v] < leader * (1.4 if number else 3)]:
            repeats = max(1, round(turn_seconds / best[variant]))
            best[variant] = min(best[variant], after_a_rest(_turn, variant, repeats))
    return best


def fastest_peer(best):
    """Its name, and its seconds."""
    return min(((name, seconds) for name, seconds in best.items() if not is_own(name)), key=lambda p: p[1])


def print_speeds(name, best, samples):
    print(
        f"{name}:", "; ".join(f"{v} {samples / best[v]:,.0f}" for v in sorted(best, key=best.get)), flush=True
    )
