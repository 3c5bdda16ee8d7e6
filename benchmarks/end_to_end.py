"""`sprat train` as a user runs it, from start to exit and with an empty cache, on the files under SPRAT_DATA.

python -m benchmarks.end_to_end defaults  # accuracy and time with default settings
python -m benchmarks.end_to_end race      # HAPT, beside a PyTorch script
python -m benchmarks.end_to_end large     # made-up CSVs of 0.2 and 2 GB, which `make bench` leaves out
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

from benchmarks import processes
from benchmarks.folders import hapt_files, real, unpacked
from benchmarks.report import at_least, at_most, row, run_parts, table

LARGE = {"log": "--label activity --window 128", "narrow": "--label activity", "table": "--label kind"}
SIZES = 200_000_000, 2_000_000_000
SCRIPT = Path(__file__).with_name("peers") / "pytorch_sensor_script.py"


def run(command, folder):
    """What it printed as JSON, its seconds and its peak memory in bytes. Every run has an empty cache."""
    seconds, peak, output = processes.run(command, folder)
    return json.loads(output), seconds, peak


def train(arguments, folder):
    return run([*processes.SPRAT, "train", *arguments, "--json", "--out", "model.safetensors"], folder)


def hapt():
    training, test = hapt_files()
    return training, "--test", test, "--label", "activity", "--group", "subject", "--window", 128


def cases(folder):
    """The data, its test part, the least accuracy, and the command's arguments."""
    tabular, adult_test = unpacked("tabular.tar.xz", "tabular"), folder / "adult-test.csv"
    adult_test.write_text((tabular / "adult-test.csv").read_text().replace("K.", "K"))  # labels end in a stop
    yield "BasicMotions, bundled", "Official", 0.95, ()
    yield "HAPT, windows of 128", "Official: 9 other people", 0.96, hapt()
    yield (
        "Magic wand",
        "Held-out files",
        0.98,
        (unpacked("imu/magic-wand-edge-impulse.tar.xz", "magic-wand"),),
    )
    bearings = unpacked("vibration/cwru-0hp.tar.xz", "cwru"), "--window", 1024
    yield "CWRU bearings, windows of 1,024", "The end of each recording", 0.99, bearings
    yield "FSDD, spoken digits", "Another speaker", None, (unpacked("audio/fsdd.tar.xz", "fsdd"),)
    yield "Palmer penguins", "Held-out rows", 0.97, (tabular / "penguins.csv", "--label", "species")
    yield "Adult", "Official", 0.855, (tabular / "adult-train.csv", "--label", -1, "--test", adult_test)
    yield "MNIST", "Official", 0.99, (real("mnist"),)
    yield "Flowers, 300 photos", "Held-out photos", None, (unpacked("photos/flowers.tar.gz", "flowers"),)
    cifar = unpacked("cifar10/cifar10-jpeg-5000-1000.tar.xz", "cifar10")
    yield "CIFAR-10, 5,000 JPEGs", "1,000 of the official", None, (cifar,)


def defaults(folder):
    with table("defaults", "Data", "Test part", "Accuracy", "Seconds"):
        for name, part, target, arguments in cases(folder):
            result, seconds, _ = train(arguments, folder)
            row(name, part, f"{result['accuracy']:.1%}", f"{seconds:.1f}")
            at_least(target, result["accuracy"], f"the accuracy on {name}")


def race(folder):
    script = [sys.executable, SCRIPT, *hapt_files(), "model.pt", 0, min(os.cpu_count(), 4)]
    runs = {"`sprat train`": train(hapt(), folder), "The PyTorch script": run(script, folder)}
    with table("hapt-race", "HAPT", "Accuracy", "Seconds", "Peak MB"):
        for name, (result, seconds, peak) in runs.items():
            row(name, f"{result['accuracy']:.1%}", f"{seconds:.1f}", round(peak / 1e6))
    own, peer = (seconds for _, seconds, _ in runs.values())
    at_least(3, peer / own, "the ratio to the PyTorch script")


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


def large(folder):
    """`inspect` reads and splits, and `train` does the whole job."""
    row("Shape", "GB", "Command", "Seconds", "Peak GB")
    for shape, options in LARGE.items():
        seconds, arguments = [], ["large.csv", *options.split()]
        for size in SIZES:
            write_large(folder / "large.csv", shape, size)
            inspecting = run([*processes.SPRAT, "inspect", *arguments, "--json"], folder)
            for command, (_, taken, peak) in ("inspect", inspecting), ("train", train(arguments, folder)):
                row(shape, size / 1e9, command, taken, peak / 1e9)
                at_most(2, peak / 1e9, f"the GB that {command} takes on {shape}")
                seconds.append(taken)
        at_most(12, max(np.divide(seconds[2:], seconds[:2])), f"the growth of the time on {shape}")


if __name__ == "__main__":
    run_parts(defaults, race, large)
