"""Training speed beside the peers: python -m benchmarks.training [SUITE or WORKLOAD ...]"""

import argparse

from benchmarks.peak import matmul_peak
from benchmarks.race import fastest_peer, libraries, print_speeds, race
from benchmarks.report import at_least, figure, row, spread, table
from benchmarks.workloads import SUITES, WORKLOADS

PEERS = ["pytorch", "jax_optax", "scikit_learn", "keras_tensorflow"]
TURN_SECONDS = 0.25
LISTED = {"core": "training", "modern": "training-modern"}  # the manual only sums up the other suites


def compare(name, best, peak):
    """Prints a row, and returns Sprat's speed as a multiple of the fastest peer's."""
    workload, own, (peer, seconds) = WORKLOADS[name], best["Sprat"], fastest_peer(best)
    share = workload.multiply_adds() * workload.samples / own / peak
    target = f"{workload.of_peak:.0%} of peak" if workload.of_peak else str(workload.target or "")
    speeds = round(workload.samples / own), f"{peer}: {workload.samples / seconds:,.0f}"
    row(name, *speeds, seconds / own, f"{share:.0%}", target)
    at_least(workload.target, seconds / own, f"the ratio on {name}")
    at_least(workload.of_peak, share, f"the share of the peak on {name}")
    return seconds / own


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=list(SUITES), help=f"of {', '.join([*SUITES, *WORKLOADS])}"
    )
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=[*PEERS, "pytorch_compiled"])
    parser.add_argument("--rounds", type=int, default=4)
    options = parser.parse_args()
    peak, ratios = matmul_peak(), {}
    figure("peak", f"{2 * peak / 1e9:.0f}")
    with libraries(options.peers) as processes:
        for chosen in options.names:
            ratios[chosen] = []
            # Keras is slow to compile, and far behind on the odd and the small batches.
            has_keras = chosen in LISTED or chosen in WORKLOADS
            racers = {name: own for name, own in processes.items() if has_keras or "keras" not in name}
            titles = "Workload", "Sprat", "Fastest peer", "Ratio", "Of peak", "Target"
            with table(LISTED.get(chosen, f"training-{chosen}"), *titles):
                for name in SUITES.get(chosen, [chosen]):
                    best = race(racers, WORKLOADS[name], "fit", options.rounds, TURN_SECONDS)
                    ratios[chosen].append(compare(name, best, peak))
                    print_speeds(name, best, WORKLOADS[name].samples)
    if others := [suite for suite in ratios if suite in SUITES and suite not in LISTED]:
        with table("training-others", "Suite", "Workloads", "Geometric mean", "Least", "Most"):
            for suite in others:
                row(suite, len(ratios[suite]), *spread(ratios[suite]))


if __name__ == "__main__":
    main()
