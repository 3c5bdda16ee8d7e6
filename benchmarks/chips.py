"""Int8 on emulated Cortex-M cores, beside CMSIS-NN: python -m benchmarks.chips [CORE...] [MODEL...] [-v]

Instructions are counted, so the figures are the same on any machine. `-v` lists them by function.
"""

import math
import os
import runpy
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import sprat
from benchmarks import workloads
from benchmarks.firmware import row
from benchmarks.workloads import WORKLOADS, Workload
from sprat import nn

board = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "examples/boards/board.py"))
CORES = "cortex-m0", "cortex-m3", "cortex-m4", "cortex-m55"
PORTABLE = "portable"  # C99, on the M4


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


def built(name):
    """A model and samples. Its norms have seen data, so that no channel is dead for want of training."""
    if name == TRAINED:
        model = sprat.from_tflite(Path(os.environ["SPRAT_DATA"], "models/vww_96_int8.tflite"))
        return model, np.random.default_rng(0).random((1, 96, 96, 3), np.float32), None
    workload = MODELS[name.removesuffix(", Winograd")]
    model, (x, y) = workload.model(), workload.data(16)
    model.input_shape = workload.shape
    if any(isinstance(layer, nn.BatchNorm) for _, layer in model.walk()):
        trainer = sprat.Trainer(model, sprat.SGD(1e-9), workload.loss)
        trainer.fit((x, x if workload.loss == "mse" else y), 60, 16, progress=False)
    return model, x[:1], x


def measure(folder, name, core, verbose):
    """With GCC at -O2."""
    model, x, calibration = built(name)
    target, core = (None, "cortex-m4") if core == PORTABLE else (core, core)
    options = {"target": target, "winograd": name.endswith("Winograd"), "max_drop": 1}
    export = sprat.export_c(model, folder, name="net", int8=calibration, **options)
    firmware = board.Firmware(folder, core)
    run, profile = firmware.run(x), firmware.profile(x[0])
    assert run.outputs.tobytes() == export.outputs(x).tobytes() and not run.strays
    for function, cost in profile.items() if verbose else ():
        print(f"    {function}: {cost.instructions:,}")
    cycles = sum(cost.cycles for cost in profile.values())
    return run.instructions, cycles, firmware.flash_bytes, export.arena_bytes, export.multiply_adds


def table(folder, core, names, verbose):
    row(
        core,
        "Instructions",
        "A multiply-add",
        "Cycles",
        "CMSIS-NN / Sprat",
        "Flash",
        "/ CMSIS-NN",
        "Arena",
        "/ CMSIS-NN",
    )
    ratios = {}
    for name in names:
        instructions, cycles, flash, arena, work = measure(folder, name, core, verbose)
        cells = [name, instructions, f"{instructions / work:.2f}", cycles, "", flash, "", arena, ""]
        if peer := CMSIS.get(name.removesuffix(", Winograd").removeprefix("trained ")):
            ratios[name] = (
                1000 * peer.thousands[CORES.index(core.replace(PORTABLE, "cortex-m4"))] / instructions
            )
            cells[4::2] = (f"{r:.2f}" for r in (ratios[name], flash / peer.flash_kb / 1000, arena / peer.ram))
        row(*cells)
    if ratios.keys() >= CMSIS.keys():
        print(f"Geometric mean of the eight: {math.prod(map(ratios.get, CMSIS)) ** (1 / 8):.2f}\n")


if __name__ == "__main__":
    everything = [*CMSIS, "resnet-8, Winograd", *[TRAINED] * ("SPRAT_DATA" in os.environ), *ODD]
    chosen = [name for name in everything if name in sys.argv] or everything
    for each in [core for core in (*CORES, PORTABLE) if core in sys.argv] or (*CORES, PORTABLE):
        with tempfile.TemporaryDirectory() as temporary:
            table(Path(temporary), each, chosen, "-v" in sys.argv)
