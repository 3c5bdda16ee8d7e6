"""The share of `sprat train` that goes into deciding what a file means.

    python -m benchmarks.meaning [CASE ...] [--sizes usual tenfold]

Deciding is all of reading and splitting but the pass that parses the cells. No option names a group.
It fails if that takes a fifth of the command's time, with Sprat's cache warm.
"""

import json
import sys
import tempfile

from benchmarks.processes import row, run, session

CASES = {"table": {"label": "income"}, "log": {"label": "activity", "window": 128}}
MOST_SHARE = 0.2
MEASURE = """
import json, pathlib, sys, time
from sprat.data.tables.reading.scan import Scanner
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.parts import read_and_split

parsing = []
def timed(method):
    def call(*arguments):
        start = time.perf_counter()
        result = method(*arguments)
        parsing.append(time.perf_counter() - start)
        return result
    return call

Scanner.__init__, Scanner.read = timed(Scanner.__init__), timed(Scanner.read)
start = time.perf_counter()
read_and_split(pathlib.Path(sys.argv[1]), DataOptions(**json.loads(sys.argv[2]))).for_choosing(0)
print(time.perf_counter() - start - sum(parsing))
"""


def main():
    is_within = True
    with session(__doc__, CASES) as (given, inputs), tempfile.TemporaryDirectory() as folder:
        row("Case", "Size", "Deciding, s", "`train`, s", "Share")
        for name in given.cases:
            for size in [size for size in given.sizes if size != "small"]:
                path, options = inputs.get(name, size), CASES[name]
                flags = [f"--{option}={value}" for option, value in options.items()]
                decide = [sys.executable, "-c", MEASURE, path, json.dumps(options)]
                train = [sys.executable, "-m", "sprat", "train", path, "--out", "m", *flags]
                cache, repeats = inputs.folder / "cache", range(given.repeats)
                deciding = min(float(run(decide, folder, cache).output) for _ in repeats)
                training = min(run(train, folder, cache).seconds for _ in repeats)
                row(name, size, f"{deciding:.2f}", f"{training:.1f}", f"{deciding / training:.0%}")
                is_within &= deciding < MOST_SHARE * training
    return is_within


if __name__ == "__main__":
    sys.exit(not main())
