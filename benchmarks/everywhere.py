"""Random models through every call, beside the fastest peer: python -m benchmarks.everywhere"""

import argparse
import os
from statistics import geometric_mean

from benchmarks.race import libraries, race
from benchmarks.random_models import family_of, random_workload

CALLS = "fit", "step", "backward", "predict"
PEERS = ["pytorch", "jax_optax", "onnx_runtime"]
HELD_TO_AVX2 = {
    "SPRAT_TARGET": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
TURN_SECONDS, ROUNDS = 0.06, 3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=1000, help="the first model's seed")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--avx2", action="store_true", help="hold Sprat and PyTorch, the only peer, to AVX2")
    parser.add_argument("--calls", nargs="+", default=CALLS, choices=CALLS)
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS)
    options = parser.parse_args()
    os.environ.update(HELD_TO_AVX2 if options.avx2 else {})
    ratios = {call: [] for call in options.calls}
    print("Times the fastest peer.\n")
    print(f"| Seed | Input | Batch | {' | '.join(ratios)} |\n" + "|---" * (3 + len(ratios)) + "|")
    with libraries(["pytorch"] if options.avx2 else options.peers) as processes:
        for seed in range(options.first, options.first + options.count):
            family, workload = family_of(seed), random_workload(seed)
            cells = [seed, f"{family} {'×'.join(map(str, workload.shape))}", workload.batch]  # noqa: RUF001
            for call in ratios:
                best = race(processes, workload, call, ROUNDS, TURN_SECONDS)
                own, peer = best.pop("Sprat"), min(best, key=best.get)
                ratios[call].append(best[peer] / own)
                cells.append(
                    f"{ratios[call][-1]:.2f} {peer.replace(',', ' ').split()[0]} ({own * 1e3:.3f} ms)"
                )
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
    for name, summary in ("Geometric mean", geometric_mean), ("Least", min):
        print(f"| {name} | | | {' | '.join(f'{summary(ratios[call]):.2f}' for call in ratios)} |")


if __name__ == "__main__":
    main()
