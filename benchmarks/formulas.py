"""Recurrent nets and formulas beside the peers: python -m benchmarks.formulas [SUITE or WORKLOAD ...]"""

import argparse
from statistics import geometric_mean

from benchmarks.formula_workloads import SUITES, WORKLOADS
from benchmarks.race import fastest_peer, libraries, print_speeds, race
from benchmarks.report import at_least, figure, row, table

PEERS = ["pytorch_formulas", "jax_formulas"]
TURN_SECONDS = 0.25
TARGET, MEAN_TARGETS = 2, {"recurrent": 3}


def compare(name, processes, rounds):
    """Prints a row, and returns Sprat's speed as a multiple of the fastest peer's."""
    workload = WORKLOADS[name]
    best = race(processes, workload, workload.call, rounds, TURN_SECONDS)
    own, (peer, seconds) = best["Sprat"], fastest_peer(best)
    row(name, round(workload.samples / own), f"{peer}: {workload.samples / seconds:,.0f}", seconds / own)
    print_speeds(name, best, workload.samples)
    at_least(TARGET, seconds / own, f"the ratio on {name}")
    return seconds / own


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=list(SUITES), help=f"of {', '.join([*SUITES, *WORKLOADS])}"
    )
    parser.add_argument("--rounds", type=int, default=4)
    options, ratios = parser.parse_args(), {}
    with libraries(PEERS) as processes, table("formulas", "Workload", "Sprat", "Fastest peer", "Ratio"):
        for chosen in options.names:
            ratios[chosen] = [
                compare(name, processes, options.rounds) for name in SUITES.get(chosen, [chosen])
            ]
    for chosen, found in ratios.items():
        figure(f"{chosen}-mean", f"{geometric_mean(found):.1f}")
        at_least(MEAN_TARGETS.get(chosen), geometric_mean(found), f"the geometric mean of {chosen}")


if __name__ == "__main__":
    main()
