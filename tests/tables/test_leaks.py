"""Data that looks independent and is not."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from tables.helpers import inputs, names, table

from sprat import data
from sprat.data.tables import read_like


def shared(train, test):
    return {x.tobytes() for x in inputs(train)} & {x.tobytes() for x in inputs(test)}


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 3)).round(4)


@pytest.mark.parametrize("order", [np.tile(np.arange(100), 3), np.repeat(np.arange(100), 3)])
def test_copies_of_a_row_stay_on_one_side(write, order):
    x = noise(100)
    train, test = data.read_table(write(table("p,q,r,y", [[*x[k], "ab"[k % 2]] for k in order])), "y").split()
    assert not shared(train, test)
    assert sorted(names(test)) == ["a"] * 30 + ["b"] * 30
    assert "200 copies" in test.rule


def test_rows_that_repeat_by_chance_are_no_copies(write):
    rows = [[*row, "ab"[row[0] % 2]] for row in np.random.default_rng(0).integers(0, 4, (300, 3))]
    test = data.read_table(write(table("p,q,r,y", rows)), "y").split()[1]
    assert (len(test), test.rule) == (60, "at random by row, stratified by class")


@pytest.mark.parametrize("window", [None, 8])
def test_a_copied_file_stays_beside_its_original(write, tmp_path, window):
    for k in range(10):
        for name in f"{k}.csv", f"{k} - Copy.csv":
            write(table("p,q,r", noise(24, k)), f"{'ab'[k % 2]}/{name}")
    logs = data.read_recordings(tmp_path, window=window)
    for seed in range(3):
        train, test = logs.split(seed=seed)
        assert not shared(train, test)
        assert (set(names(test)), len(train) + len(test)) == ({"a", "b"}, len(logs))


def test_a_log_without_times_or_axes_is_not_split_at_random(write):
    x = np.repeat(noise(20), 20, 0) + noise(400, 1) / 10
    rows = [[*row, "ab"[k // 20 % 2]] for k, row in enumerate(x)]
    assert data.read_table(write(table("p,q,r,y", rows)), "y").split()[1].rule.startswith("by time")


@pytest.mark.parametrize("label", ["y", "r"])
def test_a_sorted_table_is_no_log(write, label):
    x = noise(400)[:, :1] + noise(400, 1) / 10
    rows = [[*row, "ab"[k % 2]] for k, row in enumerate(x[x[:, 2].argsort()])]
    assert data.read_table(write(table("p,q,r,y", rows)), label).split()[1].rule.startswith("at random")


def test_choosing_columns_keeps_the_label_column(write, tmp_path):
    for k in range(2):
        write(
            table("p,q,r,activity", [[*row, "ab"[n // 8]] for n, row in enumerate(noise(16, k))]), f"s{k}.csv"
        )
    assert data.read_recordings(tmp_path, window=4, columns=["q"]).classes == ["a", "b"]


def test_numbered_files_take_the_class_of_their_folder(write, tmp_path):
    for k in range(4):
        write(table("p,q,r", noise(8, k)), f"{k // 2}/{k % 2}.csv")
    schema = data.read_recordings(tmp_path).schema
    assert names(read_like(schema, tmp_path / "1", labels=True)) == ["1", "1"]
    assert names(read_like(schema, tmp_path / "1/0.csv", labels=True)) == ["1"]
    with pytest.raises(ValueError, match="The model needs that many"):
        read_like(schema, write(table("p,q,r", noise(4)), "short.csv"))


def write_layout(write, form, classes=("run", "walk"), takes=(1, 2, 3)):
    for seed, (name, take) in enumerate(itertools.product(classes, takes)):
        person = ("anna", "ben", "cleo")[takes.index(take)]
        write(table("p,q,r", noise(8, seed)), form.format(name=name, take=take, person=person))


@pytest.mark.parametrize(
    ("form", "is_grouped"),
    [
        ("{name}_{take}.csv", False),
        ("{name} ({take}).csv", False),
        ("{name}-2024-01-0{take}T10-00.csv", True),
        ("{name}.{take}.csv", False),
        ("{name}/{take}.csv", False),
        ("{name}/{person}.csv", True),
        ("s{take}/{name}.csv", True),
        ("{person}/{name}.csv", True),
        ("{person}/{name}_{take}.csv", True),
        ("Subject {take}/{name}/1.csv", True),
    ],
)
def test_classes_are_found_in_the_names(write, tmp_path, form, is_grouped):
    write_layout(write, "old/" + form)
    logs = data.read_recordings(tmp_path / "old")
    assert logs.classes == ["run", "walk"]
    assert all(
        name in Path(o.file).relative_to(tmp_path).as_posix()
        for name, o in zip(names(logs), logs.origins(), strict=True)
    )
    sides = [
        {re.sub("run|walk", "", Path(o.file).relative_to(tmp_path).as_posix()) for o in part.origins()}
        for part in logs.split()
    ]
    assert is_grouped == ("the path" in logs.split()[1].rule)
    assert not (is_grouped and sides[0] & sides[1])
    write_layout(write, "new/" + form, ["walk"], [7])
    assert names(read_like(logs.schema, tmp_path / "new", labels=True)) == ["walk"]


@pytest.mark.parametrize(
    ("form", "takes", "count", "note"),
    [
        ("{name}_{take}.csv", ("007", "014", "021"), 6, "pattern='{label}_{take}.csv'"),
        ("{name}/{person}.csv", (1, 2, 3), 2, "pattern='{name}/{label}.csv'"),
        ("{name}{take}.{person}.csv", (1, 2, 3), 6, "{label}{take}."),
    ],
)
def test_numbers_that_measure_are_classes(write, tmp_path, form, takes, count, note):
    write_layout(write, form, ("ball", "race"), takes)
    logs = data.read_recordings(tmp_path)
    assert len(logs.classes) == count
    assert note in logs.notes[1]


def test_a_model_of_numbered_classes_keeps_them(write, tmp_path):
    for name in "run_1", "run_2", "walk_1", "walk_2":
        for path in f"old/{name}/a.csv", f"new/{name}.csv":
            write(table("p,q,r", noise(8)), path)
    old = data.read_recordings(tmp_path / "old", pattern="{label}/{name}.csv")
    assert (
        names(read_like(old.schema, tmp_path / "new"))
        == old.classes
        == ["run_1", "run_2", "walk_1", "walk_2"]
    )


def test_a_channel_that_numbers_the_recordings_is_their_group(write):
    path = write(table("p,q,r,part", [[*row, k // 20] for k, row in enumerate(noise(100))]))
    logs = data.read_recordings(path, window=4)
    assert (logs.columns, logs.split()[1].group) == (["p", "q", "r"], "part")
