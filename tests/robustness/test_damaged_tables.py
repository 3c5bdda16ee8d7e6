"""Tables, logs and sounds with a few bytes changed keep their other rows, or are refused by name."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from robustness.fuzzing import mutated_bytes, mutated_json, rounds, works_or_explains
from sounds import tone, write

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


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_json_as_pandas_writes_it(tmp_path, orient):
    path, frame = tmp_path / "a.json", pd.DataFrame(ROWS[:6], columns=["a", "b"])
    frame.to_json(path, orient=orient)
    assert read(path) == list(map(tuple, ROWS[:6]))
    for rng in rounds(10):
        path.write_text(json.dumps(mutated_json(rng, json.loads(frame.to_json(orient=orient)))))
        with works_or_explains() as right:
            right(np.isfinite(read(path)).all())


def test_workbook(tmp_path):
    """Its checksums would notice a change to the archive, so the change is to a part within it."""
    path, buffer = tmp_path / "a.xlsx", io.BytesIO()
    pd.DataFrame(ROWS[:9], columns=["a", "b"]).to_excel(buffer, index=False)
    with zipfile.ZipFile(buffer) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for rng in rounds(30):
        chosen = rng.choice([*parts, *["xl/worksheets/sheet1.xml"] * 9])
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in parts.items():
                archive.writestr(name, mutated_bytes(rng, content) if name == chosen else content)
        with works_or_explains() as right:
            right(len(set(read(path)) - set(map(tuple, ROWS))) <= 2)


@pytest.mark.parametrize("ending", ["wav", "flac", "ogg", "aiff"])
def test_sound(tmp_path, ending):
    path = write(tmp_path / f"a.{ending}", tone(0.5, 8000))
    whole = path.read_bytes()
    for rng in rounds(20):
        path.write_bytes(mutated_bytes(rng, whole, 60))
        with works_or_explains(path) as right:
            right(np.abs(sprat.data.read_audio(path, seconds=0.25, rate=8000)[0][0]).max() <= 1)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", lambda: ("1," * 300_000 + "1\n") * 8, "300,001 columns"),
        ("a.csv", lambda: "a,b\n" + "1" * 100_000 + "x,1\n" + "2,0\n" * 30, "is not a number"),
        ("a.json", lambda: '[{"a": ' + "9" * 5000 + "}]", "thousands of digits"),
        ("a.json", lambda: json.dumps([{f"k{k}": 1} for k in range(2000)]), "hardly any keys"),
        ("a.jsonl", lambda: "".join(f'{{"k{k}": 1}}\n' for k in range(2000)), "hardly any keys"),
        (
            "a.arff",
            lambda: "@relation r\n" + "".join(f"@attribute a{k} real\n" for k in range(25_001)) + "@data\n",
            "25,001 columns",
        ),
    ],
)
def test_what_would_take_long_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text())
    with pytest.raises(ValueError, match=message):
        sprat.data.read_table(tmp_path / name, "b")


def test_half_of_a_surrogate_pair_is_text(tmp_path):
    (tmp_path / "a.json").write_text('[{"c": "\\ud83d", "a": 1, "b": 2}, {"c": "x", "a": 3, "b": 5}]')
    assert read(tmp_path / "a.json") == [(1, 2), (3, 5)]


@pytest.mark.parametrize(
    "block", [lambda right: None, lambda right: right(False), lambda right: np.ones(1)[[2]]]
)
def test_the_check_itself_refuses_unchecked_results_and_passing_errors(block):
    with pytest.raises(AssertionError), works_or_explains() as right:
        block(right)
