"""The accuracy of `sprat.fit` with its defaults, on the files under SPRAT_DATA.

    python -m benchmarks.accuracy series [SET ...]    # the 15 sets of series, three seeds
    python -m benchmarks.accuracy ensemble [SET ...]  # the same with ensemble=5
    python -m benchmarks.accuracy race [SET ...]      # one seed, timed beside MiniRocket
    python -m benchmarks.accuracy rows [SET ...]      # the sets of one channel, as (samples, length)
    python -m benchmarks.accuracy hapt                # five seeds, with the int8 model's size
    python -m benchmarks.accuracy cmapss              # remaining life, three seeds

`race` needs aeon, which may be in another environment: --python names its interpreter.
It fails if a target is missed. The targets of the series hold for all sets together.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import sprat
from benchmarks import processes
from benchmarks.inputs import Inputs, data_root
from benchmarks.processes import row

MINIROCKET = Path(__file__).with_name("peers") / "minirocket.py"
MOST_PARAMETERS, MOST_FLASH = 40_000, 40_000
CYCLES, MOST_LIFE = 30, 125


def series_files(inputs, names):
    folder = inputs.unpacked("series/archive.tar.xz", "archive")
    return [folder / f"{name}.npz" for name in names] or sorted(folder.glob("*.npz"))


def fitted(file, seed, shape=lambda x: x, **options):
    """The result on the official split, and its seconds."""
    arrays = np.load(file)
    train, test = ((shape(arrays[f"x_{part}"]), arrays[f"y_{part}"]) for part in ("train", "test"))
    options |= {"channels_first": False} if train[0].ndim == 3 else {}
    start = time.perf_counter()
    result = sprat.fit(train, test=test, task="classes", seed=seed, **options)
    return result, time.perf_counter() - start


def scored(files, seeds, **options):
    """The mean accuracy, and the most parameters."""
    row("Set", "Accuracy, %", "Each seed", "Parameters", "Recipe")
    scores, sizes = [], []
    for file in files:
        results = [fitted(file, seed, **options)[0] for seed in seeds or range(3)]
        each = [100 * result.evaluation.accuracy for result in results]
        scores.append(mean(each))
        sizes.append(max(result.facts()["parameters"] for result in results))
        recipes = "; ".join(dict.fromkeys(str(result.recipe) for result in results))
        row(file.stem, f"{scores[-1]:.2f}", ", ".join(f"{score:.2f}" for score in each), sizes[-1], recipes)
    row("Mean", f"{mean(scores):.2f}")
    return mean(scores), max(sizes)


def series(inputs, given):
    score, size = scored(series_files(inputs, given.names), given.seeds)
    return (given.names or score >= 88) and size <= MOST_PARAMETERS


def ensemble(inputs, given):
    return scored(series_files(inputs, given.names), given.seeds, ensemble=5)[0] >= 89 or given.names


def rows(inputs, given):
    files = [file for file in series_files(inputs, given.names) if np.load(file)["x_train"].shape[2] == 1]
    scored(files, given.seeds, shape=lambda x: x[..., 0])
    return True


def race(inputs, given):
    """Seconds to fit and to predict the test part. Both have compiled their code before."""
    files, seed = series_files(inputs, given.names), (given.seeds or [0])[0]
    theirs = json.loads(processes.run([given.python, MINIROCKET, seed, *files], inputs.folder).output)
    row("Set", "Sprat, %", "s", "MiniRocket, %", "s")
    table = []
    for file, (their_score, their_seconds) in zip(files, theirs, strict=True):
        fitted(file, seed, epochs=1)
        result, seconds = fitted(file, seed)
        table.append([100 * result.evaluation.accuracy, seconds, 100 * their_score, their_seconds])
        row(file.stem, *(f"{figure:.2f}" for figure in table[-1]))
    row("Mean", *(f"{figure:.2f}" for figure in np.mean(table, 0)))
    return True


def hapt(_, given):
    train, test = (data_root() / f"imu/hapt_{part}.csv.xz" for part in ("train", "test"))
    row("Seed", "Accuracy, %", "In int8", "Bytes of flash")
    scores, sizes = [], []
    for seed in given.seeds or range(5):
        result = sprat.fit(train, test=test, label="activity", group="subject", window=128, seed=seed)
        export = sprat.export_c(result.model, None, name="hapt", int8=result.parts.train)
        x, y = map(np.array, zip(*result.parts.test, strict=True))
        scores.append(100 * result.evaluation.accuracy)
        sizes.append(export.flash_bytes)
        row(seed, f"{scores[-1]:.2f}", f"{100 * np.mean(export.outputs(x).argmax(1) == y):.2f}", sizes[-1])
    row("Mean", f"{mean(scores):.2f}")
    return mean(scores) >= 96 and min(scores) >= 95 and max(sizes) < MOST_FLASH


def cmapss(inputs, given):
    """Every window of the training engines, and the last one of each test engine, with all 24 channels."""
    folder = inputs.unpacked("vibration/cmapss-fd001.tar.xz", "cmapss")
    logs = (np.loadtxt(folder / f"{part}_FD001.txt", np.float32) for part in ("train", "test"))
    worn, running = ([log[log[:, 0] == unit, 2:] for unit in np.unique(log[:, 0])] for log in logs)
    x = np.concatenate([sliding_window_view(engine, CYCLES, 0).swapaxes(1, 2) for engine in worn])
    life = np.concatenate([np.arange(len(engine) - CYCLES, -1, -1.0) for engine in worn]).clip(0, MOST_LIFE)
    last = np.array([engine[-CYCLES:] for engine in running])
    left = np.loadtxt(folder / "RUL_FD001.txt").clip(0, MOST_LIFE)
    row("Seed", "RMSE", "Recipe")
    errors = []
    for seed in given.seeds or range(3):
        result = sprat.fit((x, life), test=(last, left), task="values", channels_first=False, seed=seed)
        errors.append(np.sqrt(np.mean((result.model.predict(last).ravel() - left) ** 2)))
        row(seed, f"{errors[-1]:.2f}", result.recipe)
    row("Mean", f"{mean(errors):.2f}")
    return mean(errors) < 14.5


if __name__ == "__main__":
    parts = {part.__name__: part for part in (series, ensemble, race, rows, hapt, cmapss)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=list(parts))
    parser.add_argument("names", nargs="*", help="some of the sets")
    parser.add_argument("--seeds", type=int, nargs="+")
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has aeon")
    chosen = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as temporary:
        met = parts[chosen.part](Inputs(temporary), chosen)
    sys.exit(0 if met else "A target was missed.")
