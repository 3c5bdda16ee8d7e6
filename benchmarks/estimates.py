"""The report's figures against emulated chips: python -m benchmarks.estimates [--fit] [CORE...]

The models are ones that the prices of instructions were not fitted to. With --fit it takes the others, and
prints each core's column for CYCLES in export/c/cycles.py.
"""

import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import sprat
from benchmarks.boards import board, model_of
from benchmarks.report import at_most, row, table
from sprat import nn
from sprat.export.c import cycles

AVR_RAM = 7000


def separable():
    blocks = nn.Conv2D(16, 16, 3, padding=1, groups=16), nn.ReLU(), nn.Conv2D(16, 24, 1), nn.ReLU()
    first = nn.Conv2D(1, 16, 3, stride=2), nn.ReLU()
    return nn.Sequential(*first, *blocks, nn.GlobalAvgPool(), nn.Dense(24, 4), input_shape=(15, 11, 1))


def residual():
    inner = nn.Residual(nn.Conv1D(8, 8, 3, padding=1), nn.Tanh())
    return nn.Sequential(nn.Conv1D(3, 8, 1), inner, nn.Flatten(), nn.Dense(240, 3), input_shape=(30, 3))


FITTED = {
    "iris": lambda: model_of("iris"),
    "sensor": lambda: model_of("sensor"),
    "cnn1d": lambda: nn.CNN1D((64, 3), 5, filters=(8, 16), fc_units=16),
    "separable": separable,
    "residual": residual,
    "gru": lambda: nn.Sequential(nn.GRU(6, 16), nn.Dense(16, 4), input_shape=(12, 6)),
    "har": lambda: model_of("har"),
}
HELD_OUT = {
    "mlp": lambda: nn.MLP([77, 50, 17, 5]),
    "cnn2d": lambda: nn.CNN2D((12, 12, 3), 4, filters=(5, 12), fc_units=0),
    "lstm": lambda: nn.Sequential(nn.LSTM(3, 20), nn.Dense(20, 2), input_shape=(10, 3)),
    "signal": lambda: model_of("signal-b24"),
}


def measure(model, core, in_int8, folder):
    """The export, how often each kind of instruction runs, and the chip's cycles, stack and flash."""
    x = np.random.default_rng(0).standard_normal((8, *model.input_shape), np.float32)
    has_fpu = board.CORES[core].flags.endswith("hard")
    options = {"int8": x, "max_drop": 1, "counts": None if has_fpu else 0.001}
    with mock.patch("sprat.export.c.joining.tally", wraps=cycles.tally) as tally:
        try:
            export = sprat.export_c(model, folder, name="net", target=core, **options if in_int8 else {})
        except ValueError as error:
            if "on AVR" in str(error):
                return None
            raise
    if core == "avr" and export.ram_bytes > AVR_RAM:
        return None
    sample = x[0] * (1000 if in_int8 and not has_fpu else 1)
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


def compare(core, models):
    """What `measure` finds for each model in float and in int8, where the core can run it."""
    for name, build in models.items():
        for in_int8 in False, True:
            with tempfile.TemporaryDirectory() as folder:
                found = measure(build(), core, in_int8, Path(folder))
            if found:
                export, _, spent, stack, flash = found
                ratios = f"cycles {export.cycles / spent:.2f}, flash {export.flash_bytes / flash:.2f}"
                print(f"{core}, {name}, {export.form}: {ratios}", flush=True)
                at_most(export.stack_bytes, stack, f"the stack of {name} on {core}")
                yield found


def span(ratios):
    return f"{min(ratios):.2f} to {max(ratios):.2f}"


def main(*arguments):
    cores = [word for word in arguments if word != "--fit"] or cycles.CORES
    if "--fit" in arguments:
        for core in cores:
            _, tallies, spent, _, _ = zip(*compare(core, FITTED), strict=True)
            print(core, fitted(core, tallies, np.array(spent)))
        return
    with table("estimates", "Core", "Estimated cycles over the trace's", "Estimated flash over the linker's"):
        for core in cores:
            exports, _, spent, _, flash = zip(*compare(core, HELD_OUT), strict=True)
            estimates = np.transpose([(export.cycles, export.flash_bytes) for export in exports])
            row(f"`{core}`", *map(span, estimates / [spent, flash]))


if __name__ == "__main__":
    main(*sys.argv[1:])
