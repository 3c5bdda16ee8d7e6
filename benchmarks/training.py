"""Training speed beside the peers: python -m benchmarks.training [SUITE or WORKLOAD ...]"""

import argparse

from benchmarks.peak import matmul_peak
from benchmarks.race import libraries, race
from benchmarks.workloads import SUITES, WORKLOADS

PEERS = ["pytorch", "jax_optax", "scikit_learn", "keras_tensorflow"]
TURN_SECONDS = 0.3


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
    peak = matmul_peak()
    print(f"Samples a second. Matmul peak: {2 * peak / 1e9:.0f} GFLOP/s.\n")
    print("| Workload | Sprat | Fastest peer | Ratio | Target | Of peak | Other peers |\n" + "|---" * 7 + "|")
    with libraries(options.peers) as processes:
        for name in (name for chosen in options.names for name in SUITES.get(chosen, [chosen])):
            best = race(processes, WORKLOADS[name], "fit", options.rounds, TURN_SECONDS)
            print(row(name, best, peak), flush=True)


if __name__ == "__main__":
    main()
