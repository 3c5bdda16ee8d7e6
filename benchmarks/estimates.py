"""The report's figures against emulated chips: python -m benchmarks.estimates [--fit] [CORE...]

With --fit it also prints each core's column for CYCLES in export/c/cycles.py, fitted to the first models.
The others only test it.
"""

import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import sprat
from benchmarks.firmware import board, row
from benchmarks.workloads import WORKLOADS
from sprat import nn
from sprat.export.c import cycles

AVR_RAM = 7000


def workload(name):
    model = WORKLOADS[name].model()
    model.input_shape = WORKLOADS[name].shape
    return model


def separable():
    blocks = nn.Conv2D(16, 16, 3, padding=1, groups=16), nn.ReLU(), nn.Conv2D(16, 24, 1), nn.ReLU()
    first = nn.Conv2D(1, 16, 3, stride=2), nn.ReLU()
    return nn.Sequential(*first, *blocks, nn.GlobalAvgPool(), nn.Dense(24, 4), input_shape=(15, 11, 1))


def residual():
    inner = nn.Residual(nn.Conv1D(8, 8, 3, padding=1), nn.Tanh())
    return nn.Sequential(nn.Conv1D(3, 8, 1), inner, nn.Flatten(), nn.Dense(240, 3), input_shape=(30, 3))


FITTED = {
    "iris": lambda: workload("iris"),
    "sensor": lambda: workload("sensor"),
    "cnn1d": lambda: nn.CNN1D((64, 3), 5, filters=(8, 16), fc_units=16),
    "separable": separable,
    "residual": residual,
    "gru": lambda: nn.Sequential(nn.GRU(6, 16), nn.Dense(16, 4), input_shape=(12, 6)),
    "har": lambda: workload("har"),
}
HELD_OUT = {
    "mlp": lambda: nn.MLP([77, 50, 17, 5]),
    "cnn2d": lambda: nn.CNN2D((12, 12, 3), 4, filters=(5, 12), fc_units=0),
    "lstm": lambda: nn.Sequential(nn.LSTM(3, 20), nn.Dense(20, 2), input_shape=(10, 3)),
    "signal": lambda: workload("signal-b24"),
}


def measure(model, core, in_int8, folder):
    """The export, how often each kind of instruction runs, and the chip's cycles, stack and flash."""
    x = np.random.default_rng(0).standard_normal((8, *model.input_shape), np.float32)
    options = {
        "int8": x,
        "max_drop": 1,
        "counts": None if board.CORES[core].flags.endswith("hard") else 0.001,
    }
    with mock.patch("sprat.export.c.files.tally", wraps=cycles.tally) as tally:
        try:
            export = sprat.export_c(model, folder, name="net", target=core, **options if in_int8 else {})
        except ValueError as error:
            if "on AVR" in str(error):
                return None
            raise
    if core == "avr" and export.ram_bytes > AVR_RAM:
        return None
    sample = x[0] * (1000 if in_int8 and options["counts"] else 1)
    firmware = board.Firmware(folder, core, "-DNET_NO_SELFTEST")
    run = firmware.run([sample])
    spent = run.instructions if core == "avr" else sum(c.cycles for c in firmware.profile(sample).values())
    return export, cycles.tally(*tally.call_args.args), spent, run.stack_bytes, firmware.flash_bytes


def fitted(core, tallies, spent):
    """The costs nearest to today's that explain the cycles, both as ratios."""
    from scipy.optimize import least_squares

    start = np.array([costs[cycles.CORES.index(core)] for costs in cycles.CYCLES.values()], float)
    counts = np.array([list(tally.values()) for tally in tallies])

    def errors(logs):
        return np.append(np.log(counts @ (start * np.exp(logs)) / spent), 0.15 * logs)

    return [float(f"{cost:.2g}") for cost in start * np.exp(least_squares(errors, 0 * start).x)]


def main(*arguments):
    row("Core", "Model", "Form", "Cycles / the trace's", "Flash / the linker's", "Stack", "Its bound")
    for core in [word for word in arguments if word != "--fit"] or cycles.CORES:
        tallies, totals = [], []
        for name, build in (FITTED | HELD_OUT).items():
            for in_int8 in False, True:
                with tempfile.TemporaryDirectory() as folder:
                    if not (found := measure(build(), core, in_int8, Path(folder))):
                        continue
                export, tally, spent, stack, flash = found
                ratios = f"{export.cycles / spent:.2f}", f"{export.flash_bytes / flash:.2f}"
                row(core, name, export.form, *ratios, stack, export.stack_bytes)
                if name in FITTED:
                    tallies.append(tally)
                    totals.append(spent)
        if "--fit" in arguments:
            print(core, fitted(core, tallies, np.array(totals)))


if __name__ == "__main__":
    main(*sys.argv[1:])
