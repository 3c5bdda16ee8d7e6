"""Every reader beside its fastest peer, on a small input, the usual one and one ten times as large.

    python -m benchmarks.reading [CASE ...] [--sizes small tenfold]

"First" is the first call in a new process, with its imports, and "cold" is that with Sprat's cache empty.
"Again" is a later call. It fails if a first call is slower than the peer's, or if growth is not linear.
"""

import json
import sys
import tempfile

import numpy as np

from benchmarks.processes import grows_linearly, row, run, session, store_models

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


def measure(job, path, cache, repeats, calls=6):
    """The first call's seconds, a later call's, the peak bytes and the number of samples."""
    with tempfile.TemporaryDirectory() as folder:
        runs = [run([sys.executable, "-c", MEASURE, job, path, calls], folder, cache) for _ in range(repeats)]
    return np.min([json.loads(each.output) for each in runs], 0)


def compare(name, inputs, sizes, repeats):
    kind, ours, *peers = CASES[name]
    if name.startswith("predict"):
        store_models(inputs)
    met, figures = True, {}
    for size in sizes:
        path = inputs.get(kind, size)
        with tempfile.TemporaryDirectory() as cache:
            cold = min(measure(ours, path, empty, 1, 1)[0] for empty in [cache, *[None] * (repeats - 1)])
            first, again, peak, count = measure(ours, path, cache, repeats)
        theirs = {peer: measure(peer, path, None, repeats) for peer in peers}
        assert all(found[3] == count for found in theirs.values()), (name, count, theirs)
        best = min(theirs, key=lambda peer: theirs[peer][0])
        peer_first, peer_again, peer_peak, _ = np.min(list(theirs.values()), 0)
        times = [f"{1000 * seconds:,.0f}" for seconds in (cold, first, peer_first)]
        later = [f"{1000 * seconds:,.{int(seconds < 0.01)}f}" for seconds in (again, peer_again)]
        memory = f"{peak / 1e6:,.0f} / {peer_peak / 1e6:,.0f}"
        peer = best.split("_")[0]
        row(
            name, size, peer, *times, f"{peer_first / first:.2f}", *later, f"{peer_again / again:.2f}", memory
        )
        met &= first <= peer_first
        figures[size] = again, peak
    return grows_linearly(name, figures) and met


if __name__ == "__main__":
    with session(__doc__, CASES) as (given, inputs):
        row(*"Case,Size,Peer,Cold ms,First,Peer's,Ratio,Again,Peer's,Ratio,MB / peer's".split(","))  # noqa: SIM905
        met = [compare(name, inputs, given.sizes, given.repeats) for name in given.cases]
    sys.exit(0 if all(met) else "A target was missed.")
