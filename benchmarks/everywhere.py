"""Random models through every call, beside the fastest peer: python -m benchmarks.everywhere"""

import argparse
import os
from collections import defaultdict
from statistics import geometric_mean

from benchmarks.race import fastest_peer, libraries, race
from benchmarks.random_models import FAMILIES, family_of, random_workload
from benchmarks.report import at_least, figure, row, spread, table

# The number of models for each call. Compiling the peers takes most of the time, so only `fit` has many.
COUNTS = {"fit": 3 * len(FAMILIES), "step": 4, "backward": 4, "predict": len(FAMILIES)}
TARGETS = {"fit": (5, 2), "predict": (2, 1.1)}  # for the geometric mean, and for each model
PEERS = ["pytorch", "jax_optax", "onnx_runtime"]
HELD_TO_AVX2 = {
    "SPRAT_TARGET": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
TURN_SECONDS, ROUNDS = 0.06, 3


def measure(peers, first, counts):
    """For each call, the ratio by seed."""
    ratios = defaultdict(dict)
    row("Seed", "Input", "Batch", "Call", "Sprat, ms", "Ratio", "Fastest peer")
    with libraries(peers) as processes:
        for call, count in counts.items():
            for seed in range(first, first + count):
                workload = random_workload(seed)
                best = race(processes, workload, call, ROUNDS, TURN_SECONDS)
                own, (peer, seconds) = best["Sprat"], fastest_peer(best)
                ratios[call][seed] = seconds / own
                inputs = f"{family_of(seed)} {workload.shape}"
                row(str(seed), inputs, workload.batch, call, f"{own * 1e3:.3f}", seconds / own, peer)
    return ratios


def summarise(ratios):
    with table("random-models", "Call", "Models", "Geometric mean", "Least", "Most"):
        for call, found in ratios.items():
            row(f"`{call}`", len(found), *spread(found.values()))
            for family in dict.fromkeys(map(family_of, found)) if call == "fit" else ():
                some = [ratio for seed, ratio in found.items() if family_of(seed) == family]
                row(f"`fit`, {family} only", len(some), *spread(some))
    for call in ratios.keys() & TARGETS.keys():
        mean = geometric_mean(ratios[call].values())
        figure(f"random-{call}-mean", f"{mean:.1f}")
        at_least(TARGETS[call][0], mean, f"the geometric mean of {call}")
        for seed, ratio in ratios[call].items():
            at_least(TARGETS[call][1], ratio, f"the ratio of {call} on seed {seed}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=1000, help="the first model's seed")
    parser.add_argument("--count", type=int, help="of models")
    parser.add_argument("--calls", nargs="+", choices=COUNTS)
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS)
    parser.add_argument("--avx2", action="store_true", help="hold Sprat and PyTorch, the only peer, to AVX2")
    options = parser.parse_args()
    if options.avx2:
        os.environ.update(HELD_TO_AVX2)
        counts = dict.fromkeys(options.calls or ["fit"], options.count or len(FAMILIES))
        for call, found in measure(["pytorch"], options.first, counts).items():
            figure(f"avx2-{call}-mean", f"{geometric_mean(found.values()):.1f}")
            figure(f"avx2-{call}-least", f"{min(found.values()):.1f}")
    else:
        counts = {call: options.count or COUNTS[call] for call in options.calls or COUNTS}
        summarise(measure(options.peers, options.first, counts))


if __name__ == "__main__":
    main()
