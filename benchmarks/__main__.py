"""Runs the benchmarks, and writes their figures into the manual: python -m benchmarks [PART ...]

A PART is a line of TIMED or COUNTED, or its first word. Each part's output goes to .bench/logs as it comes.
A miss or a crash stops nothing: the last lines list them, and the exit status is then 1.
"""

import os
import queue
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import pages
from benchmarks.folders import KEPT, ROOT
from benchmarks.report import MISSED, SKIPPED

TIMED = (  # one at a time, with the machine to itself
    "machine",
    "training",
    "everywhere",
    "predicting",
    "formulas",
    "own_formulas",
    "everywhere --avx2",
    "many_models",
    "estimators",
    "startup",
    "sound host",
    "streams host",
    "end_to_end defaults race",
    "loading",
    "reading",
    "commands",
    "meaning",
)
COUNTED = (  # side by side on a core each. The longest come first, so that the cores end together.
    "chips",
    "accuracy ensemble",
    "accuracy series",
    "accuracy hapt cmapss",
    "firmware sizes emlearn",
    "sound chip accuracy",
    "tables",
    "streams hops wand words state",
    "memory",
    "estimates",
    "firmware hapt",
    "accuracy search",
    "anomalies",
)
LOGS = KEPT / "logs"
LIMIT_SECONDS = 900  # only a part that hangs takes so long


def run(part):
    """Its output, and what went wrong."""
    log, began = LOGS / f"{part.replace(' ', '_')}.txt", time.monotonic()
    with log.open("w") as file:
        command = [sys.executable, "-X", "utf8", "-m", *f"benchmarks.{part}".split()]
        try:
            done = subprocess.run(command, cwd=ROOT, stdout=file, stderr=file, timeout=LIMIT_SECONDS)
            crashed = done.returncode != 0
        except subprocess.TimeoutExpired:
            crashed = True
    output = log.read_text("utf-8", "replace")
    notes = [line for line in output.splitlines() if line.startswith((MISSED, SKIPPED))]
    notes += [f"Failed: see {log.relative_to(ROOT)}"] * crashed
    print(f"{time.monotonic() - began:5.0f} s  {part}{'  FAILED' * crashed}", flush=True)
    return output, [f"{part}: {note}" for note in notes]


def side_by_side(parts):
    """A worker holds itself to one core, and its processes inherit that."""
    cores = queue.SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)
    with ThreadPoolExecutor(
        cores.qsize(), initializer=lambda: os.sched_setaffinity(0, [cores.get()])
    ) as pool:
        yield from pool.map(run, parts)


def chosen(parts, names):
    return [part for part in parts if not names or {part, part.split()[0]} & set(names)]


def main(names):
    if not all(chosen(TIMED + COUNTED, [name]) for name in names):
        sys.exit("\n  ".join([f"{__doc__}\nThe parts:", *TIMED, *COUNTED]))
    LOGS.mkdir(parents=True, exist_ok=True)
    began, notes = time.monotonic(), []
    for results in map(run, chosen(TIMED, names)), side_by_side(chosen(COUNTED, names)):
        for output, found in results:
            pages.fill(output)
            notes += found
    print(f"{(time.monotonic() - began) / 60:.1f} minutes in all.", *notes, sep="\n")
    sys.exit(any(SKIPPED not in note for note in notes))


if __name__ == "__main__":
    main(sys.argv[1:])
