"""Recurrent nets and formulas beside the peers: python -m benchmarks.formulas [SUITE or WORKLOAD ...]"""

import argparse
import math

from benchmarks.formula_workloads import SUITES, WORKLOADS
from benchmarks.race import libraries, race

PEERS = ["pytorch_formulas", "jax_formulas"]
TURN_SECONDS = 0.3


def compare(name, processes, rounds):
    """Prints a row, and returns Sprat's speed as a multiple of the fastest peer's."""
    workload = WORKLOADS[name]
    best = race(processes, workload, workload.call, rounds, TURN_SECONDS)
    own, ranked = best.pop("Sprat"), sorted(best, key=best.get)
    firsts = {(variant[:3], "compiled" in variant): variant for variant in reversed(ranked)}.values()
    speeds = [f"{variant} {workload.samples / best[variant]:,.0f}" for variant in ranked if variant in firsts]
    ratio = best[ranked[0]] / own
    cells = name, f"{workload.samples / own:,.0f}", speeds[0], f"{ratio:.2f}", "; ".join(speeds[1:])
    print("| " + " | ".join(cells) + " |", flush=True)
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=list(SUITES), help=f"of {', '.join([*SUITES, *WORKLOADS])}"
    )
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(
        "Samples a second.\n\n| Workload | Sprat | Fastest peer | Ratio | Other peers |\n" + "|---" * 5 + "|"
    )
    with libraries(PEERS) as processes:
        for chosen in options.names:
            ratios = [compare(name, processes, options.rounds) for name in SUITES.get(chosen, [chosen])]
            if chosen in SUITES:
                print(f"| Geometric mean | | | {math.prod(ratios) ** (1 / len(ratios)):.2f} | |")


if __name__ == "__main__":
    main()
