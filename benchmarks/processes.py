"""What the benchmarks of readers and commands share: new processes, stored models and the printed table."""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sprat
from benchmarks.inputs import SIZES, Inputs

ROOT = Path(__file__).resolve().parents[1]
SPRAT = sys.executable, "-m", "sprat"


class Run(NamedTuple):
    seconds: float
    peak: int
    """Bytes of memory."""
    output: bytes


def run(command, folder, cache=None):
    """From start to exit. Without `cache`, Sprat's is empty."""
    with (
        tempfile.TemporaryDirectory() as empty,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as log,
    ):
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"SPRAT_CACHE": str(cache or empty), "PYTHONPATH": paths}
        environment.pop("PYTHONUNBUFFERED", None)
        # A child's peak counts its parent's memory, so a small process stands between.
        launch = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
        status = subprocess.call(launch, cwd=folder, env=environment, stdout=out, stderr=log)
        out.seek(0), log.seek(0)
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


def store_models(inputs):
    """A model of the table and one of the log, each also as the peers take it."""
    if (inputs.folder / "log.onnx").exists():
        return
    for kind, options in (
        ("table", "--label income"),
        ("log", "--label activity --group subject --window 128"),
    ):
        words = inputs.get(kind, "usual"), *options.split(), "--epochs", 1, "--out", f"{kind}.safetensors"
        run([*SPRAT, "train", *words], inputs.folder)
    model = sprat.load(inputs.folder / "table.safetensors")
    (inputs.folder / "table.json").write_text(json.dumps(model.metadata["data"]))
    store_dense(model, inputs.folder / "table.npz")
    sprat.export_onnx(sprat.load(inputs.folder / "log.safetensors"), inputs.folder / "log.onnx")


def store_dense(model, path):
    """With the scaling folded into the first layer."""
    arrays = {}
    for k, layer in enumerate(layer for layer in model if isinstance(layer, sprat.nn.Dense)):
        arrays[f"w{k}"], arrays[f"b{k}"] = layer.weight, layer.bias
    if isinstance(scaling := model[0], sprat.nn.Standardize):
        arrays["w0"] = arrays["w0"] / np.float32(scaling.std)[:, None]
        arrays["b0"] = arrays["b0"] - np.float32(scaling.mean) @ arrays["w0"]
    np.savez(path, **arrays)


@contextmanager
def session(description, cases):
    """The command line's choices, and the inputs."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(cases), help=f"some of {', '.join(cases)}")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--repeats", type=int, default=3, help="the best of these counts")
    parser.add_argument("--keep", type=Path, help="a folder in which the inputs stay for the next run")
    given = parser.parse_args()
    compileall.compile_dir(Path(sprat.__file__).parent, quiet=1)  # as pip does, and has done for the peers
    compileall.compile_dir(ROOT / "benchmarks", quiet=1)
    with tempfile.TemporaryDirectory() as temporary:
        (given.keep or Path(temporary)).mkdir(exist_ok=True)
        yield given, Inputs(given.keep or temporary)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def grows_linearly(name, figures):
    """`figures` has seconds and bytes by size. Noise and caches get a margin of a half."""
    if not {"usual", "tenfold"} <= figures.keys():
        return True
    time_ratio, memory_ratio = np.divide(figures["tenfold"], figures["usual"])
    print(f"{name}: tenfold takes {time_ratio:.1f} times the time and {memory_ratio:.1f} times the memory")
    return max(time_ratio, memory_ratio) <= 15
