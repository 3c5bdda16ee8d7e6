"""Anomalies on real data, with one recipe for all, and a new normal on an emulated Cortex-M4.

    SPRAT_DATA=... python -m benchmarks.anomalies

The fan's targets are an AUC of 0.985 with 85% found at 2% false alarms. After the chip has learned another
session's normal, they are under 10% false alarms with 85% of the coin's windows found.
"""

import runpy
import shutil
import sys

import numpy as np

import sprat
from benchmarks.boards import BOARDS, board
from benchmarks.folders import unpacked
from benchmarks.report import at_least, at_most, figure, row, run_parts, table

SPEEDS = "low", "med", "high"


def fan_recordings():
    return unpacked("vibration/ceiling-fan.tar.xz", "ceiling-fan")


def fan(folder):
    """Three speeds with and without the coin. The other folders are no faults."""
    for name in (f"fan_0_{speed}_{coins}_weight" for speed in SPEEDS for coins in (0, 1)):
        shutil.copytree(fan_recordings() / name, folder / "fan" / name)
    normal = [f"fan_0_{speed}_0_weight" for speed in SPEEDS]
    return folder / "fan", {"normal": normal, "rate": 200}


def without_levels(path, options):
    """The coin also tilts the sensor, which alone gives it away. This leaves only the vibration."""
    windows = sprat.data.read_recordings(path)
    x, y = map(np.array, zip(*windows, strict=True))
    return (x - x.mean(1, keepdims=True), np.array(windows.classes)[y]), options


def wines(tabular):
    white, red = (
        np.loadtxt(tabular / f"winequality-{colour}.csv", delimiter=";", skiprows=1)[:, :-1]
        for colour in ("white", "red")
    )
    return (np.concatenate([white, red]), ["white"] * len(white) + ["red"] * len(red)), {"normal": "white"}


def cases(folder):
    yield "Fan at three speeds; a coin on a blade", *(coin := fan(folder))
    yield "The same, each window less its mean", *without_levels(*coin)
    bearings, sounds = unpacked("vibration/cwru-0hp.tar.xz", "cwru"), unpacked("audio/esc10.tar", "esc10")
    yield "CWRU bearing; nine faults", bearings, {"normal": "normal", "window": 1024}
    for sound in "007 - Helicopter", "002 - Rain":
        yield f"ESC-10: {sound[6:].lower()}; nine other sounds", sounds, {"normal": sound}
    tabular = unpacked("tabular.tar.xz", "tabular")
    penguins = {"label": "species", "normal": ["Adelie", "Gentoo"]}
    yield "Two species of penguin; a third", tabular / "penguins.csv", penguins
    yield "White wine; red wine", *wines(tabular)


def on_the_chip(model, folder):
    sys.path.insert(0, str(BOARDS))
    example = runpy.run_path(BOARDS / "relearn.py")
    sources = fan_recordings() / "fan_0_low-deploy", folder / "fan/fan_0_low_1_weight"
    normal, faulty = (example["samples_of"](model, source) for source in sources)
    rates, difference = example["compare"](model, normal, faulty)
    with table("relearning", "Another session's normal", "False alarms", "Coin found"):
        for name, (false_alarms, found) in rates.items():
            row(name, f"{false_alarms:.1%}", f"{found:.1%}")
    sprat.export_c(model, folder, name="net", target="cortex-m4")
    figure("detector-instructions", f"{board.Firmware(folder).run(normal[:1]).instructions:,}")
    false_alarms, found = rates["Learned on the chip"]
    at_most(0.1, false_alarms, "the share of false alarms after learning on the chip")
    at_least(0.85, found, "the share found after learning on the chip")
    at_most(1e-3, difference, "the relative difference of the chip's scores from Python's")


def anomalies(folder):
    results = []
    with table(
        "anomalies", "Normal; anomalies", "Trained on", "Normal tested", "AUC", "Found", "False alarms"
    ):
        for title, data, options in cases(folder):
            results.append(sprat.fit(data, task="anomaly", **options))
            facts = results[-1].facts()
            rates = (f"{facts[name]:.1%}" for name in ("detection_rate", "false_alarm_rate"))
            row(
                title, facts["n_train"], facts["n_test"] - facts["n_anomalies"], f"{facts['auc']:.3f}", *rates
            )
    facts = results[0].facts()
    at_least(0.985, facts["auc"], "the fan's AUC")
    at_least(0.85, facts["detection_rate"], "the share of the fan's faults found")
    at_most(0.02, facts["false_alarm_rate"], "the share of the fan's false alarms")
    on_the_chip(results[0].model, folder)


if __name__ == "__main__":
    run_parts(anomalies)
