"""Cross-validation, ensembles and balanced classes in `sprat train`."""

import gc
import weakref

import numpy as np
import pytest

import sprat
from sprat import data, nn
from sprat.tasks.sources.folds import encoded_anew, in_folds
from sprat.tasks.sources.given import parts_of
from sprat.tasks.sources.options import DataOptions

RNG = np.random.default_rng(0)
X = RNG.normal(size=(240, 3)).round(3)
Y = (X[:, 0] > 0).astype(int)
WHO = RNG.permutation(240) % 6


@pytest.fixture
def table(tmp_path):
    towns = np.where(np.arange(240) < 3, "rare", RNG.choice(["x", "y"], 240))
    rows = zip(*X.T, towns, np.char.add("s", WHO.astype(str)), np.array(["no", "yes"])[Y], strict=True)
    (tmp_path / "t.csv").write_text("a,b,c,town,who,y\n" + "\n".join(",".join(map(str, r)) for r in rows))
    return tmp_path / "t.csv"


def folds(given, count=4, **options):
    return list(map(encoded_anew, in_folds(parts_of(given, None, DataOptions(**options), 0), count, 0).folds))


def test_the_command_scores_every_sample_once_and_trains_on_all(cli, table):
    words = (
        "train",
        table,
        "--label",
        "y",
        "--group",
        "who",
        "--epochs",
        8,
        "--folds",
        6,
        "--report",
        "r.html",
    )
    facts = cli(*words, "--json").json
    assert (facts["n_test"], facts["n_train"], facts["split"]) == (240, 240, "6 folds by group (who)")
    assert 0.85 < facts["accuracy"] == facts["cv_score"] == pytest.approx(np.mean(facts["fold_scores"]))
    assert facts["auc"] > 0.9 and sorted(facts["per_group"]) == [f"s{k}" for k in range(6)]
    assert "trained on about 100%" in cli("eval", facts["model"], table, fails=True)


def test_a_fold_learns_its_encoding_from_its_own_training_part(table):
    found = folds(table, 9, label="y", group="who")
    assert len(found) == 6 and all(not set(fold.train.groups) & set(fold.test.groups) for fold in found)
    assert len({str(fold.schema) for fold in found}) > 1
    assert all(fold.schema == fold.test.schema for fold in found)


@pytest.mark.slow
def test_labels_that_only_a_group_tells_score_no_better_than_chance():
    groups = np.arange(240) // 6
    x, y = RNG.normal(size=(40, 12))[groups] + RNG.normal(0, 0.1, (240, 12)), RNG.permutation(40)[groups] % 2
    dataset = data.TensorDataset(x, y, groups=groups)
    apart, mixed = (sprat.fit(dataset, folds=4, epochs=15, split=way).evaluation for way in (None, "random"))
    assert apart.accuracy < 0.75 and mixed.accuracy > 0.9


def test_overlapping_windows_and_copies_stay_on_one_side():
    windows = np.lib.stride_tricks.sliding_window_view(RNG.normal(size=(1000, 2)), 16, 0)[::4].swapaxes(1, 2)
    for fold in folds((windows, np.arange(len(windows)) // 125)):
        assert fold.split.kind == "time" and abs(fold.train.indices[:, None] - fold.test.indices).min() >= 4
    for fold in folds((np.tile(X, (2, 1)), np.tile(Y, 2))):
        assert len(fold.test) == 120 and not set(fold.train.indices % 240) & set(fold.test.indices % 240)


@pytest.mark.slow
def test_a_given_test_part_stays_out_of_the_folds():
    result = sprat.fit((X[:200], X[:200, 0]), test=(X[200:], -X[200:, 0]), folds=2, epochs=20)
    assert result.evaluation.r2 < 0 and result.facts()["cv_score"] > 0.9 and result.facts()["n_test"] == 40


@pytest.mark.slow
def test_an_ensemble_is_one_model_that_reads_its_table(cli, table):
    words = "train", table, "--label", "y", "--epochs", 5, "--ensemble", 3, "--report", "r.html", "--json"
    facts = cli(*words).json
    model = sprat.load(facts["model"])
    assert isinstance(model, nn.Ensemble) and facts["recipe"]["ensemble"] == 3
    assert len({net[1].weight.tobytes() for net in model}) == 3
    assert cli("eval", facts["model"], table, "--json").json["accuracy"] == facts["accuracy"]


@pytest.mark.slow
def test_balance_finds_a_rare_class():
    rng = np.random.default_rng(1)
    y = (rng.random(4000) < 0.04).astype(int)
    pair = rng.normal(size=(4000, 8, 1)) + 0.55 * y[:, None, None], y
    plain, balanced = (sprat.fit(pair, epochs=3, balance=on).evaluation.per_class for on in (False, True))
    assert plain[1]["recall"] < 0.3 and min(balanced[0]["recall"], balanced[1]["recall"]) > 0.6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "at least 2"),
        ({"ensemble": 33}, "at most 32"),
        ({"balance": True, "task": "values"}, "balance= does not apply"),
        ({"folds": 3, "task": "anomaly"}, "folds= does not apply"),
    ],
)
def test_refuses_what_does_not_apply(options, message):
    with pytest.raises(ValueError, match=message):
        sprat.fit((X, Y), **options)


def test_far_more_folds_than_groups_give_one_a_group(table):
    assert len(folds(table, 100, label="y", group="who")) == 6


def test_no_fold_keeps_its_copy_of_the_table(table, monkeypatch, tmp_path):
    tables = []

    def watched(fold):
        tables.append(weakref.ref((fold := encoded_anew(fold)).train.dataset))
        return fold

    monkeypatch.setattr("sprat.tasks.cross_validation.encoded_anew", watched)
    result = sprat.fit(table, label="y", folds=3, model="linear", epochs=1, report=tmp_path / "r.html")
    gc.collect()
    assert len(result.verdict.samples) == 240 and [own() for own in tables] == [None] * 3
    assert "%)<br>" not in (tmp_path / "r.html").read_text(encoding="utf-8")  # no fold's net is left to ask


def test_a_misspelt_keyword_is_named():
    with pytest.raises(TypeError, match="Did you mean folds="):
        sprat.fit((X, Y), fold=3)
