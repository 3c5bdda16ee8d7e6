"""The accuracy of `sprat.fit` with its defaults, on the files under SPRAT_DATA.

python -m benchmarks.accuracy series    # 15 sets of series, three seeds, beside MiniRocket
python -m benchmarks.accuracy ensemble  # the same with ensemble=5, one seed
python -m benchmarks.accuracy hapt      # five seeds, with the int8 model's size
python -m benchmarks.accuracy cmapss    # remaining life, three seeds
python -m benchmarks.accuracy search    # a short search on HAPT, within a budget
"""

import time
from statistics import mean

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import sprat
from benchmarks.folders import hapt_files, unpacked
from benchmarks.report import at_least, at_most, figure, row, run_parts, table

MOST_PARAMETERS, MOST_FLASH = 40_000, 40_000
CYCLES, MOST_LIFE = 30, 125
HAPT = {"label": "activity", "group": "subject", "window": 128}


def each_series(method):
    """The accuracy in percent and the seconds of CPU on each set's official split."""
    found = []
    for file in sorted(unpacked("series/archive.tar.xz", "archive").glob("*.npz")):
        arrays = np.load(file)
        train, test = ((arrays[f"x_{part}"], arrays[f"y_{part}"]) for part in ("train", "test"))
        start = time.process_time()
        found.append([100 * method(train, test), time.process_time() - start])
        row(file.stem, *found[-1])
    return np.array(found)


def by_sprat(**options):
    def accuracy(train, test):
        result = sprat.fit(train, test=test, task="classes", channels_first=False, **options)
        if "ensemble" not in options:
            at_most(MOST_PARAMETERS, result.facts()["parameters"], "the number of parameters")
        return result.evaluation.accuracy

    print("Sprat", options)
    return each_series(accuracy)


def by_minirocket():
    from benchmarks.peers import minirocket

    print("MiniRocket")
    minirocket.compile_kernels()
    return each_series(minirocket.accuracy)


def series(_):
    seeds = np.array([by_sprat(seed=seed) for seed in range(3)])
    # The later seeds find their code compiled, as MiniRocket does.
    scores, seconds, theirs = seeds[..., 0].mean(0), seeds[1:, :, 1].mean(), by_minirocket()
    with table(
        "series", "Method", "Mean accuracy, %", "Sets on which it is ahead", "Seconds of one core a set"
    ):
        row("One net", f"{scores.mean():.1f}", int((scores > theirs[:, 0]).sum()), seconds)
        row(
            "MiniRocket",
            f"{theirs[:, 0].mean():.1f}",
            int((theirs[:, 0] > scores).sum()),
            theirs[:, 1].mean(),
        )
    figure("series-mean", f"{scores.mean():.1f}")
    figure("minirocket-mean", f"{theirs[:, 0].mean():.1f}")
    figure("series-median-lead", f"{np.median(scores - theirs[:, 0]):+.1f}")
    at_least(88, scores.mean(), "the mean accuracy")


def ensemble(_):
    score = by_sprat(ensemble=5)[:, 0].mean()
    figure("ensemble-mean", f"{score:.1f}")
    at_least(89, score, "the ensembles' mean accuracy")


def hapt(_):
    (train, test), found = hapt_files(), []
    row("Seed", "Accuracy, %", "In int8", "Bytes of flash")
    for seed in range(20):  # the mean of five moves by half a point with the rounding alone
        result = sprat.fit(train, test=test, seed=seed, **HAPT)
        export = sprat.export_c(result.model, None, name="hapt", int8=result.parts.train)
        x, y = map(np.array, zip(*result.parts.test, strict=True))
        in_int8 = np.mean(export.outputs(x).argmax(1) == y)
        found.append([100 * result.evaluation.accuracy, 100 * in_int8, export.flash_bytes])
        row(seed, *found[-1])
    scores, in_int8, sizes = np.transpose(found)
    figure("hapt-mean", f"{scores.mean():.1f}")
    figure("hapt-range", f"{scores.min():.1f} to {scores.max():.1f}")
    figure("hapt-int8", f"{in_int8.mean():.1f}")
    at_least(96, scores.mean(), "the mean accuracy on HAPT")
    at_least(95, scores.min(), "the least accuracy on HAPT")
    at_most(MOST_FLASH, sizes.max(), "the flash of HAPT's model")


def search(_):
    train, test = hapt_files()
    budget = {"max_flash": MOST_FLASH, "target": "cortex-m4", "max_ms": 5, "mhz": 64}
    found = sprat.search(train, test=test, trials=6, folds=2, jobs=1, **budget, **HAPT)
    with table("search", "Accuracy in int8", "Flash", "Arena", "Cycles"):
        export = found.export
        row(f"{found.evaluation.accuracy:.1%}", export.flash_bytes, export.arena_bytes, export.cycles)


def cmapss(_):
    """Every window of the training engines, and the last one of each test engine, with all 24 channels."""
    folder = unpacked("vibration/cmapss-fd001.tar.xz", "cmapss")
    logs = (np.loadtxt(folder / f"{part}_FD001.txt", np.float32) for part in ("train", "test"))
    worn, running = ([log[log[:, 0] == unit, 2:] for unit in np.unique(log[:, 0])] for log in logs)
    x = np.concatenate([sliding_window_view(engine, CYCLES, 0).swapaxes(1, 2) for engine in worn])
    life = np.concatenate([np.arange(len(engine) - CYCLES, -1, -1.0) for engine in worn]).clip(0, MOST_LIFE)
    last = np.array([engine[-CYCLES:] for engine in running])
    left = np.loadtxt(folder / "RUL_FD001.txt").clip(0, MOST_LIFE)
    row("Seed", "RMSE", "Recipe")
    errors = []
    for seed in range(3):
        result = sprat.fit((x, life), test=(last, left), task="values", channels_first=False, seed=seed)
        errors.append(np.sqrt(np.mean((result.model.predict(last).ravel() - left) ** 2)))
        row(seed, f"{errors[-1]:.2f}", result.recipe)
    figure("cmapss", f"{mean(errors):.1f}, from {min(errors):.1f} to {max(errors):.1f}")
    at_most(14.5, mean(errors), "the RMSE on C-MAPSS")


if __name__ == "__main__":
    run_parts(series, ensemble, hapt, cmapss, search)
