"""What only later rows or files show counts as it would at the start."""

import json

import numpy as np
import pytest
from tables.helpers import inputs, names, table

from sprat.data import read_recordings, read_table
from sprat.data.tables import read_like, read_samples
from sprat.data.tables.reading.scan import Scanner
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.parts import read_and_split

pytestmark = pytest.mark.usefixtures("small_pieces")

COUNT, LATE = 300, 200
A, B = np.random.default_rng(0).normal(size=(2, COUNT)).round(3).tolist()
KINDS = np.random.default_rng(1).choice(["cat", "dog"], COUNT).tolist()


def records(early, late):
    return [
        {"a": a, "label": kind} | (early if k < LATE else late(b))
        for k, (a, b, kind) in enumerate(zip(A, B, KINDS, strict=True))
    ]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("early", "late", "name"),
    [
        ({}, lambda b: {"b": b}, "b"),
        ({}, lambda b: {"b": {"x": b}}, "b.x"),
        ({"b": None}, lambda b: {"b": {"x": b}}, "b.x"),
        ({"b": []}, lambda b: {"b": [b]}, "b.0"),
    ],
)
def test_a_late_key_is_a_column(write, early, late, name):
    path = write(lines(records(early, late)), "a.jsonl")
    expected = np.column_stack([A, [np.median(B[LATE:])] * LATE + B[LATE:]])
    for dataset in read_samples(path), read_table(path, "label", columns=["a", name]):
        assert dataset.schema["columns"] == ["a", name]
        np.testing.assert_allclose(inputs(dataset), expected, atol=1e-6)
    np.testing.assert_allclose(inputs(read_like(dataset.schema, path)), expected, atol=1e-6)


def test_a_late_key_may_be_the_label(write):
    rows = records({}, lambda _: {})
    path = write(lines([{"a": a} for a in A[:LATE]] + rows[LATE:]), "a.jsonl")
    dataset = read_samples(path)
    assert names(dataset) == names(read_like(dataset.schema, path)) == KINDS[LATE:]


@pytest.mark.parametrize("order", ["12", "21"])
def test_json_lines_have_the_keys_of_all_files(write, tmp_path, order):
    rows = records({}, lambda b: {"b": b})
    write(lines(rows[:LATE]), f"{order[0]}.jsonl"), write(lines(rows[LATE:]), f"{order[1]}.jsonl")
    dataset = read_table(tmp_path, "label")
    assert (dataset.schema["columns"], len(dataset)) == (["a", "b"], COUNT)
    assert set(np.float32(B[LATE:])) <= set(inputs(dataset)[:, 1])


@pytest.mark.parametrize("steps", [(1, -1), (-1, 1)])
def test_parts_may_show_a_key_at_either_end(write, tmp_path, steps):
    for part, step in zip(["train", "test"], steps, strict=True):
        write(lines(records({}, lambda b: {"b": b})[::step]), f"{part}.jsonl")
    parts = read_and_split(tmp_path, DataOptions())
    assert (parts.schema["columns"], parts.split.kind, len(parts.test)) == (["a", "b"], "given", COUNT)


@pytest.mark.parametrize("order", ["12", "21"])
def test_a_column_that_some_files_lack_is_refused_in_any_order(write, tmp_path, order):
    write(table("a,label", zip(A, KINDS, strict=True)), f"{order[0]}.csv")
    write(table("a,b,label", zip(B, A, KINDS, strict=True)), f"{order[1]}.csv")
    with pytest.raises(ValueError, match=rf"{order[0]}\.csv has no column 'b'.*columns="):
        read_table(tmp_path, "label")
    assert len(read_table(tmp_path, "label", columns=["a"])) == 2 * COUNT


def test_a_column_of_the_test_part_alone_is_no_input(write, tmp_path):
    write(table("a,label", zip(A, KINDS, strict=True)), "train/1.csv")
    write(table("a,b,label", zip(B, A, KINDS, strict=True)), "test/1.csv")
    assert read_table(tmp_path, "label").schema["columns"] == ["a"]


def test_numbers_that_start_with_a_word_are_no_text(write):
    path = write(table("a,b,label", zip(A, ["warming"] * LATE + B[LATE:], KINDS, strict=True)))
    with pytest.raises(ValueError, match=r"line 2: 'warming' in the column 'b' is not a number.*missing="):
        read_table(path, "label")
    np.testing.assert_allclose(inputs(read_table(path, "label", missing=["warming"]))[LATE:, 1], B[LATE:])


@pytest.mark.parametrize("second", ["b,a,c,d,e,f,label", "a,b,c,d,f,e,label"])
def test_a_later_header_in_another_order_is_refused(write, second):
    rows = [[*row, "walk"] for row in np.random.default_rng(0).normal(size=(COUNT, 6)).round(3)]
    path = write(table("a,b,c,d,e,f,label", rows) + table(second, rows))
    with pytest.raises(ValueError, match=f"line {COUNT + 2} is a header with the columns in another order"):
        read_recordings(path, window=8)


def test_late_records_without_shared_keys_are_refused(write):
    path = write(lines(records({}, lambda _: {}) + [{f"k{k}": [1]} for k in range(26_000)]), "a.jsonl")
    with pytest.raises(ValueError, match="columns, and the most is"):
        read_table(path, "label")


def test_an_ordinary_file_is_read_once(write, monkeypatch):
    passes, blocks = [], Scanner._blocks
    monkeypatch.setattr(Scanner, "_blocks", lambda self, plan: passes.append(plan) or blocks(self, plan))
    read_samples(write(lines(records({"b": 0.5}, lambda b: {"b": b})), "a.jsonl"))
    assert len(passes) == 1
