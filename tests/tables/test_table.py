import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from tables.helpers import inputs, names, table

from sprat.data import DataLoader, read_table
from sprat.data.tables import read_like

FIXTURES = Path(__file__).parents[1] / "fixtures"
PETS = "mass,coat,age,kind\n4,short,1,cat\nNA,long,2,dog\n30,?,3.5,dog\n5,short,,cat\n"


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count).round(3).tolist()


def test_numbers_categories_and_missing_values(write):
    dataset = read_table(write(PETS), "kind")
    assert dataset.schema["features"] == ["mass", "coat=(missing)", "coat=long", "coat=short", "age"]
    assert inputs(dataset).tolist() == [[4, 0, 0, 1, 1], [5, 0, 1, 0, 2], [30, 1, 0, 0, 3.5], [5, 0, 0, 1, 2]]
    assert dataset.classes == ["cat", "dog"]
    x, y = next(iter(DataLoader(dataset, 4)))
    assert (x.dtype, y.dtype, y.tolist()) == (np.float32, np.int64, [0, 1, 1, 0])
    assert json.loads(json.dumps(dataset.schema, allow_nan=False)) == dataset.schema
    assert inputs(pickle.loads(pickle.dumps(dataset))).tolist() == x.tolist()


def test_columns_categories_and_missing_options(write):
    path = write("a,zip,b,y\n1,10,-200,p\n2,20,4,q\nbad,10,6,p\n")
    dataset = read_table(path, "y", columns=["B", 1, "a"], categories=["zip"], missing=[-200, "bad"])
    assert inputs(dataset).tolist() == [[5, 1, 0, 1], [4, 0, 1, 2], [6, 1, 0, 1.5]]
    with pytest.raises(ValueError, match="also the label"):
        read_table(path, "y", columns=["a", "y"])
    with pytest.raises(ValueError, match=r"no column 'z' for the label. Its columns are 'a', 'zip'"):
        read_table(path, "z")


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        (["10", "2", "2.0", "10"], None, [2, 10]),
        (["a", "A", "none", "None", "none"], None, ["A", "a", "none"]),
        ([0.5, 1.5, 2, 0.5], None, None),
        (list(range(100, 400, 7)), None, None),
        (list(range(26)) * 6, None, list(range(26))),
        ([3, 4, 3, 4], "values", None),
        ([0.5, 1.5, 0.5], "classes", ["0.5", "1.5"]),
    ],
)
def test_classes_or_values(write, labels, task, classes):
    dataset = read_table(write(table("x,y", zip(noise(len(labels)), labels, strict=True))), "y", task=task)
    assert dataset.classes == classes
    if classes is None:
        y = dataset.storage().fields[1].array
        assert (y.dtype, y.tolist(), dataset.schema["task"]) == (np.float32, labels, "values")


def test_rows_without_a_label_are_left_out_and_said(write):
    dataset = read_table(write("x,y\n1.5,a\n2,\n3,b\n"), "y")
    assert inputs(dataset).tolist() == [[1.5], [3]]
    assert "1 rows without a label" in dataset.notes[0] and "line 3" in dataset.notes[0]


def test_times_and_ids_are_left_out_and_said(write):
    header = "n,Timestamp,seen,subject,CustomerID,name,T,reaction time,humid,y"
    rows = [
        (k, 1e3 + k, f"2024-01-{k % 28 + 1:02}", k // 4, k * 37 % 101, f"w{k}", 20 + k / 9, v, k % 3, k % 2)
        for k, v in enumerate(noise(60))
    ]
    dataset = read_table(write(table(header, rows)), "y")
    assert dataset.schema["columns"] == ["T", "reaction time", "humid"]
    assert list(dataset.schema["left_out"]) == header.split(",")[:6]
    assert "n (a row number), Timestamp (a time), seen (a time), subject (a subject)" in repr(dataset)


def test_a_file_sorted_by_class_is_stratified(write):
    rows = [(v, "abc"[k // 50]) for k, v in enumerate(noise(150))]
    train, test = read_table(write(table("x,y", rows)), "y").split()
    assert np.bincount(test.class_labels()).tolist() == [10, 10, 10]
    assert sorted([*train.indices, *test.indices]) == list(range(150))
    assert test.rule == "at random by row, stratified by class"


@pytest.mark.parametrize(("name", "group"), [("farm", "farm"), ("patient_id", None), ("session", None)])
def test_groups_stay_on_one_side(write, name, group):
    rows = [(v, k % 10, "ab"[k // 10 % 2]) for k, v in enumerate(noise(100))]
    train, test = read_table(write(table(f"x,{name},y", rows)), "y", group=group).split()
    sides = [set(part.indices % 10) for part in (*train.split(), test)]
    assert sum(map(len, sides)) == 10
    assert f"({name}): 2 of 10" in test.rule


@pytest.mark.parametrize("group", [None, "farm"])
def test_huge_tables_split_alike(write, monkeypatch, group):
    monkeypatch.setattr("sprat.data.tables.samples.splits.SAMPLES_AT_ONCE", 101)
    rows = [(v, k % 100 // 10, "ab"[k // 200]) for k, v in enumerate(noise(400))]
    train, test = read_table(write(table("x,farm,y", rows)), "y", group=group).split()
    assert np.bincount(test.class_labels()).tolist() == [40, 40]
    assert sorted([*train.indices, *test.indices]) == list(range(400))
    assert len(set(test.indices % 100 // 10)) == (2 if group else 10)


def test_a_series_is_split_by_time(write):
    rows = [(k * 60, np.sin(k / 40), k / 7) for k in range(400)]
    train, test = read_table(write(table("time,x,y", rows)), "y").split()
    assert train.indices.max() + 1 < test.indices.min()
    assert test.rule.startswith("by time")


def test_test_rows_influence_nothing(write):
    rows = [["" if k % 7 == 0 else v, "uv"[k % 3 == 0], "ab"[k % 2]] for k, v in enumerate(noise(40))]
    train, test = read_table(write(table("x,c,y", rows)), "y").split(keep_shape=False)
    assert train.schema["fill"]["x"] == pytest.approx(np.median([rows[k][0] for k in train.indices if k % 7]))
    for k in test.indices:
        rows[k][:2] = 1000, "only here"
    changed = read_table(write(table("x,c,y", rows)), "y")
    again, held = changed.split(keep_shape=False)
    assert again.schema == train.schema
    assert inputs(again).tolist() == inputs(train).tolist()
    assert inputs(held).tolist() == [[1000, 0, 0]] * 8
    assert inputs(changed.split()[1]).tolist() == [[1000, 0, 0, 0]] * 8
    assert changed[0][0].shape == (4,)


def test_reading_again_matches_columns_and_classes_by_name(write):
    schema = read_table(write(PETS), "kind").schema
    other = read_like(
        schema, write("AGE;Kind;extra;Coat;mass\n0,5;Dog;x;curly;\n9;dog;y;LONG;7\n", "new.csv")
    )
    assert inputs(other).tolist() == [[5, 0, 0, 0, 0.5], [7, 0, 1, 0, 9]]
    assert other.class_labels().tolist() == [1, 1]
    assert other.notes[0] == "Missing numbers take the training median: 1 in 'mass'."
    assert "'curly'" in other.notes[1]
    assert other.schema == schema
    unknown = write(PETS.replace("dog", "fox"))
    with pytest.raises(ValueError, match=r"Unknown classes 'fox', first in .*line 3.*'cat', 'dog'"):
        read_like(schema, unknown)
    assert len(read_like(schema, unknown, labels=False)) == 4
    with pytest.raises(ValueError, match="lacks the columns 'age'"):
        read_like(schema, write("mass,coat\n1,long\n"))
    with pytest.raises(ValueError, match="newer Sprat"):
        read_like(schema | {"version": 99}, unknown)


@pytest.mark.parametrize("text", ["coat,age,mass\nlong,2,3", "mass,coat,age,kind\n3,long,2,\n"])
def test_the_label_is_optional(write, text):
    schema = read_table(write(PETS), "kind").schema
    dataset = read_like(schema, write(text))
    assert not dataset.has_labels
    assert [field.tolist() for field in dataset[0]] == [[3, 0, 1, 0, 2]]
    with pytest.raises(ValueError, match="'kind'"):
        read_like(schema, write(text), labels=True)


def test_a_frame_keeps_its_empty_rows_since_only_position_matches_them(write):
    import pandas as pd

    schema, path = (
        read_table(write(PETS), "kind").schema,
        write("mass,coat,age\n1,long,2\n,,\n3,long,4\n", "new.csv"),
    )
    assert [origin.line for origin in read_like(schema, path).origins()] == [2, 4]
    assert inputs(read_like(schema, pd.read_csv(path)))[:, 0].tolist() == [1, schema["fill"]["mass"], 3]


def test_without_a_header_columns_go_by_position(write):
    import pandas as pd

    path = write("a,1.5,2\nb,3,4.5\na,5,6\n")
    schema = read_table(path, 0).schema
    for source in write("7,8", "x.csv"), write("p,q\n7,8", "named.csv"), pd.DataFrame([[7, 8]]):
        assert inputs(read_like(schema, source)).tolist() == [[7, 8]]
    assert inputs(read_like(schema, write("b,7,\n", "gap.csv"))).tolist() == [[7, 4.5]]
    with pytest.raises(ValueError, match="4 columns"):
        read_like(schema, write("b,7,8,9\n", "wide.csv"))
    with pytest.raises(ValueError, match="number from 0 to 2"):
        read_table(path, 3)


@pytest.mark.parametrize(("header", "label"), [("size,colour,kind", "kind"), (None, 2)])
def test_words_alone(write, header, label):
    rows = [("big", "red", "a"), ("small", "red", "b"), ("big", "blue", "a")]
    dataset = read_table(write(table(header, rows)), label)
    assert names(dataset) == ["a", "b", "a"]
    assert inputs(read_like(dataset.schema, write(table(header, rows[:1])))).tolist() == [[1, 0, 0, 1]]


def test_train_and_test_folders_are_honoured(write, tmp_path):
    write(PETS, "train/a.csv")
    write("kind,age,coat,mass\ncat,1,short,99\n", "test/b.csv")
    train, test = read_table(tmp_path, "kind").split()
    assert (len(train), inputs(test)[:, 0].tolist(), test.rule) == (4, [99], "by folder: test/ is held out")


def test_a_stored_schema_still_reads(write):
    schemas = json.loads((FIXTURES / "schemas-1.json").read_text())
    assert inputs(read_like(schemas["table"], write(PETS)))[1].tolist() == [5, 0, 1, 0, 2]
    log = read_like(
        schemas["recordings"], write(table("time (ms),z,y,x", [(k * 10, 3, 2, 1) for k in range(6)]))
    )
    assert inputs(log).tolist() == [[[1, 2, 3]] * 4] * 2


def test_stored_schemas_of_the_second_version_still_read(write):
    schemas = json.loads((FIXTURES / "schemas-2.json").read_text())
    rows = read_like(schemas["rows"], write("1,2,3,4,5,6\n", "sit.csv"))
    assert (inputs(rows).tolist(), names(rows)) == ([[[1, 2], [3, 4], [5, 6]]], ["sit"])
    turns = read_like(
        schemas["turns"], write("ms,tag,x\n0,wrist,1\n0,hip,2\n20,wrist,3\n20,hip,4\n", "S9_run.csv")
    )
    assert (inputs(turns).tolist(), names(turns)) == ([[[1, 2], [3, 4], [3, 4], [3, 4]]], ["run"])


def test_full_stops_failed_formulas_and_spare_separators(write):
    dataset = read_table(write("x,town,y\n1,Bern,a,,\n#DIV/0!,Bern.,b.\n3,Bern,b,\n5,,b,,,\n"), "y")
    assert dataset.schema["features"] == ["x", "town=(missing)", "town=Bern"]
    assert inputs(dataset).tolist() == [[1, 0, 1], [3, 0, 1], [3, 0, 1], [5, 1, 0]]
    assert names(dataset) == ["a", "b", "b", "b"]


def test_a_stored_encoding_does_not_garble_the_categories_of_a_later_file(tmp_path):
    text = PETS.replace("short", "dünn")
    (old := tmp_path / "old.csv").write_text(text, "cp1252")
    (new := tmp_path / "new.csv").write_text(text, "utf-8")
    trained = read_table(old, "kind", encoding="cp1252")
    with pytest.raises(ValueError, match="cp1252 text and this is not"):
        read_like(trained.schema, new)
    np.testing.assert_array_equal(inputs(read_like(trained.schema, new, encoding="utf-8")), inputs(trained))
