"""Training speed beside the peers: python -m benchmarks.training [SUITE or WORKLOAD ...]

Each library lives in a process of its own, so that its idle threads cannot slow another. They take
turns, and each figure is the best turn. Compiling is not timed.
"""

import argparse
import importlib
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

from benchmarks.peak import matmul_peak
from benchmarks.workloads import SUITES, WORKLOADS

PEERS = ["pytorch", "jax_optax", "scikit_learn", "keras_tensorflow"]
TURN_SECONDS = 0.3
REST_SECONDS = 0.15  # for the last library's threads to stop spinning
_trainers = {}


def prepare(library, name):
    """In the library's process: build and warm up each variant. Returns its seconds an epoch."""
    workload = WORKLOADS[name]
    builders = importlib.import_module(f"benchmarks.peers.{library}").variants(workload, *workload.data())
    _trainers.clear()
    _trainers.update({variant: build() for variant, build in builders.items()})
    return {variant: [turn(variant, 1), turn(variant, 1)][1] for variant in _trainers}


def turn(variant, epochs):
    began = time.perf_counter()
    _trainers[variant](epochs)
    return (time.perf_counter() - began) / epochs


def race(name, processes, rounds):
    """Each variant's best seconds an epoch."""
    best, homes = {}, {}
    for library, process in processes.items():
        seconds = process.submit(prepare, library, name).result()
        best |= seconds
        homes |= dict.fromkeys(seconds, process)
    for number in range(rounds):
        leader = min(seconds for variant, seconds in best.items() if variant != "Sprat")
        # Variants that cannot become the fastest peer drop out: at once if far behind, else after two turns.
        for variant in [v for v in best if best[v] < leader * (3 if number < 2 else 1.4) or v == "Sprat"]:
            time.sleep(REST_SECONDS)
            epochs = max(1, round(TURN_SECONDS / best[variant]))
            best[variant] = min(best[variant], homes[variant].submit(turn, variant, epochs).result())
    return best


def row(name, best, peak):
    workload, own = WORKLOADS[name], best.pop("Sprat")
    ranked = sorted(best, key=best.get)
    others = {variant.replace(",", " ").split()[0]: variant for variant in reversed(ranked)}
    rest = [f"{v} {workload.samples / best[v]:,.0f}" for v in ranked[1:] if v in others.values()]
    cells = [name, f"{workload.samples / own:,.0f}", f"{ranked[0]} {workload.samples / best[ranked[0]]:,.0f}"]
    cells += [f"{best[ranked[0]] / own:.2f}", workload.target or ""]
    cells += [f"{workload.multiply_adds() * workload.samples / own / peak:.0%}", "; ".join(rest)]
    return "| " + " | ".join(map(str, cells)) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=list(SUITES), help=f"of {', '.join([*SUITES, *WORKLOADS])}"
    )
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=[*PEERS, "pytorch_compiled"])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    peak, spawn = matmul_peak(), multiprocessing.get_context("spawn")
    print(f"Samples a second. Matmul peak: {2 * peak / 1e9:.0f} GFLOP/s.\n")
    print("| Workload | Sprat | Fastest peer | Ratio | Target | Of peak | Other peers |\n" + "|---" * 7 + "|")
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in ["sprat_fit", *options.peers]
        }
        for name in (name for chosen in options.names for name in SUITES.get(chosen, [chosen])):
            print(row(name, race(name, processes, options.rounds), peak), flush=True)


if __name__ == "__main__":
    main()
