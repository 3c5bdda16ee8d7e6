import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from needs import need

import sprat
from sprat import data
from sprat.cli.app import app
from sprat.data.loading.collate import collate
from sprat.tasks.search import jobs, journal, workers
from sprat.tasks.search.folds import make_folds
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.parts import read_and_split

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 6)).astype(np.float32)
Y = (X[:, 0] + X[:, 1] > 0).astype(np.int64)
QUICK = {"trials": 10, "folds": 2, "jobs": 1, "model": "linear", "int8": False, "epochs": 4}


@pytest.fixture(scope="module")
def found():
    return sprat.search((X, Y), **QUICK)


def test_the_winner_is_the_best_within_the_budget():
    found = sprat.search((X, Y), trials=3, folds=2, jobs=1, max_flash="2.5kB")
    assert len({trial.recipe.widths for trial in found.trials}) > 1
    assert all(trial.flash_bytes <= 2500 for trial in found.trials) and found.export.flash_bytes <= 2500
    assert found.best.score == max(trial.score for trial in found.trials)
    sizes, scores = ([getattr(trial, name) for trial in found.frontier] for name in ("flash_bytes", "score"))
    assert sizes == sorted(set(sizes)) and scores == sorted(set(scores)) and found.frontier[-1] is found.best
    rows = found.parts.test.indices
    assert found.evaluation.accuracy == np.mean(found.export.outputs(X[rows]).argmax(1) == Y[rows]) > 0.8


def test_the_budget_of_ram_counts_the_input_and_the_stack(found):
    export = found.export
    assert found.best.ram_bytes == found.facts()["ram_bytes"] == export.ram_bytes > export.arena_bytes + 24
    with pytest.raises(ValueError, match=f"{export.ram_bytes:,} of RAM"):
        sprat.search((X, Y), max_ram=export.ram_bytes - 1, **QUICK | {"trials": 1})


def test_a_dear_trial_runs_few_samples_in_int8_and_makes_no_self_test(monkeypatch):
    counts, outputs_on = [], jobs.outputs_on
    monkeypatch.setattr(jobs, "_CHEAP_WORK", 1)
    monkeypatch.setattr(jobs, "outputs_on", lambda f, some: counts.append(len(some)) or outputs_on(f, some))
    found = sprat.search((X, Y), **QUICK | {"trials": 1, "int8": True})
    assert counts == [10, 10] and found.best.score > 0.5
    work = jobs.Work([], found.parts.schema, 0, True, "model")
    draft = work.drafted(found.model, found.parts.train)
    assert "selftest" not in draft.source and np.array_equal(draft.outputs(X), found.export.outputs(X))
    assert (draft.flash_bytes, draft.ram_bytes) == (found.export.flash_bytes, found.export.ram_bytes)


@pytest.mark.slow
def test_a_budget_in_time():
    options = {"trials": 1, "folds": 2, "jobs": 1, "epochs": 2, "target": "cortex-m0plus"}
    free = sprat.search((X, Y), **options)
    hurried = sprat.search((X, Y), max_ms=free.export.cycles / 3 / 48_000, mhz=48, **options)
    assert hurried.export.cycles <= free.export.cycles / 3
    assert hurried.export.target == hurried.facts()["target"] == "cortex-m0"
    with pytest.raises(ValueError, match="its clock as mhz="):
        sprat.search((X, Y), max_ms=1, **options)
    with pytest.raises(ValueError, match="No model fits"):
        sprat.search((X, Y), max_ms=1e-4, mhz=48, **options)


def test_the_test_part_influences_nothing(found):
    assert len({trial.score for trial in found.trials}) > 3
    x = X.copy()
    x[found.parts.test.indices] *= -9
    other = sprat.search((x, Y), **QUICK)
    assert other.trials == found.trials and other.export.source == found.export.source
    assert other.evaluation.accuracy < 0.5


def test_resumes_after_crashes_without_repeating_a_fit(found, tmp_path, monkeypatch):
    path, fits, fit = tmp_path / "journal", [], jobs.fit

    def crashing(*arguments, **options):
        fits.append(None)
        if len(fits) in (6, 16):
            raise KeyboardInterrupt
        return fit(*arguments, **options)

    monkeypatch.setattr(jobs, "fit", crashing)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            sprat.search((X, Y), journal=path, **QUICK)
        path.write_bytes(path.read_bytes() + b'{"job": "cut sh')
    assert sprat.search((X, Y), journal=path, **QUICK).trials == found.trials
    assert len(fits) == 2 * len({trial.recipe for trial in found.trials}) + 2
    fits.clear()
    sprat.search((X[::-1], Y), journal=path, **QUICK | {"trials": 1})
    assert len(fits) == 2  # other data takes none of those results


def test_a_journal_tells_noisy_data_sets_apart(tmp_path):
    class Noisy(data.TensorDataset):
        def __getitem__(self, index):
            x, y = super().__getitem__(index)
            return x + np.random.default_rng().normal(0, 0.01, x.shape), y

    def calls_after(x):
        folds = [Noisy(x, Y).split()]
        work = SimpleNamespace(seed=0, int8=False, target=None, schema={"classes": None}, folds=folds)
        journal.Journal(tmp_path / "journal", work).run(
            lambda jobs: enumerate(map(calls.append, jobs)), [(len,)]
        )
        return len(calls)

    calls = []
    assert [calls_after(x) for x in (X, X, -X, X)] == [1, 1, 2, 2]


def test_a_stored_journal_opens_and_another_file_is_left_alone(tmp_path):
    stored = shutil.copy(Path(__file__).parents[1] / "fixtures/search-1.jsonl", tmp_path)
    sizes, *scores = journal.read_results(Path(stored)).values()
    assert sizes["fits"] and len(scores) == 2 and min(scores) > 0.5
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="not a search journal"):
        sprat.search((X, Y), journal=tmp_path / "notes", **QUICK)
    assert (tmp_path / "notes").read_text() == "mine"


def test_two_processes_give_the_same_scores(found):
    assert sprat.search((X, Y), **QUICK | {"jobs": 2, "trials": 3}).trials == found.trials[:3]


def test_a_process_that_dies_is_a_clear_error():
    with pytest.raises(ChildProcessError, match="memory"), workers.on_cores(None, 2) as run:
        list(run([(lambda work: os._exit(9),)]))


KILLED = """
import os, time
from sprat.tasks.search.workers import on_cores
def job(work):
    print("busy", flush=True)
    time.sleep(60)
with on_cores(None, 2) as run:
    list(run([(job,)]))
"""


def test_no_process_outlives_a_killed_search():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", KILLED], **pipes) as search:
        assert search.stdout.readline().strip() == b"busy"
        search.kill()
        search.communicate(timeout=20)  # the pipe ends with the last process that has inherited it


def test_a_diverged_trial_is_passed_over(monkeypatch):
    fit = jobs.fit
    monkeypatch.setattr(
        jobs, "fit", lambda r, *a, **k: fit(replace(r, lr=1e38) if r.lr == 2e-2 else r, *a, **k)
    )
    result = sprat.search((X, Y), **QUICK | {"trials": 2})
    assert result.trials[0].score is None and result.best.number == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_flash": 50}, "smallest takes"),
        ({"max_ram": 1}, "smallest takes"),
        ({"trials": 10**9}, "at most"),
        ({"label": "y"}, "does not apply"),
        ({"name": "9 lives"}, "C symbol"),
        ({"ray": "auto"}, "Leave jobs out"),
    ],
)
def test_refuses(options, message):
    with pytest.raises(ValueError, match=message):
        sprat.search((X, Y), **QUICK | {"trials": 1} | options)


def test_keeps_the_edits_to_a_private_memory_map(tmp_path, monkeypatch):
    monkeypatch.setattr("sprat.tasks.sources.portions.MOST_WHOLE_BYTES", 100)
    np.save(tmp_path / "x.npy", np.zeros_like(X))
    np.save(tmp_path / "y.npy", np.zeros_like(Y))
    x, y = (np.load(tmp_path / name, mmap_mode="c") for name in ("x.npy", "y.npy"))
    x[:], y[:] = X, Y
    sprat.search((x, y), trials=1, folds=2, epochs=1, jobs=1)
    assert np.array_equal(x, X) and np.array_equal(y, Y)


def test_takes_named_classes_and_a_test_part_in_memory():
    names = np.array(["up", "down"])[Y]
    ups = data.Subset(
        data.TensorDataset(X[300:], Y[300:], classes=["up", "down"]), np.flatnonzero(Y[300:] == 0)
    )
    for test in ups, (X[300:][ups.indices], ["up"] * len(ups)):
        found = sprat.search((X[:300], names[:300]), test=test, **QUICK | {"trials": 1, "epochs": 30})
        assert found.model.classes == ["down", "up"] and len(found.parts.train) == 300
        assert found.evaluation.targets.tolist() == [1] * len(ups) and found.evaluation.accuracy > 0.9


def test_takes_a_regression_that_only_python_can_index():
    class Own(data.Dataset):
        def __len__(self):
            return len(X)

        def __getitem__(self, index):
            return X[index], 3 * X[index, 0]

    assert sprat.search(Own(), **QUICK | {"trials": 1, "epochs": 30}).evaluation.r2 > 0.95


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ((np.where(np.arange(400)[:, None] == 5, np.nan, X), Y), "Sample 5 of the data has NaN"),
        ((X[:, 0], Y), "samples, features"),
        ((X[:0], Y[:0]), "needs samples"),
    ],
)
def test_refuses_bad_arrays(pair, message):
    with pytest.raises(ValueError, match=message):
        sprat.search(pair, **QUICK)


def write_log(path, subjects):
    lines = [
        f"s{subject},{activity},{value:.3f},{-value:.3f}"
        for subject in range(subjects)
        for k, activity in enumerate(["rest", "walk"])
        for value in RANDOM.normal(3 * k, 1, 400)
    ]
    path.write_text("\n".join(["who,activity,a,b", *lines]))
    return path


@pytest.mark.parametrize(("subjects", "count"), [(8, 3), (3, 2)])
def test_no_group_is_on_both_sides_of_a_fold(tmp_path, subjects, count):
    options = DataOptions(label="activity", group="who", window=16)
    parts = read_and_split(write_log(tmp_path / "log.csv", subjects), options)
    folds, rule = make_folds(parts, 3, 0)
    assert rule == f"{count} folds by group (who)"
    assert sorted(np.concatenate([val.indices for _, val in folds])) == sorted(parts.train.indices)
    for train, val in folds:
        assert not set(train.groups) & set(val.groups) and not set(parts.test.groups) & set(train.groups)


def test_folds_of_one_recording_share_no_row(tmp_path):
    options = DataOptions(label="activity", window=16, columns=["a", "b"])
    folds, rule = make_folds(read_and_split(write_log(tmp_path / "log.csv", 1), options), 3, 0)
    assert rule.startswith("3 folds by time")
    for fold in folds:
        first, second = (part.storage().rows for part in fold)
        assert abs(first[:, None] - second).min() >= 16


def test_folds_of_arrays_keep_their_groups():
    groups = np.arange(len(X)) // 40
    result = sprat.search(data.TensorDataset(X, Y, groups=groups), **QUICK | {"trials": 1})
    for train, val in make_folds(result.parts, 3, 0)[0]:
        assert not set(groups[train.indices]) & set(groups[val.indices])


def test_copies_stay_on_one_side_of_a_fold():
    result = sprat.search((np.tile(X, (3, 1)), np.tile(Y, 3)), **QUICK | {"trials": 1})
    folds, rule = make_folds(result.parts, 3, 0)
    assert rule == "3 folds at random"
    for train, val in folds:
        assert len(val) > 250 and not set(train.indices % len(X)) & set(val.indices % len(X))


def test_the_command_saves_a_regression_that_reads_its_table(tmp_path):
    table, out = tmp_path / "table.csv", tmp_path / "best.safetensors"
    np.savetxt(table, np.c_[X, 100 + 9 * X[:, 0] + X[:, 1]], "%.4f", ",", header="a,b,c,d,e,f,y", comments="")
    command = f"search {table} --label y --trials 1 --folds 2 --jobs 1 --max-flash 4.5kB --out {out}".split()
    printed = CliRunner().invoke(app, [*command, "--json"], catch_exceptions=False).stdout
    facts = json.loads(re.search("^{.*", printed, re.M)[0])  # before Click 8.2, the runner mixes the streams
    assert facts["r2"] > 0.95 and facts["int8"] and facts["flash_bytes"] <= 4500 and facts["n_test"] == 80
    assert abs(sprat.predict(sprat.load(out), table).ravel() - 100 - 9 * X[:, 0]).mean() < 2
    assert f"R2 {facts['r2']:.3f}" in CliRunner().invoke(app, command).stdout
    assert (tmp_path / "best.search.jsonl").exists()

    need("cc")
    subprocess.run(["cc", "-shared", "-fPIC", facts["c"], "-o", tmp_path / "c.so", "-lm"], check=True)
    predict, arena = (
        ctypes.CDLL(str(tmp_path / "c.so")).model_predict,
        np.zeros(facts["arena_bytes"], np.uint8),
    )
    x, y = collate(list(read_and_split(table, DataOptions(label="y")).test))
    found = np.empty_like(y, np.float32).reshape(-1, 1)
    for sample, output in zip(x, found, strict=True):
        predict(sample.ctypes, output.ctypes, arena.ctypes)
    assert 1 - ((found.ravel() - y.ravel()) ** 2).mean() / y.var() == pytest.approx(facts["r2"], abs=1e-7)
