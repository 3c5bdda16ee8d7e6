"""Int8 on emulated Cortex-M cores, beside CMSIS-NN: python -m benchmarks.chips [CORE...] [MODEL...] [-v]

Instructions are counted, so the figures are the same on any machine. `-v` lists them by function. The
workloads of odd shapes run only when they are named.
"""

import os
import sys
import tempfile
from functools import cache
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import sprat
from benchmarks import workloads
from benchmarks.boards import board
from benchmarks.folders import real
from benchmarks.report import SKIPPED, figure, row, table
from benchmarks.workloads import WORKLOADS, Workload
from sprat import nn

CORES = "cortex-m0", "cortex-m3", "cortex-m4", "cortex-m55"
PORTABLE = "portable"  # C99, on the M4
TITLES = dict(zip((*CORES, PORTABLE), ("M0+", "M3", "M4", "M55", "Portable C on the M4"), strict=True))


class Baseline(NamedTuple):
    """CMSIS-NN of July 2026, called layer by layer, at the best of up to six GCC 12 and Clang 19 builds."""

    thousands: tuple[float, float, float, float]  # of instructions on each core
    flash_kb: int  # on the M4
    ram: int


CMSIS = {
    "sensor": Baseline((94.6, 45.0, 27.4, 5.4), 17, 192),
    "har": Baseline((2328, 958, 684, 130), 57, 3168),
    "batch-norm": Baseline((3657, 1420, 1001, 175), 47, 3040),
    "lenet": Baseline((3504, 1841, 1507, 490), 63, 4352),
    "ds-cnn": Baseline((25163, 10144, 7234, 1656), 52, 16000),
    "resnet-8": Baseline((98281, 37518, 28551, 4380), 101, 49728),
    "mobilenet": Baseline((81569, 33704, 23044, 6312), 268, 55296),
    "autoencoder": Baseline((1976, 1035, 586, 73), 276, 768),
}
MODELS = WORKLOADS | {
    "mobilenet": Workload((96, 96, 3), 2, 1, 1, workloads.mobilenet),
    "autoencoder": Workload((640,), 640, 1, 1, workloads.autoencoder, loss="mse"),
}
ODD = "mlp-b100", "signal-b24", "signal-strided", "image-b24", "image-strided"
TRAINED = "trained mobilenet"


@cache
def built(name):
    """A model and samples. Its norms have seen data, so that no channel is dead for want of training."""
    if name == TRAINED:
        model = sprat.from_tflite(real("models/vww_96_int8.tflite"))
        return model, np.random.default_rng(0).random((1, 96, 96, 3), np.float32), None
    workload = MODELS[name.removesuffix(", Winograd")]
    model, (x, y) = workload.model(), workload.data(16)
    model.input_shape = workload.shape
    if any(isinstance(layer, nn.BatchNorm) for _, layer in model.walk()):
        trainer = sprat.Trainer(model, sprat.SGD(1e-9), workload.loss)
        trainer.fit((x, x if workload.loss == "mse" else y), 60, 16, progress=False)
    return model, x[:1], x


class Cost(NamedTuple):
    instructions: int
    cycles: int | None
    flash: int
    arena: int


def measure(name, core, verbose):
    """With GCC at -O2. Cycles take a slow trace, so only the M4 gets them."""
    model, x, calibration = built(name)
    target, chip = (None, "cortex-m4") if core == PORTABLE else (core, core)
    options = {"target": target, "winograd": name.endswith("Winograd"), "max_drop": 1}
    with tempfile.TemporaryDirectory() as folder:
        export = sprat.export_c(model, folder, name="net", int8=calibration, **options)
        firmware = board.Firmware(Path(folder), chip)
        run, flash = firmware.run(x), firmware.flash_bytes
        profile = firmware.profile(x[0]) if verbose or core == "cortex-m4" else {}
    assert run.outputs.tobytes() == export.outputs(x).tobytes() and not run.strays
    for function, cost in profile.items() if verbose else ():
        print(f"    {function}: {cost.instructions:,}")
    cycles = sum(cost.cycles for cost in profile.values()) or None
    cost = Cost(run.instructions, cycles, flash, export.arena_bytes)
    print(f"{name}, {core}: {cost}, {run.instructions / export.multiply_adds:.2f} a multiply-add", flush=True)
    return cost


def baseline(name):
    return CMSIS.get(name.removesuffix(", Winograd").removeprefix("trained "))


def summarise(costs, names, cores):
    def ratio(name, core):
        thousands = baseline(name).thousands[CORES.index(core.replace(PORTABLE, "cortex-m4"))]
        return 1000 * thousands / costs[name, core].instructions

    is_whole = set(names) >= CMSIS.keys()
    means = {core: geometric_mean(ratio(name, core) for name in CMSIS) for core in cores if is_whole}
    with table("chips", "Model", *map(TITLES.get, cores)):
        for name in names:
            row(name, *(f"{costs[name, c].instructions / 1000:,.1f} ({ratio(name, c):.2f})" for c in cores))
        if is_whole:
            row("Geometric mean of the first eight", *means.values())
    for core, mean in means.items():
        figure(f"{core}-mean", f"{mean:.1f}")
    if "cortex-m4" in cores:
        with table("chip-sizes", "Model", "Flash", "Of CMSIS-NN's", "Arena", "Of CMSIS-NN's", "Cycles"):
            for name in names:
                (_, cycles, flash, arena), peer = costs[name, "cortex-m4"], baseline(name)
                row(name, flash, flash / peer.flash_kb / 1000, arena, arena / peer.ram, cycles)


def main(words):
    usual = [*CMSIS, "resnet-8, Winograd", TRAINED]
    names = [name for name in (*usual, *ODD) if name in words] or usual
    if TRAINED in names and not os.environ.get("SPRAT_DATA"):
        print(f"{SKIPPED}{TRAINED} needs models/vww_96_int8.tflite in the folder that SPRAT_DATA names")
        names.remove(TRAINED)
    cores = [core for core in TITLES if core in words] or list(TITLES)
    costs = {(name, core): measure(name, core, "-v" in words) for name in names for core in cores}
    summarise(costs, [name for name in names if baseline(name)], cores)


if __name__ == "__main__":
    main(sys.argv[1:])
