import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tasks.made_up import table_rows, write_csv

import sprat
from sprat import data, nn
from sprat.data.tables.reading import spool
from sprat.tasks.sources import portions

HEADER = ["size", "colour", "kind"]
QUICK = "--epochs", 12, "--out", "m.safetensors", "--json"


def test_a_model_needs_nothing_but_its_file(cli):
    facts = cli("train", write_csv("t.csv", HEADER, table_rows()), "--label", "kind", *QUICK).json
    assert (facts["accuracy"], facts["n_train"], facts["n_test"]) == (1, 160, 40)
    assert facts["classes"] == ["high", "low"]

    new = write_csv("new.csv", ["COLOUR", "Size"], [["green", "5400,5"], ["red", "4990,5"]], delimiter=";")
    run = cli("predict", "m.safetensors", new)
    assert [(row["prediction"], row["line"]) for row in run.rows] == [("high", "2"), ("low", "3")]
    assert "'green'" in run.err
    model = sprat.load("m.safetensors")
    frame = pd.DataFrame({"size": [5000, 5400], "colour": ["red", None]})
    assert sprat.predict(model, frame).tolist() == ["low", "high"]
    assert model.predict([[5000, 0, 1], [5400, 1, 0]]).tolist() == [1, 0]

    swapped = write_csv("swapped.csv", HEADER, table_rows(10, 1, ("high", "low")))
    assert cli("eval", "m.safetensors", swapped, "--json").json["accuracy"] == 0
    assert "lacks the columns 'kind'" in cli("eval", "m.safetensors", new, fails=True)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_regression_answers_in_the_unit_of_the_target(cli, unit):
    rows = [[size, colour, size * unit] for size, colour, _ in table_rows()]
    facts = cli("train", write_csv("t.csv", None, rows), "--label", -1, "--task", "values", *QUICK).json
    assert facts["r2"] > 0.95
    predicted = [float(row["prediction"]) for row in cli("predict", "m.safetensors", "t.csv").rows]
    assert predicted == pytest.approx([row[2] for row in rows], rel=0.03)


def test_the_test_part_influences_nothing(cli):
    write_csv("t.csv", HEADER, table_rows())
    write_csv("a.csv", HEADER, table_rows(40, 1))
    write_csv("b.csv", HEADER, [[1e6 + k, "green", "low"] for k in range(7)])
    for name in "ab":
        run = cli("train", "t.csv", "--label", "kind", "--test", f"{name}.csv", "--out", name)
        assert "Comparing recipes" in run.err
    first, second = map(sprat.load, "ab")
    assert first.metadata == second.metadata
    assert first[0].settings() == second[0].settings()
    for (one, _), (other, _) in zip(first.collect_params(), second.collect_params(), strict=True):
        np.testing.assert_array_equal(one, other)


def test_scaling_is_not_fitted_on_held_out_rows(cli):
    rows = table_rows()
    held = data.read_table(write_csv("t.csv", HEADER, rows), "kind").split()[1].indices
    for index in held:
        rows[index][0] = 1e6
    cli("train", write_csv("t.csv", HEADER, rows), "--label", "kind", *QUICK)
    assert sprat.load("m.safetensors")[0].mean[0] == pytest.approx(5200, abs=10)


def test_sorted_rows_are_stratified_and_their_serial_numbers_left_out(cli):
    rows = [[*row, 70_000 + 3 * k] for k, row in enumerate(sorted(table_rows(), key=lambda row: row[2]))]
    run = cli("inspect", write_csv("t.csv", [*HEADER, "ticket"], rows), "--label", "kind", "--json")
    assert run.json["class_counts"] == {"train": [80, 80], "test": [20, 20]}
    assert (run.json["columns"], list(run.json["left_out"])) == (["size", "colour"], ["ticket"])
    assert (run.json["n_samples"], run.json["sample_shape"]) == (200, [3])
    printed = cli("train", "t.csv", "--label", "kind", *QUICK).err
    assert "ticket (a row number)" in printed
    assert "stratified by class (160 train, 40 test)" in printed


@pytest.mark.parametrize("pattern", ["d/{}/rows.csv", "d/{}.csv"])
def test_the_users_own_parts_are_honoured(cli, pattern):
    for seed, (part, count) in enumerate({"train": 160, "val": 30, "test": 40}.items()):
        write_csv(pattern.format(part), HEADER, table_rows(count, seed))
    assert cli("inspect", "d", "--label", "kind", "--json").json["parts"] == {
        "train": 160,
        "val": 30,
        "test": 40,
    }
    assert cli("train", "d", "--label", "kind", *QUICK).json["n_test"] == 40
    assert cli("eval", "m.safetensors", "d", "--json").json["n_test"] == 40


def test_a_sorted_table_with_a_label_by_name_is_no_recording(cli):
    rows = sorted(table_rows(), key=lambda row: row[2])
    facts = cli("inspect", write_csv("t.csv", ["size", "colour", "class"], rows), "--json").json
    assert (facts["kind"], facts["n_samples"], facts["label"]) == ("table", 200, "class")


def test_a_model_from_the_trainer_reads_files_too(tmp_path):
    train, _ = data.read_table(write_csv(tmp_path / "t.csv", HEADER, table_rows()), "kind").split()
    model = nn.Sequential(nn.Standardize([5200, 0, 0], [200, 1, 1]), nn.Dense(3, 2))
    sprat.Trainer(model, sprat.Adam(0.1)).fit(train, 5, progress=False)
    assert sprat.predict(model, tmp_path / "t.csv").tolist() == ["low", "high"] * 100


def test_a_file_past_memory_is_trained_in_portions(cli, monkeypatch):
    monkeypatch.setattr(spool, "MOST_IN_MEMORY", 256)
    monkeypatch.setattr(portions, "MOST_WHOLE_BYTES", 1000)
    monkeypatch.setattr(portions, "PORTION_BYTES", 2500)
    rows = sorted(table_rows(), key=lambda row: row[2])
    table = data.read_table(write_csv("t.csv", HEADER, rows), "kind")
    count = portions.portion_count(table)
    seen = np.concatenate(
        [portions.portion(table, k, count).storage().fields[0].array[:, 0] for k in range(count)]
    )
    assert count > 2
    assert sorted(seen) == pytest.approx(sorted(row[0] for row in rows))
    facts = cli("train", "t.csv", "--label", "kind", *QUICK).json
    assert (facts["accuracy"], facts["n_test"]) == (1, 40)
    predicted = cli("predict", "m.safetensors", "t.csv").rows
    assert [(row["prediction"], int(row["line"])) for row in predicted] == [
        (r[2], k) for k, r in enumerate(rows, 2)
    ]


def test_names_stay_text(cli):
    classes = ["=cmd|' /C calc'!A0", '<script>alert("x")</script>']
    header = ["<img src=x onerror=1>", "a\"; DROP TABLE t; --'", "=kind"]
    rows = table_rows(names=classes)
    for row in rows[::3]:  # mistakes, so that the report draws some
        row[2] = classes[0]
    path = write_csv("b.csv" if sys.platform == "win32" else "<b>.csv", header, rows)
    facts = cli("train", path, "--label", "=kind", "--report", "r.html", *QUICK).json
    assert (facts["columns"], facts["classes"]) == (header[:2], sorted(classes))
    page = Path("r.html").read_text()
    assert "taken for" in page
    assert "&lt;script&gt;alert(&quot;x&quot;)" in page
    assert not [tag for tag in ("<script", "<img src=x", "<b>.csv", "://") if tag in page]
    predicted = {row["prediction"] for row in cli("predict", "m.safetensors", path).rows}
    assert predicted == {"'" + classes[0], classes[1]}


def test_control_characters_do_not_reach_the_terminal(cli):
    path = write_csv("t.csv", HEADER, table_rows(names=("low", "\x1b[2Jhigh")))
    assert "\\x1b[2Jhigh" in cli("inspect", path, "--label", "kind").out


def test_no_run_damages_an_existing_model(cli, monkeypatch):
    good = write_csv("t.csv", HEADER, table_rows())
    old = Path("m.safetensors")
    old.write_bytes(b"precious")
    other = write_csv("other.csv", HEADER, table_rows(9, names=("less", "more")))
    assert "Unknown classes" in cli("train", good, "--label", "kind", "--test", other, *QUICK, fails=True)
    assert "does not exist" in cli(
        "train", good, "--label", "kind", "--report", "no/r.html", *QUICK, fails=True
    )
    assert "overwrite" in cli("train", good, "--label", "kind", "--report", old, *QUICK, fails=True)
    assert "overwrite" in cli("train", good, "--label", "kind", "--out", good, fails=True)

    old = old.rename("model.safetensors")
    assert (
        cli("train", good, "--label", "kind", "--epochs", 1, "--json").json["model"] == "model-2.safetensors"
    )

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    assert "No space" in cli("train", good, "--label", "kind", "--epochs", 1, "--out", old, fails=True)
    assert old.read_bytes() == b"precious"
    assert not list(Path().glob(".*partial"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("t.csv", "--label: one of 'size', 'colour', 'kind'"),
        ("nowhere.csv", "does not exist"),
        ("t.csv --label weight", "no column 'weight'"),
        ("t.csv --label kind --step 3", "--step needs --window"),
        ("t.csv --label kind --size 8", "--size does not apply"),
        ("t.csv --label kind --model cnn", "--model is one of mlp, linear"),
        ("t.csv --label kind --test t.csv", "also the training data"),
        ("short.csv --label kind", "line 4"),
    ],
)
def test_mistakes_get_a_message_with_flags(cli, words, message):
    rows = table_rows()
    write_csv("t.csv", HEADER, rows)
    write_csv("short.csv", HEADER, [*rows[:2], rows[2][1:], *rows[3:]])
    assert message in cli("train", *words.split(), fails=True)


def test_a_stored_model_still_reads_its_data():
    fixtures = Path(__file__).parent.parent / "fixtures"
    model = sprat.load(fixtures / "trained-table-1.safetensors")
    frame = pd.DataFrame({"colour": ["red", "blue"], "size": [5000, 5400]})
    assert sprat.predict(model, frame).tolist() == ["low", "high"]
    assert json.loads(json.dumps(model.metadata))["data"]["version"] == 1
