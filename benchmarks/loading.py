"""Sprat's loader against PyTorch's, Grain and mlx-data: python -m benchmarks.loading [WORKLOAD ...]"""

import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

from benchmarks.loading_workloads import NEED_PHOTOS, TARGETS
from benchmarks.report import SKIPPED, at_least, row, table

WINDOW_SECONDS, WINDOWS = 0.2, 3


def is_hopeless(count, epoch, leader):
    """Whether an epoch takes a window longer than three of the leader's. It is then given up.

    The first batch starts the workers, so the clock starts after it. This also warms the contender up.
    """
    batches = iter(epoch())
    next(batches)
    deadline = time.perf_counter() + WINDOW_SECONDS + 3 * count / leader
    return any(time.perf_counter() > deadline for _ in batches)


def samples_per_second(count, epoch):
    """The best of a few windows of whole epochs."""
    rates = []
    for _ in range(WINDOWS):
        start, epochs = time.perf_counter(), 0
        while time.perf_counter() - start < WINDOW_SECONDS:
            for _ in epoch():
                pass
            epochs += 1
        rates.append(count * epochs / (time.perf_counter() - start))
    return max(rates)


def compare(workload, folder):
    rates = {}
    for name, count, epoch in workload(folder):
        leader = max((rate for other, rate in rates.items() if other != "Sprat"), default=1)
        rates[name] = 0 if is_hopeless(count, epoch, leader) else samples_per_second(count, epoch)
        print(f"  {name}: {f'{rates[name]:,.0f}' if rates[name] else 'far behind'}", flush=True)
    own, peer = rates.pop("Sprat"), max(rates, key=rates.get)
    name, ratio = f"`{workload.__name__}`", own / rates[peer]
    row(name, workload.__doc__, round(own), f"{peer}: {rates[peer]:,.0f}", ratio, TARGETS[workload])
    at_least(TARGETS[workload], ratio, f"the ratio on {name}")


def main(names):
    workloads = {workload.__name__: workload for workload in TARGETS}
    if unknown := set(names) - workloads.keys():
        sys.exit(f"Unknown workloads {sorted(unknown)}. Choose from {', '.join(workloads)}.")
    warnings.filterwarnings("ignore", "This DataLoader will create")
    with table("loading", "Workload", "Work", "Sprat", "Fastest peer", "Ratio", "Target"):
        for name in names or workloads:
            if workloads[name] in NEED_PHOTOS and not os.environ.get("SPRAT_DATA"):
                print(f"{SKIPPED}{name} needs photos/flowers.tar.gz in the folder that SPRAT_DATA names")
                continue
            with tempfile.TemporaryDirectory() as folder:
                os.environ["SPRAT_CACHE"] = f"{folder}/cache"
                compare(workloads[name], Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
