"""Adapt a model's last layer to each new wearer, on an emulated Cortex-M4.

    python examples/boards/adapt.py MODEL LOG [HOW_MANY_WEARERS]

MODEL comes from `sprat train`, and LOG has labelled recordings of people that it has not seen.
The chip learns from the first half of each activity's windows and is scored on the second half.
"""

import copy
import sys
import tempfile
from pathlib import Path

import board
import numpy as np

import sprat
from sprat.data.tables import read_like

EPOCHS = 2


def halves(labels):
    """Windows overlap their neighbours, so one is left out between the halves."""
    runs = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return np.concatenate([run[: len(run) // 2] for run in runs]), np.concatenate(
        [run[len(run) // 2 + 1 :] for run in runs]
    )


def adapt(model, x, y, folder):
    """How many windows were checked, and how many were right before and after."""
    learn, check = halves(y)
    records = np.column_stack([x.reshape(len(x), -1), y]).astype(np.float32)
    rng = np.random.default_rng(0)
    records[np.concatenate([rng.permutation(learn) for _ in range(EPOCHS)])].tofile(folder / "learn.bin")
    records[check].tofile(folder / "check.bin")
    before, after = map(int, board.run_program(folder, board.HERE / "adapt.c", "net.c").split())

    adapted = copy.deepcopy(model)
    sprat.load_c_weights(adapted, folder / "state.bin")
    assert abs(adapted.accuracy(x[check], y[check]) * len(check) - after) < 1.5, "Python disagrees"
    return np.array([len(check), before, after])


def report(title, count, before, after):
    print(
        f"{title:>12}: {before / count:6.1%} before, {after / count:6.1%} after, on {count} windows",
        flush=True,
    )


def main(model_path, log, count=None):
    model = sprat.load(model_path)
    for layer in model[:-1]:
        layer.trainable = False
    windows = read_like(model.metadata["data"], log, labels=True)
    x, y = map(np.array, zip(*windows, strict=True))
    groups, totals = windows.groups, 0
    with tempfile.TemporaryDirectory() as folder:
        print(sprat.export_c(model, folder, name="net", trainable=True, optimizer=sprat.SGD(0.01)))
        for number, subject in enumerate(list(dict.fromkeys(groups))[: count and int(count)], 1):
            if np.bincount(y[groups == subject]).max() < 4:
                sys.exit("Each wearer needs several windows an activity. Has the log a column of subjects?")
            counts = adapt(model, x[groups == subject], y[groups == subject], Path(folder))
            report(f"wearer {number}", *counts)
            totals += counts
    report("all", *totals)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
