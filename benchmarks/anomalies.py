"""Anomalies on real data, with one recipe for all, and a new normal on an emulated Cortex-M4.

    SPRAT_DATA=... python -m benchmarks.anomalies

It fails if the fan misses a target: AUC 0.985 with 85% found at 2% false alarms, and after learning
another session's normal on the chip, under 10% false alarms with 85% of the coin's windows found.
"""

import os
import runpy
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np

import sprat
from benchmarks.processes import row

BOARDS = Path(__file__).parent.parent / "examples/boards"
ARCHIVES = "vibration/ceiling-fan.tar.xz", "vibration/cwru-0hp.tar.xz", "audio/esc10.tar", "tabular.tar.xz"
SPEEDS = "low", "med", "high"


def fan(folder):
    """Three speeds with and without the coin. The other folders are no faults."""
    for name in (f"fan_0_{speed}_{coins}_weight" for speed in SPEEDS for coins in (0, 1)):
        (folder / "fan").mkdir(exist_ok=True)
        (folder / "ceiling-fan" / name).rename(folder / "fan" / name)
    normal = [f"fan_0_{speed}_0_weight" for speed in SPEEDS]
    return folder / "fan", {"normal": normal, "rate": 200}


def without_levels(path, options):
    """The coin also tilts the sensor, which alone gives it away. This leaves only the vibration."""
    windows = sprat.data.read_recordings(path)
    x, y = map(np.array, zip(*windows, strict=True))
    return (x - x.mean(1, keepdims=True), np.array(windows.classes)[y]), options


def wines(folder):
    white, red = (
        np.loadtxt(folder / f"tabular/winequality-{colour}.csv", delimiter=";", skiprows=1)[:, :-1]
        for colour in ("white", "red")
    )
    return (np.concatenate([white, red]), ["white"] * len(white) + ["red"] * len(red)), {"normal": "white"}


def cases(folder):
    yield "Fan at three speeds; a coin on a blade", *(coin := fan(folder))
    yield "The same, each window less its mean", *without_levels(*coin)
    yield "CWRU bearing; nine faults", folder / "cwru", {"normal": "normal", "window": 1024}
    for sound in "007 - Helicopter", "002 - Rain":
        yield f"ESC-10: {sound[6:].lower()}; nine other sounds", folder / "esc10", {"normal": sound}
    penguins = {"label": "species", "normal": ["Adelie", "Gentoo"]}
    yield "Two species of penguin; a third", folder / "tabular/penguins.csv", penguins
    yield "White wine; red wine", *wines(folder)


def on_the_chip(model, folder):
    sys.path.insert(0, str(BOARDS))
    example = runpy.run_path(BOARDS / "relearn.py")
    sources = folder / "ceiling-fan/fan_0_low-deploy", folder / "fan/fan_0_low_1_weight"
    normal, faulty = (example["samples_of"](model, source) for source in sources)
    rates, difference = example["compare"](model, normal, faulty)
    row("Another session's normal", "False alarms", "Coin found")
    for name, (false_alarms, found) in rates.items():
        row(name, f"{false_alarms:.1%}", f"{found:.1%}")
    print(f"The chip's scores differ from Python's by at most {difference:.0e} of their size.")
    print(sprat.export_c(model, folder, name="net", target="cortex-m4"))
    print(f"A prediction: {example['board'].Firmware(folder).run(normal[:1]).instructions:,} instructions")
    false_alarms, found = rates["Learned on the chip"]
    return false_alarms < 0.1 and found >= 0.85 and difference < 1e-3


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, results = Path(name), []
        for archive in ARCHIVES:
            with tarfile.open(Path(os.environ["SPRAT_DATA"], archive)) as opened:
                opened.extractall(folder, filter="data")
        row("Normal; anomalies", "Trained on", "Normal tested", "AUC", "Found", "False alarms", "Seconds")
        for title, data, options in cases(folder):
            start = time.perf_counter()
            results.append(sprat.fit(data, task="anomaly", **options))
            seconds, facts = time.perf_counter() - start, results[-1].facts()
            counts = facts["n_train"], facts["n_test"] - facts["n_anomalies"]
            rates = (f"{facts[name]:.1%}" for name in ("detection_rate", "false_alarm_rate"))
            row(title, *(f"{n:,}" for n in counts), f"{facts['auc']:.3f}", *rates, f"{seconds:.1f}")
        facts = results[0].facts()
        is_met = (
            facts["auc"] >= 0.985 and facts["detection_rate"] >= 0.85 and facts["false_alarm_rate"] <= 0.02
        )
        return on_the_chip(results[0].model, folder) and is_met


if __name__ == "__main__":
    sys.exit(not main())
