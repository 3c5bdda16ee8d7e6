"""`predict` on 1 and 1,000 samples beside ONNX Runtime: python -m benchmarks.predicting [WORKLOAD ...]"""

import sys
from dataclasses import replace

from benchmarks.race import libraries, race
from benchmarks.workloads import WORKLOADS

NAMES = ["iris", "sensor", "mnist", "har", "lenet", "cifar", "batch-norm", "ds-cnn", "resnet-8", "vit"]
TURN_SECONDS, ROUNDS = 0.1, 4


def cells(processes, workload):
    best = race(processes, workload, "predict", ROUNDS, TURN_SECONDS)
    own, peer = best.pop("Sprat"), min(best.values())
    return f"{own * 1e6:,.1f} | {peer * 1e6:,.1f} | {peer / own:.2f}"


def main():
    print("Microseconds a call.\n")
    print("| Workload | Sprat, 1 | ONNX Runtime, 1 | Ratio | Sprat, 1,000 | ONNX Runtime, 1,000 | Ratio |")
    print("|---" * 7 + "|")
    with libraries(["onnx_runtime"]) as processes:
        for name in sys.argv[1:] or NAMES:
            row = [cells(processes, replace(WORKLOADS[name], batch=count)) for count in (1, 1000)]
            print(f"| {name} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
