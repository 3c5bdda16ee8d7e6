"""The share of `sprat train` that goes into deciding what a file means.

    python -m benchmarks.meaning [CASE ...] [--sizes usual tenfold]

Deciding is all of reading and splitting but the pass that parses the cells. No option names a group.
The target is under a fifth of the command's time, with Sprat's cache warm.
"""

import json
import sys
import tempfile

from benchmarks.inputs import made
from benchmarks.processes import SPRAT, choices, run
from benchmarks.report import at_most, row, table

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


def compare(name, size, repeats):
    path, options = made(name, size), CASES[name]
    flags = [f"--{option}={value}" for option, value in options.items()]
    decide = [sys.executable, "-c", MEASURE, path, json.dumps(options)]
    train = [*SPRAT, "train", path, "--out", "m", *flags]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        run([*train, "--epochs", 1], folder, cache)
        deciding = min(float(run(decide, folder, cache).output) for _ in range(repeats))
        training = min(run(train, folder, cache).seconds for _ in range(repeats))
    row(name, size, deciding, training, f"{deciding / training:.0%}")
    at_most(MOST_SHARE, deciding / training, f"the share on {name}, {size},")


if __name__ == "__main__":
    given = choices(__doc__, CASES, ["usual"])
    with table("meaning", "Case", "Size", "Deciding, s", "`train`, s", "Share"):
        for case in given.cases:
            for size in given.sizes:
                compare(case, size, given.repeats)
