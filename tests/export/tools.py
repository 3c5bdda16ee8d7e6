"""Compilers and the emulator."""

import functools
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from needs import SANITIZERS, need

ROOT = Path(__file__).parents[2]
STRICT = "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"
board = SimpleNamespace(**runpy.run_path(ROOT / "examples/cortex-m4/board.py"))


def run_here(compiler, folder, *arguments):
    need(f"{compiler} with sanitizers" if SANITIZERS[0] in arguments else compiler)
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
