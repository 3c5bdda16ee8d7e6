"""What the benchmarks of readers and commands share: new processes and stored models."""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sprat
from benchmarks.folders import INPUTS, ROOT
from benchmarks.inputs import SIZES, made
from benchmarks.report import at_most

SPRAT = sys.executable, "-m", "sprat"


@cache
def compile_bytecode():
    """As pip does, and has done for the peers."""
    for folder in Path(sprat.__file__).parent, ROOT / "benchmarks":
        compileall.compile_dir(folder, quiet=1)


class Run(NamedTuple):
    seconds: float
    peak: int
    """Bytes of memory."""
    output: bytes


def run(command, folder, cache_folder=None):
    """From start to exit. Without `cache_folder`, Sprat's cache is empty."""
    compile_bytecode()
    with (
        tempfile.TemporaryDirectory() as empty,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as log,
    ):
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"SPRAT_CACHE": str(cache_folder or empty), "PYTHONPATH": paths}
        environment.pop("PYTHONUNBUFFERED", None)
        # A child's peak counts its parent's memory, so a small process stands between.
        launch = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
        status = subprocess.call(launch, cwd=folder, env=environment, stdout=out, stderr=log)
        out.seek(0)
        log.seek(0)
        if status:
            sys.exit(log.read().decode())
        seconds, peak = log.read().split()[-2:]
        return Run(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024), out.read())


LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", time.perf_counter() - start, usage.ru_maxrss, file=sys.stderr)
sys.exit(status != 0)
"""


@cache
def store_models():
    """A model of the table and one of the log, each also as the peers take it."""
    for kind, options in (
        ("table", "--label income"),
        ("log", "--label activity --group subject --window 128"),
    ):
        words = made(kind, "usual"), *options.split(), "--epochs", 1, "--out", f"{kind}.safetensors"
        run([*SPRAT, "train", *words], INPUTS)
    model = sprat.load(INPUTS / "table.safetensors")
    (INPUTS / "table.json").write_text(json.dumps(model.metadata["data"]))
    store_dense(model, INPUTS / "table.npz")
    sprat.export_onnx(sprat.load(INPUTS / "log.safetensors"), INPUTS / "log.onnx")


def store_dense(model, path):
    """With the scaling and the categories' embedding folded into the first layer."""
    arrays = {}
    for k, layer in enumerate(layer for layer in model if isinstance(layer, sprat.nn.Dense)):
        arrays[f"w{k}"], arrays[f"b{k}"] = layer.weight, layer.bias
    if isinstance(embedding := model[1], sprat.nn.OneHotEmbedding):
        arrays["w0"] = embedding.forward(np.eye(*model.input_shape)) @ arrays["w0"]
    if isinstance(scaling := model[0], sprat.nn.Standardize):
        arrays["w0"] = arrays["w0"] / np.float32(scaling.std)[:, None]
        arrays["b0"] = arrays["b0"] - np.float32(scaling.mean) @ arrays["w0"]
    np.savez(path, **arrays)


def choices(description, cases, sizes=SIZES):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(cases), help=f"some of {', '.join(cases)}")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=sizes)
    parser.add_argument("--repeats", type=int, default=1, help="the best of these counts")
    return parser.parse_args()


def check_growth(name, usual, tenfold):
    """Each is seconds and bytes. Noise and caches get a margin of a half."""
    for what, ratio in zip(("time", "memory"), np.divide(tenfold, usual), strict=True):
        at_most(15, ratio, f"the growth of {name}'s {what} on ten times the input")


def library_of(job):
    """That of a job in file_jobs.py."""
    names = {"numpy": "NumPy", "onnx": "ONNX Runtime", "pytorch": "PyTorch", "sklearn": "scikit-learn"}
    word = job.split("_")[0]
    return (names | {"pillow": "Pillow", "polars": "Polars"}).get(word, word)
