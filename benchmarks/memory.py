"""Memory that must stay bounded: python -m benchmarks.memory [models] [records]

`records` needs 10 GB of disk.
"""

import multiprocessing
import os
import tempfile
from pathlib import Path

import numpy as np

import sprat
from benchmarks.report import at_most, figure, row, run_parts, table
from sprat import data, nn

COUNT, RECORDS, MOST_PRIVATE_MB = 500, 90_500, 200
SERIES = {
    "Equal shapes": lambda number: [20, 64, 32, 4],
    "All different": lambda number: [20, 33 + number % 61, 17 + number // 61, 4],
}


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def series(name, count):
    """The resident memory after each fifth of the models, with no collection forced."""
    rng, figures = np.random.default_rng(0), []
    x, y = rng.standard_normal((256, 20), np.float32), rng.integers(0, 4, 256)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SPRAT_CACHE"] = folder
        for number in range(count):
            model = nn.MLP(SERIES[name](number), seed=number)
            sprat.Trainer(model, sprat.Adam()).fit((x, y), 1, progress=False)
            model.predict(x)
            if not number or (number + 1) % (count // 5) == 0:
                figures.append(resident_megabytes())
    return figures


def models(_):
    """Each series has a new process with an empty cache, so every new shape is really compiled."""
    with table("memory", "Models", 1, *(k * (COUNT // 5) for k in range(1, 6))):
        for name in SERIES:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                row(name, *map(round, pool.apply(series, (name, COUNT))))


def private_megabytes():
    lines = Path("/proc/self/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "VmPTE"))) / 1024


def records(folder):
    """The private memory, page tables included, that writing 10 GB and one shuffled epoch over it add."""
    image = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    images = data.TensorDataset(np.broadcast_to(image, (RECORDS, *image.shape)), np.arange(RECORDS) % 10)
    before = peak = private_megabytes()
    written = data.write_patch_records(images, folder, 8)
    with (folder / "images.bin").open("rb") as file:  # the epoch reads from the disk, not the page cache
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    for _ in data.DataLoader(written, 32, shuffle=True):
        peak = max(peak, private_megabytes())
    figure("records-memory", f"{peak - before:.0f}")
    at_most(MOST_PRIVATE_MB, peak - before, "the memory for 10 GB of records, in MB,")


if __name__ == "__main__":
    run_parts(models, records)
