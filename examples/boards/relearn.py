"""Mount an anomaly model on another machine: learn its normal on an emulated Cortex-M4, and in Python.

    python examples/boards/relearn.py MODEL NORMAL_DATA FAULTY_DATA

The first third of the normal data is learned, and the rest is tested.
"""

import sys
import tempfile
from pathlib import Path

import board
import numpy as np

import sprat
from sprat.tasks.predicting import read_inputs


def samples_of(model, source):
    return np.stack([sample[0] for sample in read_inputs(model, source)])


def on_the_chip(model, learned, tested):
    """The state that the chip has learned, and its score for each tested sample."""
    with tempfile.TemporaryDirectory() as folder:
        sprat.export_c(model, folder, name="net", target="cortex-m4")
        learned.tofile(Path(folder, "normal.bin"))
        tested.tofile(Path(folder, "others.bin"))
        printed = board.run_program(folder, board.HERE / "relearn.c", "net.c")
        return Path(folder, "state.bin").read_bytes(), np.loadtxt(printed.splitlines(), ndmin=2)[:, 1]


def compare(model, normal, faulty):
    """For each normal: the share of false alarms, and that of the faulty samples that are found."""
    third = len(normal) // 3
    tested, count = np.concatenate([normal[third:], faulty]), len(normal) - third
    scores = {
        "Exported": model.forward(tested)[:, 0],
        "Learned in Python": sprat.Normal(model).learn(normal[:third]).model().forward(tested)[:, 0],
        "Learned on the chip": on_the_chip(model, normal[:third], tested)[1],
    }
    _, python, chip = scores.values()
    rates = {name: ((own[:count] > 1).mean(), (own[count:] > 1).mean()) for name, own in scores.items()}
    return rates, float(abs(chip / python - 1).max())


def main(model_path, normal, faulty):
    model = sprat.load(model_path)
    rates, difference = compare(model, samples_of(model, normal), samples_of(model, faulty))
    for name, (false_alarms, found) in rates.items():
        print(f"{name:<20} {false_alarms:6.1%} false alarms, {found:6.1%} found")
    print(f"The chip's scores differ from Python's by at most {difference:.0e} of their size")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
