"""Compilers and the emulator."""

import functools
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from needs import SANITIZERS, need

ROOT = Path(__file__).parents[2]
STRICT = "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"
board = SimpleNamespace(**runpy.run_path(ROOT / "examples/boards/board.py"))


def run_here(compiler, folder, *arguments):
    need(f"{compiler} with sanitizers" if SANITIZERS[0] in arguments else compiler)
    board.execute([compiler, *STRICT, "-pipe", "-I.", *arguments, "-lm", "-o", "program"], folder)
    return board.execute(["./program"], folder)


def run_emulated(folder, *arguments):
    need(*board.CORES["cortex-m4"].tools)
    return board.run_program(folder, *STRICT, *arguments)


def classify_here(folder, x, compiler="gcc", flags=SANITIZERS):
    board.as_inputs(folder, x).tofile(folder / "inputs.bin")
    counts = ["-DINPUT=int16_t"] * (board.as_inputs(folder, x).dtype == np.int16)
    run_here(compiler, folder, Path(__file__).with_name("classify.c"), "net.c", *counts, *flags)
    outputs = np.fromfile(folder / "outputs.bin", np.float32).reshape(len(x), -1)
    return outputs, np.fromfile(folder / "labels.bin", np.int32)


def firmware(folder, core="cortex-m4", *flags, compiler="gcc"):
    need(*board.CORES[core].tools, *["clang"] * (compiler == "clang"))
    return board.Firmware(folder, core, *STRICT, *flags, compiler=compiler)


def classify_emulated(folder, x):
    run = firmware(folder).run(x)
    assert not run.strays
    return run[:3]


RUNNERS = {
    "gcc": lambda *arguments: run_here("gcc", *arguments, *SANITIZERS),
    "clang": functools.partial(run_here, "clang"),
    "cortex-m4": run_emulated,
}


def train_in_c(folder, batches, runner="gcc"):
    parts = [np.asarray(part, np.float32).tobytes() for batch in batches for part in batch]
    (folder / "batches.bin").write_bytes(b"".join(parts))
    return np.array(RUNNERS[runner](folder, Path(__file__).with_name("train.c"), "net.c").split(), float)
