"""Times reading tables and sensor logs, each in a new process.

    python benchmarks/reading.py real     # the files under SPRAT_DATA, beside pandas
    python benchmarks/reading.py large    # CSVs of 0.2 and 2 GB, written to a temporary folder

It fails if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

MEASURE = """
import resource, sys, time
import numpy as np
{setup}
path = sys.argv[1]
start = time.perf_counter()
{work}
seconds = time.perf_counter() - start
print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""
SPRAT = "from sprat import data"
PANDAS_FOLDER = """
import pathlib, pandas
np.stack([pandas.read_csv(file, dtype=np.float32).to_numpy() for file in pathlib.Path(path).glob("*.csv")])
"""
# Training reads every sample, which brings all of a spooled array into memory.
SPLIT_AND_TOUCH = """
train, test = dataset.split()
storage = train.storage()
for first in range(0, len(train), 4096):
    [field.take(storage.rows[first : first + 4096]) for field in storage.fields]
"""
LARGE = {
    "log": "data.read_recordings(path, window=128, label='activity', group='subject')",
    "narrow": "data.read_table(path, 'activity')",
    "table": "data.read_table(path, 'kind')",
}


def measure(work, path, setup="", repeats=1):
    """The least seconds, imports of DuckDB or pandas included, and the peak memory in bytes."""
    command = [sys.executable, "-c", MEASURE.format(setup=setup, work=work), str(path)]
    return min(tuple(map(float, subprocess.check_output(command).split())) for _ in range(repeats))


def real(folder):
    root = Path(os.environ["SPRAT_DATA"])
    for archive in "imu/magic-wand-edge-impulse.tar.xz", "tabular.tar.xz":
        with tarfile.open(root / archive) as files:
            files.extractall(folder, filter="data")
    hapt, wand = root / "imu/hapt_train.csv.xz", folder / "magic-wand"
    jobs = [
        (hapt, LARGE["log"], "import pandas; pandas.read_csv(path)"),
        (wand, "data.read_recordings(path)", PANDAS_FOLDER),
        (
            folder / "tabular/adult-train.csv",
            "data.read_table(path, -1).storage()",
            "import pandas; pandas.get_dummies(pandas.read_csv(path, header=None)).to_numpy(np.float32)",
        ),
    ]
    seconds = {}
    for path, ours, theirs in jobs:
        seconds[path], peer = measure(ours, path, SPRAT, 3)[0], measure(theirs, path, repeats=3)[0]
        print(f"{path.name}: Sprat {seconds[path]:.2f} s, pandas {peer:.2f} s")
    floor = measure("import lzma; lzma.decompress(open(path, 'rb').read())", hapt, repeats=3)[0]
    print(f"{hapt.name}: unpacking alone {floor:.2f} s")
    return seconds[wand] < 0.5


def write_large(path, shape, size):
    """A block of random rows, repeated with other subjects."""
    random = np.random.default_rng(0)
    if shape != "table":
        header = f"{'subject' if shape == 'log' else 'gain'},activity,acc_x,acc_y,acc_z,gyro_x,gyro_y,gyro_z"
        values = random.normal(size=(20_000, 6))
        rows = [f"@,class{k // 4000}," + ",".join(f"{v:.3f}" for v in row) for k, row in enumerate(values)]
    else:
        header = "kind,colour," + ",".join(f"f{k}" for k in range(20))
        values = random.normal(size=(20_000, 20))
        rows = [
            f"class{k % 5},{'rgb'[k % 3]}," + ",".join(f"{v:.6f}" if v < 3.5 else "" for v in row)
            for k, row in enumerate(values)
        ]
    block = "\n".join(rows) + "\n"
    with path.open("w") as file:
        file.write(header + "\n")
        for index in range(size // len(block)):
            file.write(block.replace("@", str(index % 50)))


def scales(folder, shapes, job):
    """Whether `job(path, shape)`, which returns seconds and peak bytes, meets the targets for large files."""
    met = True
    for shape in shapes:
        seconds = []
        for size in 200_000_000, 2_000_000_000:
            write_large(path := folder / "large.csv", shape, size)
            took, peak = job(path, shape)
            print(f"{shape} of {size / 1e9:g} GB: {took:.1f} s, {peak / 1e9:.2f} GB")
            seconds.append(took)
            met &= peak < 2e9
        print(f"{shape}: ten times the rows take {seconds[1] / seconds[0]:.1f} times as long")
        met &= seconds[1] <= 12 * seconds[0]
    return met


def large(folder, shapes):
    return scales(
        folder,
        shapes,
        lambda path, shape: measure(f"dataset = {LARGE[shape]}" + SPLIT_AND_TOUCH, path, SPRAT),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=["real", "large"])
    parser.add_argument("--shape", choices=list(LARGE), help="only one of the large files")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        shapes = [arguments.shape] if arguments.shape else list(LARGE)
        met = real(Path(name)) if arguments.suite == "real" else large(Path(name), shapes)
    sys.exit(0 if met else "A target was missed.")
