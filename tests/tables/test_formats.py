"""JSON and ARFF, and files that are no tables."""

import gzip
import json

import numpy as np
import pytest
from tables.helpers import inputs, names

from sprat.data import read_recordings, read_table

X, Y = [[1.5, -2], [3.25, 40], [0.125, 6.5], [7, 8]], ["cat", "big dog", "cat", "big dog"]
RECORDS = [{"size": {"w": w, "h": h}, "kind": kind} for (w, h), kind in zip(X, Y, strict=True)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
ARFF = "% animals\n@RELATION a\n@attribute 'size.w' real\n@attribute\tsize.h\tNUMERIC\n"
KIND = "@attribute kind {cat, 'big dog'}\n@data\n"

WRITTEN = {
    "a.jsonl": LINES,
    "a.ndjson.gz": gzip.compress(LINES.encode()),
    "lines.json": LINES.replace("\n", "\r\n\r\n"),
    "lines.log": "Ready\n" + LINES.replace("3.25", '"3.25"'),
    "records.json": json.dumps(RECORDS, indent=2),
    "list.jsonl": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"version": 2, "rows": RECORDS}),
    "columns.json": json.dumps({"size.w": [x[0] for x in X], "size.h": [x[1] for x in X], "kind": Y}),
    "a.arff": ARFF
    + KIND
    + "".join(f"{w}, {h}, '{kind}'\n% note\n" for (w, h), kind in zip(X, Y, strict=True)),
    "sparse.arff": ARFF
    + '@attribute at date "yyyy-MM-dd"\n@attribute kind string\n@data\n'
    + "".join(f"{{0 {w}, 1 {h}, 2 2024-01-31, 3 '{kind}'}}\n" for (w, h), kind in zip(X, Y, strict=True)),
}


@pytest.mark.parametrize("name", WRITTEN)
def test_tables(write, name):
    path = write(WRITTEN[name], name)
    dataset = read_table(path, "kind", columns=["size.w", "size.h"])
    assert (inputs(dataset).tolist(), names(dataset)) == (X, Y)


def test_json_lines_with_lists_and_absent_keys(write):
    dataset = read_table(
        write('{"v": [1, 2], "y": "a"}\n{"y": "b", "v": [3]}\n{"v": [5, 4], "y": "a"}', "a.jsonl"), "y"
    )
    assert (dataset.schema["columns"], inputs(dataset).tolist()) == (["v.0", "v.1"], [[1, 2], [3, 3], [5, 4]])


@pytest.mark.parametrize("axes", [["accX", "accY"], ["audio"]])
def test_edge_impulse(write, tmp_path, axes):
    values = np.random.default_rng(0).normal(size=(4, 20, len(axes))).astype(np.float32)
    for k, rows in enumerate(values):
        payload = {
            "interval_ms": 16,
            "sensors": [{"name": name} for name in axes],
            "values": rows.squeeze().tolist(),
        }
        write(
            json.dumps({"signature": "0", "payload": payload}, indent=k % 2 or None), f"{'aabb'[k]}.{k}.json"
        )
    write('{"version": 1, "files": []}', "info.json")
    log = read_recordings(tmp_path)
    np.testing.assert_array_equal(inputs(log), values)
    assert (log.schema["columns"], log.schema["sample_rate"], names(log)) == (axes, 62.5, list("aabb"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mat", b"MATLAB 5.0 MAT-file\xff", "is a MATLAB file"),
        ("a.dat", b"MATLAB 7.3 MAT-file\xff", "is a MATLAB file"),
        ("a", b"\x89HDF\r\n\x1a\n\0\0", "is an HDF5 file"),
        ("a.csv", b"RIFF\xff\1\0\0WAVEfmt ", "is WAV sound"),
        ("a.csv", b"PK\3\4\x14\0", "is a ZIP archive"),
        ("a.bin", np.linspace(0, 1, 500, dtype=np.float32).tobytes(), "is a binary file"),
        ("a.txt", "0.000000\t1.500000\twalk\n1.500000\t4.250000\tjog\n", "is a label track"),
        ("a.json", "[1, 2]", "is JSON, but no table"),
        ("a.json", '[{"a": 1},\n{"a": }]', "line 2 is not JSON"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.jsonl", LINES + '{"kind":' * 100_000 + "\n", "line 5 is no JSON object"),
        ("a.arff", ARFF + KIND + "1,2,cat\n1,2,fish\n", "cannot be read as ARFF.*line 8"),
        ("a.arff", "@relation a\n@attribute bag relational\n", "relational ARFF"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_the_format_is_named(write, name, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(write(content, name), -1)


def test_a_folder_of_another_format_is_named(write, tmp_path):
    write(b"MATLAB", "normal/1.mat")
    with pytest.raises(ValueError, match=r"1\.mat is a MATLAB file"):
        read_recordings(tmp_path, window=4)


def test_a_manual_beside_the_data_is_left_alone(write, tmp_path):
    for name in "walk", "jog":
        write("Sensor is ready now\n" + "".join(f"{k * 7 % 5}.5 {k % 3}\n" for k in range(12)), f"{name}.txt")
    write(
        "Anleitung\n\nDie Daten wurden mit 50 Hz am Arm gemessen, und zwar\nvon 12 Personen.\n",
        "Hinweise.txt",
    )
    write('{"title": "Walks"}', "metadata.json")
    assert read_recordings(tmp_path, window=4).classes == ["jog", "walk"]
