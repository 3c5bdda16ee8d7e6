"""Compilers and the emulator. Where one is missing a test skips, but in CI it fails."""

import functools
import os
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
STRICT = "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"
# A trap, in place of a report, nearly halves the time to compile. Without that flag a failure names its line.
SANITIZERS = "-fsanitize=address,undefined", "-fsanitize-undefined-trap-on-error"
board = SimpleNamespace(**runpy.run_path(ROOT / "examples/cortex-m4/board.py"))


def need(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{', '.join(missing)} is not installed")


def run_here(compiler, folder, *arguments):
    need(compiler)
    board.execute([compiler, *STRICT, "-pipe", "-I.", *arguments, "-lm", "-o", "program"], folder)
    return board.execute(["./program"], folder)


def run_emulated(folder, *arguments):
    need(*board.TOOLS)
    return board.run(folder, *STRICT, *arguments)


def classify_here(folder, x, compiler="gcc", flags=SANITIZERS):
    return board.classify(folder, x, *flags, runner=functools.partial(run_here, compiler))[:2]


def classify_emulated(folder, x):
    return board.classify(folder, x, runner=run_emulated)


RUNNERS = {
    "gcc": lambda *arguments: run_here("gcc", *arguments, *SANITIZERS),
    "clang": functools.partial(run_here, "clang"),
    "cortex-m4": run_emulated,
}


def train_in_c(folder, batches, runner="gcc"):
    parts = [np.asarray(part, np.float32).tobytes() for batch in batches for part in batch]
    (folder / "batches.bin").write_bytes(b"".join(parts))
    return np.array(RUNNERS[runner](folder, Path(__file__).with_name("train.c"), "net.c").split(), float)
