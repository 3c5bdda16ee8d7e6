"""Exported C on an emulated Cortex-M4: python -m benchmarks.firmware [sizes] [emlearn] [hapt]

The emulator counts instructions, not cycles, so the figures are the same on any machine. `hapt` reads
imu/hapt_train.csv.xz and imu/hapt_test.csv.xz from the folder that SPRAT_DATA names.
"""

import os
import runpy
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import sprat
from benchmarks.workloads import WORKLOADS
from sprat import nn

board = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "examples/boards/board.py"))

EMLEARN_SHIM = """\
#include "net.h"
#include "peer.h"
int net_selftest(void *arena) {{ return 0; }}
int net_predict(const float *input, float *output, void *arena) {{ return peer_predict(input, {inputs}); }}
"""


def row(*cells):
    print(
        "|",
        " | ".join(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def workload(name):
    model = WORKLOADS[name].model()
    model.input_shape = WORKLOADS[name].shape
    return model, WORKLOADS[name].data(16)[0]


def recurrent_nets():
    cells = (nn.GRU, 128, 6, 32), (nn.LSTM, 50, 14, 64), (nn.GRU, 49, 10, 128)
    return {
        f"{cell.__name__} {steps}x{inputs}, {width}": (
            nn.Sequential(cell(inputs, width), nn.Dense(width, 6), input_shape=(steps, inputs)),
            np.random.default_rng(0).standard_normal((16, steps, inputs), np.float32),
        )
        for cell, steps, inputs, width in cells
    }


def sizes(folder):
    row("Model", "Type", "Multiply-adds", "Instructions for each", "Flash", "Of that, code", "Arena")
    names = "sensor", "har", "batch-norm", "lenet", "ds-cnn", "resnet-8", "vit"
    for name, (model, x) in ({name: workload(name) for name in names} | recurrent_nets()).items():
        for int8 in None, x:
            export = sprat.export_c(model, folder, name="net", int8=int8)
            firmware = board.Firmware(folder)
            outputs, _, instructions, *_ = firmware.run(x[:1])
            assert abs(outputs - export.outputs(x[:1])).max() <= (0 if export.form == "int8" else 1e-4)
            flash, work = firmware.flash_bytes, export.multiply_adds
            row(
                name,
                export.form,
                work,
                f"{instructions / work:.2f}",
                flash,
                flash - export.weight_bytes,
                export.arena_bytes,
            )


def emlearn(folder):
    """The same weights in both. emlearn gets its default form, and the better of -O2 and -O3."""
    import emlearn
    from emlearn.net import c_generate_net_loadable

    row("MLP", "Sprat", "emlearn", "Ratio")
    for name in "iris", "sensor", "mlp-b100", "mnist":
        model, x = workload(name)
        sprat.export_c(model, folder, name="net")
        _, labels, own, *_ = board.Firmware(folder).run(x)
        dense = model[::2]
        network = (
            ["relu"] * (len(dense) - 1) + ["softmax"],
            [d.weight for d in dense],
            [d.bias for d in dense],
        )
        (folder / "net.c").write_text(EMLEARN_SHIM.format(inputs=x.shape[1]))
        (folder / "peer.h").write_text(c_generate_net_loadable(*network, "peer"))
        runs = [
            board.Firmware(folder, "cortex-m4", f"-I{emlearn.includedir}", level).run(x)
            for level in ("-O2", "-O3")
        ]
        assert all((run.labels == labels).all() for run in runs)
        counts = [run.instructions for run in runs]
        (folder / "net.c").unlink()
        widths = "-".join(str(n) for n in (x.shape[1], *[d.out_features for d in dense]))
        row(widths, own, min(counts), f"{own / min(counts):.2f}")


def hapt(folder):
    """The model of `sprat train`, over every window of the test subjects."""
    from sprat.tasks.sources.reread import read_for

    if "SPRAT_DATA" not in os.environ:
        return print("Skipping HAPT: SPRAT_DATA is not set.")
    train, test = (
        Path(os.environ["SPRAT_DATA"], f"imu/hapt_{part}.csv.xz").resolve() for part in ("train", "test")
    )
    options = "--label", "activity", "--group", "subject", "--window", "128", "--out", "hapt.safetensors"
    board.execute([sys.executable, "-m", "sprat", "train", train, "--test", test, *options], folder)
    model = sprat.load(folder / "hapt.safetensors")
    x, y = map(np.array, zip(*read_for(model, test, labels=True), strict=True))
    row("Type", "Windows", "Labels as in Python", "Accuracy", "Instructions", "Flash", "Arena")
    for kind, int8 in ("float", None), ("int8", read_for(model, train, labels=True)):
        export = sprat.export_c(model, folder, name="net", int8=int8)
        firmware = board.Firmware(folder)
        outputs, labels, instructions, *_ = firmware.run(x)
        wanted, flash = export.outputs(x), firmware.flash_bytes
        assert abs(outputs - wanted).max() <= (1e-4 if int8 is None else 0)
        same = int((labels == wanted.argmax(1)).sum())
        row(kind, len(x), same, f"{(labels == y).mean():.2%}", instructions, flash, export.arena_bytes)
    return None


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, emlearn, hapt)}
    for chosen in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[chosen](Path(temporary))
        print()
