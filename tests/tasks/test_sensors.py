import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tasks.made_up import AXES, shaking, write_csv, write_log

import sprat
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.parts import read_and_split

QUICK = "--epochs", 80, "--out", "m.safetensors", "--json"


def test_the_bundled_sample_trains(cli):
    facts = cli("train", "--epochs", 40, "--json").json
    assert facts["accuracy"] > 0.9
    assert (facts["n_train"], facts["n_test"], facts["split"]) == (40, 40, "by folder: test/ is held out")
    assert sprat.load("model.safetensors").classes == ["badminton", "running", "standing", "walking"]


def test_a_log_is_split_by_subject_and_read_again_by_name(cli):
    log = write_log("log.csv", range(5))
    facts = cli("train", log, "--label", "activity", "--window", 16, "--report", "r.html", *QUICK).json
    assert facts["accuracy"] > 0.95
    assert facts["split"] == "by group (subject): 1 of 5 are held out"
    assert (facts["columns"], list(facts["left_out"])) == (AXES, ["time (s)", "subject"])
    assert "Confusion matrix" in Path("r.html").read_text()

    frame = pd.read_csv(write_log("new.csv", [9], seed=1))
    frame[["acc_z", "acc_y", "acc_x"]].rename(columns=str.upper).to_csv("zyx.csv", index=False)
    predicted = [row["prediction"] for row in cli("predict", "m.safetensors", "zyx.csv").rows]
    assert predicted[:19] + predicted[20:] == ["slow"] * 19 + ["fast"] * 19
    model = sprat.load("m.safetensors")
    assert model.classes[model.predict(frame[AXES].to_numpy()[None, :16])[0]] == "slow"

    faster = write_log("faster.csv", [9], seed=2, hertz=100)
    assert "--rate-tolerance" in cli("eval", "m.safetensors", faster, fails=True)
    assert cli("eval", "m.safetensors", faster, "--rate-tolerance", 2, "--json").json["n_test"] == 38


def test_no_row_is_on_both_sides_of_any_split(tmp_path):
    random = np.random.default_rng(0)
    for name in "slow", "fast":
        write_csv(tmp_path / f"{name}.csv", AXES, shaking(random, name == "fast", 800).tolist())
    parts = read_and_split(tmp_path, DataOptions(window=16, step=2))
    train, val, test = (
        {(file, line + k) for file, line in part.origins() for k in range(16)}
        for part in (*parts.for_choosing(0), parts.test)
    )
    assert parts.split.rule.startswith("by time")
    assert train and val and test
    assert not (train & val or train & test or val & test)


def test_subjects_on_both_sides_are_pointed_out(cli):
    words = (
        "--label",
        "activity",
        "--group",
        "subject",
        "--window",
        16,
        "--test",
        write_log("b.csv", [2, 3], 1),
    )
    assert "'2' are in both parts" in cli("inspect", write_log("a.csv", [1, 2]), *words).out


def test_labels_shuffled_by_recording_score_at_chance(cli):
    """Each recording has an offset of its own, which a leaking split would learn by heart."""
    random = np.random.default_rng(0)
    for k in range(150):
        rows = random.normal(0, 0.01, (48, 3)) + random.normal(0, 1, 3)
        write_csv(f"d/{'ab'[k % 2]}.{k}.csv", ["a", "b", "c"], rows.tolist())
    facts = cli("train", "d", "--window", 16, "--epochs", 60, "--out", "m.safetensors", "--json").json
    assert cli("eval", "m.safetensors", "d", "--all", "--json").json["accuracy"] > 0.75
    assert facts["accuracy"] < 0.7


def test_rotation_is_dropped_where_the_tilt_is_the_signal(cli):
    random = np.random.default_rng(0)
    for name, tilt in ("level", 0), ("askew", 0.05):
        write_csv(f"d/{name}.csv", AXES, random.normal([tilt, 0, 1], 0.03, (2000, 3)).tolist())
    facts = cli("train", "d", "--window", 16, "--epochs", 30, "--json").json
    assert facts["recipe"]["rotation"] == 0
    assert facts["accuracy"] > 0.95


def test_captures_with_a_label_column_are_one_sample_each(cli):
    random = np.random.default_rng(0)
    for k in range(8):
        write_csv(f"d/{k}.csv", [*AXES, "move"], [[*row, "ab"[k % 2]] for row in shaking(random, k % 2, 16)])
    facts = cli("inspect", "d", "--label", "move", "--json").json
    assert (facts["n_samples"], facts["sample_shape"]) == (8, [16, 3])


@pytest.mark.slow
def test_the_arduino_pair_trains(cli, real_data, tmp_path):
    with tarfile.open(real_data / "device-files.tar.xz") as files:
        files.extractall(tmp_path, filter="data")
    facts = cli("train", "device-files/arduino", "--window", 119, "--step", 119, "--json").json
    assert facts["n_train"] + facts["n_test"] == 35
    assert facts["accuracy"] == pytest.approx(1, abs=0.15)
