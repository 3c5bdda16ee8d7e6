"""`predict` on 1 and 1,000 samples beside ONNX Runtime: python -m benchmarks.predicting [WORKLOAD ...]"""

import sys
from dataclasses import replace
from statistics import geometric_mean

from benchmarks.race import fastest_peer, libraries, race
from benchmarks.report import at_least, figure, row, table
from benchmarks.workloads import WORKLOADS

NAMES = ["iris", "sensor", "mnist", "har", "lenet", "cifar", "batch-norm", "ds-cnn", "resnet-8", "vit"]
COUNTS = 1, 1000
TURN_SECONDS, ROUNDS = 0.1, 4
MEAN_TARGET, LEAST_TARGET = 2, 1.1


def main():
    frozen, live = [], []
    titles = [title for n in COUNTS for title in (f"{n:,}: frozen, µs", "Ratio", "Ratio, live")]
    with libraries(["onnx_runtime"]) as processes, table("predicting", "Workload", *titles):
        for name in sys.argv[1:] or NAMES:
            cells = []
            for count in COUNTS:
                best = race(processes, replace(WORKLOADS[name], batch=count), "predict", ROUNDS, TURN_SECONDS)
                seconds = fastest_peer(best)[1]
                frozen.append(seconds / best["Sprat"])
                live.append(seconds / best["Sprat, live"])
                cells += [f"{best['Sprat'] * 1e6:,.1f}", frozen[-1], live[-1]]
                at_least(LEAST_TARGET, frozen[-1], f"the ratio on {count} of {name}")
            row(name, *cells)
    figure("predict-mean", f"{geometric_mean(frozen):.1f}")
    figure("predict-least", f"{min(frozen):.2f}")
    figure("predict-live-mean", f"{geometric_mean(live):.1f}")
    at_least(MEAN_TARGET, geometric_mean(frozen), "the geometric mean")


if __name__ == "__main__":
    main()
