"""Scores say how sure they are, and leave out what the model was trained on."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from tasks.made_up import table_rows, write_csv, write_log

import sprat
from sprat import data
from sprat.tasks.report import intervals, scores
from sprat.tasks.sources.seen import unseen

HEADER = ["size", "colour", "class"]


@pytest.mark.parametrize("right", [0, 31, 50])
def test_independent_samples_get_wilsons_interval(right):
    wanted = stats.binomtest(right, 50).proportion_ci(method="wilson")
    assert intervals.of_accuracy(1.0 * (np.arange(50) < right), None) == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize("count", [2, 4, 30])
def test_intervals_cover_the_truth_where_groups_differ(count):
    random, blocks = np.random.default_rng(0), np.arange(count).repeat(40)
    accuracies, r2s = [], []
    for _ in range(200):
        right = random.random(len(blocks)) < random.beta(4, 1, count)[blocks]
        accuracies.append(intervals.of_accuracy(1.0 * right, blocks))
        true = random.normal(size=len(blocks))
        said = true + random.normal(0, 0.4, count)[blocks] + random.normal(0, 0.3, len(blocks))
        r2s.append(intervals.of_r2(metrics.r2_score(true, said), true, said, blocks))
    for found, truth in (accuracies, 0.8), (r2s, 0.75):
        low, high = np.transpose(found)
        assert ((low <= truth) & (truth <= high)).mean() > 0.85
        assert count < 30 or np.median(high - low) < 0.22


def test_no_mistake_in_three_groups_proves_little():
    assert intervals.of_accuracy(np.ones(3000), np.arange(3000) % 3) == pytest.approx([0.4385, 1], abs=1e-4)


def test_auc_with_ties():
    random = np.random.default_rng(0)
    second, truth = random.random(200).round(1), random.random(200) < 0.3
    found = scores.auc(truth, scores.log_odds(np.column_stack([1 - second, second])))
    assert found == pytest.approx(metrics.roc_auc_score(truth, second))


def test_eval_on_the_training_data_scores_what_was_held_out(cli):
    rows = table_rows()
    trained = cli(
        "train", write_csv("a.csv", HEADER, rows), "--epochs", 2, "--report", "r.html", "--json"
    ).json
    assert "95% interval" in Path("r.html").read_text()
    for source in (
        "a.csv",
        write_csv("copy.csv", HEADER[::-1], [row[::-1] for row in rows[::-1]], delimiter=";"),
    ):
        facts = cli("eval", "model.safetensors", source, "--json").json
        for name in "n_test", "accuracy", "interval", "auc", "log_loss":
            assert facts[name] == pytest.approx(trained[name], 1e-4)
    for some in rows + table_rows(600, seed=1), rows[:30]:
        assert "trained on about" in cli(
            "eval", "model.safetensors", write_csv("b.csv", HEADER, some), fails=True
        )
    facts = cli("eval", "model.safetensors", "a.csv", "--all", "--json").json
    frame = pd.read_csv("a.csv")
    chances = sprat.load("model.safetensors").predict_proba(frame)
    assert facts["log_loss"] == pytest.approx(metrics.log_loss(frame["class"], chances), 1e-4)
    assert "on 50 test" in cli("eval", "model.safetensors", write_csv("c.csv", HEADER, table_rows(50, 2))).out


def test_a_stored_record_still_knows_its_samples():
    record = json.loads((Path(__file__).parents[1] / "fixtures/seen-1.json").read_text("utf-8"))
    whole, schema = (
        data.TensorDataset(np.arange(20.0).reshape(10, 2) / 4, np.arange(10) % 2),
        {"kind": "vectors"},
    )
    assert unseen(record, whole, schema, "here").tolist() == [3, 8]
    with pytest.raises(ValueError, match="about 78%"):
        unseen(record, data.Subset(whole, range(9)), schema, "here")


def test_rows_that_recur_by_nature_are_new_data(cli):
    for name, seed in ("a.csv", 0), ("b.csv", 1):
        x = np.random.default_rng(seed).integers(0, 4, (200, 3))
        write_csv(name, [*"abc", "class"], np.column_stack([x, x.sum(1) > 4]).tolist())
    cli("train", "a.csv", "--epochs", 1)
    assert cli("eval", "model.safetensors", "b.csv", "--json").json["n_test"] == 200


def test_a_log_that_is_cut_at_other_rows_is_known(cli):
    cli("train", write_log("log.csv", range(5)), "--window", 16, "--epochs", 1)
    frame = pd.read_csv("log.csv")
    frame[frame.index % 160 > 2].to_csv("later.csv", index=False)
    assert "trained on about" in cli("eval", "model.safetensors", "later.csv", fails=True)


def test_an_error_code_among_test_targets_is_left_out(cli):
    x = np.random.default_rng(0).normal(size=(200, 2))
    np.savez("a.npz", x=x, y=np.where(np.arange(200) % 10, 3 * x[:, 0], -9999))
    facts = cli("train", "a.npz", "--json").json
    assert facts["interval"][0] < facts["r2"] < facts["interval"][1]
    assert facts["r2"] > 0.9
    assert f"Left out {40 - facts['n_test']} test samples" in facts["notes"][-1]


def test_no_output_takes_the_name_of_another_format(cli):
    sprat.nn.MLP([3, 2]).save("m.safetensors")
    for name in "model.tflite", "model.H5", "model.espdl":
        assert "writes no" in cli("export", "m.safetensors", "--out", name, fails=True)
    assert "writes no" in cli("train", "--out", "model.tflite", fails=True)
    assert [path.name for path in Path().iterdir()] == ["m.safetensors"]
