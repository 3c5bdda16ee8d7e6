"""Every reader beside its fastest peer, on a small input, the usual one and one ten times as large.

    python -m benchmarks.reading [CASE ...] [--sizes small tenfold]

"First" is the first call in a new process, with its imports, and "again" is a later call. The targets are
a first call as fast as the peer's, and linear growth.
"""

import json
import sys
import tempfile
from typing import NamedTuple

import numpy as np

from benchmarks.inputs import made
from benchmarks.processes import check_growth, choices, library_of, run, store_models
from benchmarks.report import at_least, row, table

CASES = {  # the kind of input, Sprat's job in file_jobs.py, and the peers' jobs
    "table": ("table", "sprat_table", "polars_table", "pandas_table"),
    "wide": ("wide", "sprat_table", "polars_table", "pandas_table"),
    "log": ("log", "sprat_log", "polars_log", "pandas_log"),
    "timed": ("timed", "sprat_log", "polars_log", "pandas_log"),
    "xz": ("xz", "sprat_log", "polars_log", "pandas_log"),
    "parquet": ("parquet", "sprat_log", "polars_log", "pandas_log"),
    "captures": ("captures", "sprat_captures", "polars_captures", "numpy_captures"),
    "idx": ("idx", "sprat_idx", "numpy_idx"),
    "cifar": ("cifar", "sprat_cifar", "numpy_cifar"),
    "photos": ("photos", "sprat_photos", "pillow_photos"),
    "write-records": ("pixels", "sprat_pixels", "numpy_pixels"),
    "records": ("records", "sprat_records", "numpy_records"),
    "predict-file": ("table", "sprat_predict", "polars_predict"),
    "predict-frame": ("table", "sprat_frame", "polars_in_memory"),
}
MEASURE = """
import json, pathlib, resource, sys, time
from benchmarks import file_jobs
job, path, calls = getattr(file_jobs, sys.argv[1]), pathlib.Path(sys.argv[2]), int(sys.argv[3])
if job in (file_jobs.sprat_frame, file_jobs.polars_in_memory):
    file_jobs.loaded_frame(path)
times = []
while len(times) < min(calls, 2) or (len(times) < calls and sum(times[1:]) < 0.3):
    start = time.perf_counter()
    count = job(path)
    times.append(time.perf_counter() - start)
    if len(times) == 1:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([times[0], min(times[1:] or times), peak, count]))
"""


class Figures(NamedTuple):
    first: float
    again: float
    peak: float
    count: float  # of samples


def measure(job, path, cache, repeats, calls):
    with tempfile.TemporaryDirectory() as folder:
        runs = [run([sys.executable, "-c", MEASURE, job, path, calls], folder, cache) for _ in range(repeats)]
    return Figures(*np.min([json.loads(each.output) for each in runs], 0))


def compare(name, size, cache, repeats):
    """Sprat's figures, the best of the peers' for each, and the peer with the fastest first call."""
    kind, ours, *peers = CASES[name]
    path, calls = made(kind, size), 1 if size == "tenfold" else 6
    if name.startswith("predict"):
        store_models()
    if size != "tenfold" or kind == "photos":  # kernels in Sprat's cache serve every size, but images do not
        print(f"{name}, {size}: {1000 * measure(ours, path, cache, 1, 1).first:,.0f} ms with a cold cache")
    own = measure(ours, path, cache, repeats, calls)
    theirs = {peer: measure(peer, path, None, repeats, calls) for peer in peers}
    assert all(found.count == own.count for found in theirs.values()), (name, own, theirs)
    for job, found in {ours: own, **theirs}.items():
        print(f"  {job}: first {found.first:.3f} s, again {found.again:.4f} s, {found.peak / 1e6:,.0f} MB")
    best = Figures(*np.min(list(theirs.values()), 0))
    at_least(1, best.first / own.first, f"the ratio on {name}, {size},")
    return own, best, library_of(min(theirs, key=theirs.get))


def summarise(name, found):
    """`found` has what `compare` returns, by size."""
    own, peer, peer_name = found.get("usual") or next(iter(found.values()))
    ratios = (theirs.first / ours.first for ours, theirs, _ in found.values())
    largest, largest_peer, _ = list(found.values())[-1]
    memory = f"{largest.peak / 1e6:,.0f} / {largest_peer.peak / 1e6:,.0f}"
    row(name, peer_name, round(1000 * own.first), *ratios, peer.again / own.again, memory)
    if {"usual", "tenfold"} <= found.keys():
        starting = own.first - own.again
        check_growth(name, (own.again, own.peak), (largest.first - starting, largest.peak))


if __name__ == "__main__":
    given = choices(__doc__, CASES)
    ratios = (f"Ratio, {size}" for size in given.sizes)
    with table("reading", "Case", "Peer", "First call, ms", *ratios, "Ratio, later call", "Peak MB / peer's"):
        for case in given.cases:
            with tempfile.TemporaryDirectory() as cache:
                summarise(case, {size: compare(case, size, cache, given.repeats) for size in given.sizes})
