"""Runs `sprat train` as a user does, from start to exit, on the files under SPRAT_DATA.

    python -m benchmarks.end_to_end accuracy [SET ...]  # default settings, three seeds
    python -m benchmarks.end_to_end race                # HAPT with an empty compile cache, beside PyTorch
    python -m benchmarks.end_to_end large [SHAPE ...]   # made-up CSVs of 0.2 and 2 GB

It fails if a target is missed.
"""

import argparse
import compileall
import json
import os
import statistics
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import sprat
from benchmarks import processes
from benchmarks.inputs import data_root

HAPT = "{root}/imu/hapt_train.csv.xz --label activity --group subject --window 128"
HAPT += " --test {root}/imu/hapt_test.csv.xz"
# Arguments, the archive to unpack, and the least mean accuracy.
SETS = {
    "sample": ("", None, 0.95),
    "hapt": (HAPT, None, 0.96),
    "wand": ("magic-wand", "imu/magic-wand-edge-impulse.tar.xz", 0.98),
    "cwru": ("cwru --window 1024", "vibration/cwru-0hp.tar.xz", 0.99),
    "penguins": ("tabular/penguins.csv --label species", "tabular.tar.xz", 0.97),
    "adult": ("tabular/adult-train.csv --label -1 --test tabular/adult-test.csv", "tabular.tar.xz", 0.855),
    "mnist": ("{root}/mnist", None, 0.99),
    "flowers": ("flowers", "photos/flowers.tar.gz", 0),
    "cifar": ("cifar10", "cifar10/cifar10-jpeg-5000-1000.tar.xz", 0),
}
LARGE = {"log": "--label activity --window 128", "narrow": "--label activity", "table": "--label kind"}
SCRIPT = Path(__file__).with_name("peers") / "pytorch_sensor_script.py"


def run(command, folder):
    """What it printed as JSON, its seconds and its peak memory in bytes. Every run has an empty cache."""
    seconds, peak, output = processes.run(command, folder)
    return json.loads(output), seconds, peak


def train(arguments, folder, seed=0):
    words = [word.format(root=data_root()) if "{" in word else word for word in arguments.split()]
    options = "--json", "--out", "model.safetensors", "--seed", str(seed)
    return run([*processes.SPRAT, "train", *words, *options], folder)


def accuracy(folder, names, seeds):
    met = True
    for name in names or SETS:
        arguments, archive, target = SETS[name]
        if archive:
            with tarfile.open(data_root() / archive) as files:
                files.extractall(folder, filter="data")
        if name == "adult":  # its test labels end in a full stop
            test = folder / "tabular/adult-test.csv"
            test.write_text(test.read_text().replace("K.", "K"))
        results, seconds, _ = zip(*[train(arguments, folder, seed) for seed in seeds], strict=True)
        scores = [result["accuracy"] for result in results]
        mean, each = statistics.mean(scores), ", ".join(f"{score:.2%}" for score in scores)
        print(f"{name:9}{mean:8.2%} ({each})  {statistics.median(seconds):.1f} s  {results[0]['split']}")
        met &= mean >= target and min(scores) >= target - 0.02
    return met


def race(folder, _, seeds):
    files = [data_root() / f"imu/hapt_{part}.csv.xz" for part in ("train", "test")]
    ours, theirs = [], {threads: [] for threads in sorted({1, min(os.cpu_count(), 4)})}
    for seed in seeds:
        ours.append(train(HAPT, folder, seed))
        for threads, runs in theirs.items():
            runs.append(run([sys.executable, SCRIPT, *files, "model.pt", str(seed), str(threads)], folder))
    seconds = []
    for name, runs in {"Sprat": ours, **{f"PyTorch, {n} threads": r for n, r in theirs.items()}}.items():
        seconds.append(statistics.median(taken for _, taken, _ in runs))
        score, peak = statistics.mean(result["accuracy"] for result, _, _ in runs), max(r[2] for r in runs)
        print(f"{name:20}{seconds[-1]:6.2f} s  {score:.2%}  {peak / 1e6:.0f} MB")
    print(f"Sprat is {min(seconds[1:]) / seconds[0]:.2f} times as fast")
    return min(seconds[1:]) >= 3 * seconds[0]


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


def large(folder, shapes, seeds):
    """`inspect` reads and splits, and `train` does the whole job."""
    met = True
    for shape in shapes or LARGE:
        seconds = []
        for size in 200_000_000, 2_000_000_000:
            write_large(folder / "large.csv", shape, size)
            arguments = f"large.csv {LARGE[shape]}"
            reading = run([*processes.SPRAT, "inspect", *arguments.split(), "--json"], folder)[1:]
            training = train(arguments, folder, seeds[0])[1:]
            figures = (f"{taken:.1f} s, {peak / 1e9:.2f} GB" for taken, peak in (reading, training))
            print("{} of {:g} GB: inspect {}; train {}".format(shape, size / 1e9, *figures))
            seconds.append([reading[0], training[0]])
            met &= max(reading[1], training[1]) < 2e9
        met &= max(np.divide(seconds[1], seconds[0])) <= 12
    return met


if __name__ == "__main__":
    suites = {"accuracy": accuracy, "race": race, "large": large}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=list(suites))
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(SETS)}, or of {', '.join(LARGE)}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    given = parser.parse_args()
    compileall.compile_dir(Path(sprat.__file__).parent, quiet=1)  # as pip does, and has done for PyTorch
    with tempfile.TemporaryDirectory() as name:
        met = suites[given.suite](Path(name), given.names, given.seeds)
    sys.exit(0 if met else "A target was missed.")
