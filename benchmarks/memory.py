"""Memory while models are built, trained and dropped: python -m benchmarks.memory [COUNT]

Each series runs in a new process with an empty cache, so every new shape is really compiled. The
figures are the resident memory in MB after each fifth of the models, with no collection forced.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

import sprat
from sprat import nn

SERIES = {
    "Equal shapes": lambda number: [20, 64, 32, 4],
    "All different": lambda number: [20, 33 + number % 61, 17 + number // 61, 4],
}


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def series(name, count):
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


def main(count=1000):
    print("| Models | 1 |", " | ".join(f"{k * (count // 5):,}" for k in range(1, 6)), "|")
    print("|---" * 7 + "|")
    for name in SERIES:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            figures = pool.apply(series, (name, count))
        print(f"| {name} |", " | ".join(f"{figure:.0f}" for figure in figures), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
