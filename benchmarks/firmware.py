"""Exported C on an emulated Cortex-M4: python -m benchmarks.firmware [sizes] [emlearn] [hapt]

The emulator counts instructions, not cycles, so the figures are the same on any machine. `hapt` reads
imu/hapt_train.csv.xz and imu/hapt_test.csv.xz from the folder that SPRAT_DATA names.
"""

import numpy as np

import sprat
from benchmarks.accuracy import HAPT
from benchmarks.boards import board, model_of
from benchmarks.folders import hapt_files
from benchmarks.report import row, run_parts, table
from benchmarks.workloads import WORKLOADS
from sprat import nn

EMLEARN_SHIM = """\
#include "net.h"
#include "peer.h"
int net_selftest(void *arena) {{ return 0; }}
int net_predict(const float *input, float *output, void *arena) {{ return peer_predict(input, {inputs}); }}
"""


def workload(name):
    return model_of(name), WORKLOADS[name].data(16)[0]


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
    """chips.py has the nets that are all in integers. The others have only their weights in int8."""
    nets = {name: workload(name) for name in ("sensor", "har", "batch-norm", "lenet", "ds-cnn", "resnet-8")}
    with_weights = {"vit": workload("vit")} | recurrent_nets()
    with table("float", "Model", "Form", "Multiply-adds", "Instructions for each", "Flash", "Arena"):
        for name, (model, x) in (nets | with_weights).items():
            for int8 in (None, x) if name in with_weights else (None,):
                export = sprat.export_c(model, folder, name="net", int8=int8)
                firmware = board.Firmware(folder)
                run, work = firmware.run(x[:1]), export.multiply_adds
                assert abs(run.outputs - export.outputs(x[:1])).max() <= 1e-4
                row(
                    name, export.form, work, run.instructions / work, firmware.flash_bytes, export.arena_bytes
                )


def by_emlearn(model, x, folder):
    """Its runs at -O2 and -O3, in its default form and with the same weights."""
    import emlearn
    from emlearn.net import c_generate_net_loadable

    dense = model[::2]
    activations = ["relu"] * (len(dense) - 1) + ["softmax"]
    header = c_generate_net_loadable(activations, [d.weight for d in dense], [d.bias for d in dense], "peer")
    (folder / "peer.h").write_text(header)
    (folder / "net.c").write_text(EMLEARN_SHIM.format(inputs=x.shape[1]))
    runs = [board.Firmware(folder, "cortex-m4", f"-I{emlearn.includedir}", o).run(x) for o in ("-O2", "-O3")]
    (folder / "net.c").unlink()
    return runs


def emlearn(folder):
    with table("emlearn", "MLP", "Sprat", "emlearn", "Ratio"):
        for name in "iris", "sensor", "mlp-b100", "mnist":
            model, x = workload(name)
            sprat.export_c(model, folder, name="net")
            own, runs = board.Firmware(folder).run(x), by_emlearn(model, x, folder)
            assert all((run.labels == own.labels).all() for run in runs)
            theirs = min(run.instructions for run in runs)
            widths = "-".join(str(n) for n in (x.shape[1], *[dense.out_features for dense in model[::2]]))
            row(widths, own.instructions, theirs, theirs / own.instructions)


def hapt(folder):
    """The default model, over every window of the test subjects."""
    train, test = hapt_files()
    result = sprat.fit(train, test=test, **HAPT)
    x, y = map(np.array, zip(*result.parts.test, strict=True))
    with table("hapt-chip", "Form", "Labels as in Python", "Accuracy", "Instructions", "Flash", "Arena"):
        for int8 in None, result.parts.train:
            export = sprat.export_c(result.model, folder, name="net", int8=int8)
            firmware = board.Firmware(folder)
            run, wanted = firmware.run(x), export.outputs(x)
            assert abs(run.outputs - wanted).max() <= (1e-4 if int8 is None else 0)
            same = f"{(run.labels == wanted.argmax(1)).sum():,} of {len(x):,}"
            costs = run.instructions, firmware.flash_bytes, export.arena_bytes
            row(export.form, same, f"{(run.labels == y).mean():.2%}", *costs)


if __name__ == "__main__":
    run_parts(sizes, emlearn, hapt)
