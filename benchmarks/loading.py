"""Sprat's loader against PyTorch's, Grain and mlx-data: `python -m benchmarks.loading [WORKLOAD ...]`.

The workload `memory` needs 10 GB of disk, and runs only when it is named.
"""

import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from sprat import data

SECONDS = 1.0  # for each contender
WINDOWS = 5
MOST_PRIVATE_MB = 200


def samples_per_second(count, epoch):
    """The best of a few windows of whole epochs, after one batch to warm up."""
    next(iter(epoch()))
    rates, deadline = [], time.perf_counter() + SECONDS
    while len(rates) < 2 or time.perf_counter() < deadline:
        start, epochs = time.perf_counter(), 0
        while time.perf_counter() - start < SECONDS / WINDOWS:
            for _ in epoch():
                pass
            epochs += 1
        rates.append(count * epochs / (time.perf_counter() - start))
    return max(rates)


def compare(workload, target, folder):
    print(f"{workload.__name__}: {workload.__doc__}")
    rates = {}
    for name, count, epoch in workload(folder):
        rates[name] = samples_per_second(count, epoch)
        print(f"  {name:<40}{rates[name]:>14,.0f} samples/s", flush=True)
    own, peer = rates.pop("Sprat"), max(rates, key=rates.get)
    ratio = own / rates[peer]
    print(f"  {ratio:.2f} times {peer}; target {target}: {'met' if ratio >= target else 'MISSED'}\n")


def private_mb():
    lines = Path("/proc/self/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "VmPTE"))) / 1024


def memory(folder):
    """The private memory, page tables included, that one shuffled epoch over 10 GB of records adds."""
    count, image = 90_500, np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    images = data.TensorDataset(np.broadcast_to(image, (count, *image.shape)), np.arange(count) % 10)
    before = peak = private_mb()
    records = data.write_patch_records(images, folder, 8)
    with (folder / "images.bin").open("rb") as file:  # the epoch reads from the disk, not the page cache
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    start = time.perf_counter()
    for _ in data.DataLoader(records, 32, shuffle=True):
        peak = max(peak, private_mb())
    rate, added = count / (time.perf_counter() - start), peak - before
    verdict = "met" if added < MOST_PRIVATE_MB else "MISSED"
    print(f"memory: {added:.0f} MB added, at {rate:,.0f} samples/s; target {MOST_PRIVATE_MB}: {verdict}\n")


def main(names):
    from benchmarks.loading_workloads import NEED_PHOTOS, TARGETS

    workloads = {workload.__name__: workload for workload in TARGETS}
    if unknown := set(names) - {*workloads, "memory"}:
        sys.exit(f"Unknown workloads {sorted(unknown)}. Choose from {', '.join(workloads)} and memory.")
    warnings.filterwarnings("ignore", "This DataLoader will create")
    for name in names or workloads:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["SPRAT_CACHE"] = f"{folder}/cache"
            if name == "memory":
                memory(Path(folder))
            elif workloads[name] in NEED_PHOTOS and not os.environ.get("SPRAT_DATA"):
                print(f"{name}: skipped, as SPRAT_DATA does not name a folder with photos/flowers.tar.gz\n")
            else:
                compare(workloads[name], TARGETS[workloads[name]], Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
