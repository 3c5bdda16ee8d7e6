"""Data that looks independent and is not."""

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


@pytest.mark.parametrize(
    ("form", "note"), [("{}_{}.csv", "folder run/"), ("s{1}/{0}.csv", "people"), ("{}/{}.csv", None)]
)
def test_doubtful_layouts_get_a_note(write, tmp_path, form, note):
    for name, k in ("run", 1), ("run", 2), ("run", 3), ("walk", 1), ("walk", 2), ("walk", 3):
        write(table("p,q,r", noise(8, k)), form.format(name, k))
    notes = data.read_recordings(tmp_path).notes
    assert note in notes[0] if note else not notes


def test_values_that_float32_would_flatten_are_reported(write):
    path = write(
        table("p,q,r,y", [[*row, "ab"[k % 2]] for k, row in enumerate(np.add(noise(50), [0, 8e5, 4e9]))])
    )
    assert [note[:10] for note in data.read_table(path, "y").notes] == ["'r' varies"]
    with pytest.raises(ValueError, match="Subtract that offset"):
        data.read_table(path, "r")


@pytest.mark.parametrize("form", ["{}/a/1.csv", "{}.csv"])
def test_a_stray_file_does_not_undo_the_users_split(write, tmp_path, form):
    for part in "train", "test", "extra":
        write(table("p,q,r", noise(8)), form.format(part))
    with pytest.raises(ValueError, match=r"extra.*lies beside the parts"):
        data.read_table(tmp_path, "r")


def test_a_class_may_start_with_two_underscores(write, tmp_path):
    for name in "__background__", "wave", "__MACOSX":
        write(table("p,q,r", noise(8)), f"{name}/1.csv")
    assert data.read_recordings(tmp_path).classes == ["__background__", "wave"]


@pytest.mark.parametrize(("top", "options"), [(None, {"header": list("pqr")}), ("t\nt\np,q,r", {"skip": 2})])
def test_a_files_own_header_counts_before_stored_options(write, top, options):
    x = noise(30)
    path = write(table(top, x))
    schema = data.read_table(path, "r", **options).schema
    for again in path, write(table("R,Q,P", x[:, ::-1]), "new.csv"):
        np.testing.assert_allclose(inputs(read_like(schema, again)), x[:, :2], 1e-6)


def test_a_channel_that_numbers_the_recordings_gets_a_note(write):
    path = write(table("p,q,r,part", [[*row, k // 20] for k, row in enumerate(noise(100))]))
    assert "'part' is an input" in data.read_recordings(path, window=4).notes[0]
    assert not data.read_recordings(path, window=4, group="part").notes
