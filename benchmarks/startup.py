"""What Sprat costs besides its steps: python -m benchmarks.startup

Import time, compile time with an empty and a filled cache, two trainings at once, and the delay of
Ctrl-C. Each figure comes from new processes.
"""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.report import figure, row, table

IMPORT = (
    "import sys, time; began = time.perf_counter(); exec(sys.argv[1]); print(time.perf_counter() - began)"
)
SETUP = """
import sys, time, sprat
from benchmarks.workloads import WORKLOADS
workload = WORKLOADS[sys.argv[1]]
trainer = sprat.Trainer(workload.model(), sprat.Adam())
trainer.model.collect_params()
def fit(data, epochs):
    began = time.perf_counter()
    trainer.fit(data, epochs, workload.batch, progress=False)
    return time.perf_counter() - began
"""
COMPILE = SETUP + "data = workload.data(workload.batch); print(fit(data, 1) - fit(data, 1))"
TRAIN = SETUP + "data = workload.data(); fit(data, 1); print(flush=True); epochs = int(input())\n"
TIMED = TRAIN + "print(fit(data, epochs))"
# A shell's background job starts with Ctrl-C ignored.
INTERRUPTED = f"""import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
{TRAIN}
try: fit(data, epochs)
except KeyboardInterrupt: print(flush=True)
"""


def start(code, *arguments, **variables):
    command, pipe = [sys.executable, "-c", code, *arguments], subprocess.PIPE
    return subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, bufsize=1, env=os.environ | variables
    )


def seconds(code, *arguments, **variables):
    return float(start(code, *arguments, **variables).communicate()[0])


def compile_seconds(name):
    with tempfile.TemporaryDirectory() as cache:
        return [seconds(COMPILE, name, SPRAT_CACHE=cache) for _ in range(2)]


def released(code, name, epochs, count=1):
    """Processes that have compiled, and begin to train at the same moment."""
    processes = [start(code, name) for _ in range(count)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(epochs, file=process.stdin)
    return processes


def crowding(name, epochs):
    """The time of two trainings at once, over that of one after the other."""
    one, two = (max(float(p.communicate()[0]) for p in released(TIMED, name, epochs, n)) for n in (1, 2))
    return two / (2 * one)


def interrupt_seconds(name):
    (process,) = released(INTERRUPTED, name, 10**6)
    time.sleep(0.5)
    began = time.perf_counter()
    process.send_signal(signal.SIGINT)
    process.stdout.readline()
    waited = time.perf_counter() - began
    process.communicate()
    return waited


def main():
    for name, statement in ("import", "import sprat"), ("import-trainer", "from sprat import Trainer"):
        figure(name, f"{1000 * statistics.median(seconds(IMPORT, statement) for _ in range(5)):.3g}")
    with table("compiling", "Workload", "Compiling, ms", "From the cache, ms"):
        for name in "iris", "har", "cifar", "vit":
            runs = [compile_seconds(name) for _ in range(3)]
            row(name, *(round(1000 * statistics.median(each)) for each in zip(*runs, strict=True)))
    with table("crowding", "Workload", "Two at once, over one after the other", "Ctrl-C, ms"):
        for name, epochs in ("sensor", 200), ("har", 30), ("photo", 8):
            row(name, crowding(name, epochs), round(1000 * interrupt_seconds(name)))


if __name__ == "__main__":
    main()
