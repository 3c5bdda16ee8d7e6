"""Tables and logs with a few bytes changed keep their other rows, or are refused by name."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from robustness.fuzzing import mutated_bytes, mutated_json, rounds, works_or_explains

import sprat

ROWS = np.random.default_rng(0).integers(-999, 999, (200, 2)) / 8
FORMS = {
    "a.csv": ("a,b,note\n", '{a},{b},"x, y"\n'),
    "a.txt": ("a b\n", " {a}   {b}\n"),
    "a.log": ("", "10:15:{s:06.3f} -> a={a} b={b}\n"),
    "a.jsonl": ("", '{{"a": {a}, "b": {b}}}\n'),
    "a.arff": ("@relation r\n@attribute a real\n@attribute b real\n@data\n", "{a},{b}\n"),
}


def read(path):
    log = sprat.data.read_recordings(path, window=1, columns=["a", "b"])
    return [tuple(x[0].tolist()) for x, _ in log]


@pytest.mark.parametrize("name", FORMS)
def test_text(tmp_path, name):
    (header, form), path = FORMS[name], tmp_path / name
    lines = [form.format(a=a, b=b, s=k / 50).encode() for k, (a, b) in enumerate(ROWS)]
    for rng in rounds(40):
        at = rng.choice([1, 100, 199])
        path.write_bytes(
            b"".join([header.encode(), *lines[:at], mutated_bytes(rng, lines[at]), *lines[at + 1 :]])
        )
        with works_or_explains(path) as right:
            found = read(path)  # the next line is lost too if the line end is
            right(found[:at] == list(map(tuple, ROWS[:at])) and set(map(tuple, ROWS[at + 2 :])) <= set(found))


def test_edge_impulse(tmp_path):
    path = tmp_path / "walk.1.json"
    payload = {"interval_ms": 10, "sensors": [{"name": "a"}, {"name": "b"}], "values": ROWS[:4].tolist()}
    for rng in rounds(60):
        path.write_text(json.dumps(mutated_json(rng, {"payload": payload})))
        with works_or_explains() as right:
            right(len(set(read(path)) - set(map(tuple, ROWS))) <= 1)


def test_parquet(tmp_path):
    path, buffer = tmp_path / "a.parquet", io.BytesIO()
    pq.write_table(
        pa.table({"a": ROWS[:9, 0], "b": ROWS[:9, 1].astype(str)}), buffer, write_page_checksum=True
    )
    for rng in rounds(100):
        path.write_bytes(mutated_bytes(rng, buffer.getvalue()))
        with works_or_explains(path) as right:
            right(set(read(path)) <= set(map(tuple, ROWS)))


@pytest.mark.parametrize(
    "block", [lambda right: None, lambda right: right(False), lambda right: np.ones(1)[[2]]]
)
def test_the_check_itself_refuses_unchecked_results_and_passing_errors(block):
    with pytest.raises(AssertionError), works_or_explains() as right:
        block(right)
