"""Files as people save them give the same cells as a clean one, or an error that names the cause."""

import bz2
import gzip
import lzma
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from tables.helpers import inputs, names, table

from sprat.data import read_recordings, read_table
from sprat.data.tables import Origin

HEADER, BODY = "width,height,kind\n", "1.5,-2,cat\n3.25,40,dog\n0.125,6.5,cat\n7,8,dog\n"
CLEAN = HEADER + BODY
X, Y = [[1.5, -2], [3.25, 40], [0.125, 6.5], [7, 8]], ["cat", "dog", "cat", "dog"]

SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": HEADER + '"1,5",-2,cat\n"3,25",40,dog\n"0,125","6,5",cat\n7,8,dog\n',
    "bars": CLEAN.replace(",", "|"),
    "spaces after separators": CLEAN.replace(",", ", "),
    "aligned with spaces": " " + CLEAN.replace(",", "    ").replace("\n", "\n  "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "spaces before quotes": CLEAN.replace(",cat", ', "cat" ').replace(",dog", ',  "dog"'),
    "title": "Animals, measured\n\n" + CLEAN,
    "padded title": "Animals,,\nScale,12,\n,,\n" + CLEAN,
    "comments": "# made by a logger, v2, 1999\n" + HEADER + "# started\n" + BODY + "// stopped\n",
    "header in a comment": "# " + CLEAN,
    "group names above": "size,size,\n" + CLEAN,
    "units": HEADER + "[cm],[cm],\n" + BODY,
    "a rule under the header": HEADER + "-----,-,--\n" + BODY,
    "dashes for units": HEADER + ",-,\n" + BODY,
    "colour codes": CLEAN.replace("40,dog", "40,\x1b[32mdog\x1b[0m"),
    "empty rows": CLEAN.replace("\n", "\n\n \n,,\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the data": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator in the header": HEADER.replace("\n", ",\n") + BODY,
    "header again": CLEAN.replace("0.125", HEADER + "0.125"),
    "totals": CLEAN + "Total,52.5,\n",
    "spellings of a number": CLEAN.replace("-2", "\N{MINUS SIGN}2").replace("40", "+4.0E1"),
    "spellings of a class": CLEAN.replace("6.5,cat", "6.5, cat ").replace("8,dog", "8,dog\xa0"),
    "padding of an SD card": CLEAN + "\0" * 300,
    "row names from R": '"width","height","kind"\n'
    + "".join(f'"{k}",{line}\n' for k, line in enumerate(BODY.split(), 1)),
    "index from pandas": "," + HEADER + "".join(f"{k},{line}\n" for k, line in enumerate(BODY.split())),
}


def assert_is_clean(dataset):
    assert dataset.schema["columns"] == ["width", "height"]
    assert inputs(dataset).tolist() == X
    assert names(dataset) == Y


@pytest.mark.parametrize("way", SAVED)
def test_saved_another_way(write, way):
    assert_is_clean(read_table(write(SAVED[way]), "KIND"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1,cat\n", r"data\.csv, line 6 has fewer cells"),
        (CLEAN + "\n1,2,3,cat\n", r"data\.csv, line 7 has more cells"),
        (CLEAN + "1,2,cat,,,,,9\n", r"data\.csv, line 6 has more cells"),
        ("width,kind\n" + BODY, r"data\.csv, line 2 has 3 cells, but the header has 2 names.*header="),
        ("width,kind,\n" + BODY, r"line 2 has 3 cells, but the header has 2 names"),
        (CLEAN + BODY * 3 + "1,two,cat\n", r"line 18: 'two' in the column 'height' is not a number"),
        (HEADER + "oops,1,cat\n" + BODY * 4, r"line 2: 'oops' in the column 'width'"),
        (CLEAN + '1,2,"cat\n3,4,dog\n', r"line 6: a quote is opened and never closed"),
        (CLEAN + '1,2,"cat"s\n', r"line 6 has a quote out of place"),
        (CLEAN + "1e60,2,cat\n", r"line 6: 'width' is infinite"),
        (CLEAN + '"1,234",2,cat\n', r"line 6: '1,234'.*decimal="),
        (CLEAN.replace("cat", "café").encode("cp1252"), "not UTF-8.*encoding="),
        (CLEAN.encode("utf-16"), "encoding="),
        (CLEAN.encode("utf-16-le"), "encoding="),
        ("", "has no rows"),
        (HEADER, "no rows of data"),
        ("x" * 3_000_000, "not a table"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_doubtful_file_is_refused(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_table(write(text), "kind")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN.replace(",", "~"), {"separator": "~"}),
        ("1,2,3\n4,5,6\n" + CLEAN, {"skip": 2}),
        ("width,kind\n" + BODY, {"header": ["width", "height", "kind"]}),
        (BODY, {"header": ["width", "height", "kind"]}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_options_override_what_is_found(write, text, options):
    assert_is_clean(read_table(write(text), "kind", **options))


@pytest.mark.parametrize(("decimal", "values"), [(",", [1.234, 2.5]), (".", [1234, 2500])])
def test_the_decimal_option_settles_thousands(write, decimal, values):
    path = write("v\tkind\n1,234\ta\n2,500\tb\n")
    assert inputs(read_table(path, "kind", decimal=decimal)).ravel() == pytest.approx(values)


def test_the_header_option_decides_about_a_row_of_numbers(write):
    path = write("400,410,7\n" + BODY.replace("cat", "0").replace("dog", "1"))
    assert len(read_table(path, -1)) == 5
    assert inputs(read_table(path, "7", header=True)).tolist() == X


@pytest.mark.parametrize(
    ("ending", "pack"), [("gz", gzip.compress), ("XZ", lzma.compress), ("bz2", bz2.compress)]
)
def test_compressed(write, ending, pack):
    assert_is_clean(read_table(write(pack(CLEAN.encode()), f"data.csv.{ending}"), "kind"))
    for damaged in pack(CLEAN.encode())[:-12], CLEAN.encode():
        with pytest.raises(ValueError, match="damaged"):
            read_table(write(damaged, f"cut.csv.{ending}"), "kind")


@pytest.mark.parametrize("way", ["crlf", "title", "all quoted", "empty rows"])
def test_zstandard(write, way):
    raw = SAVED[way].encode()  # a frame with one block that is stored as it is
    frame = b"\x28\xb5\x2f\xfd\x20" + bytes([len(raw)]) + (len(raw) << 3 | 1).to_bytes(3, "little") + raw
    dataset = read_table(write(frame, "data[1].csv.zst"), "kind")
    assert_is_clean(dataset)
    assert [o.line for o in dataset.origins()] == [o.line for o in read_table(write(raw), "kind").origins()]


def test_parquet_with_wildcards_in_its_name_is_one_file(write, tmp_path):
    pq.write_table(pyarrow.csv.read_csv(write(CLEAN)), tmp_path / "saved")
    (tmp_path / "kind=fish").mkdir()
    path = (tmp_path / "saved").rename(tmp_path / "kind=fish" / "it's [a]b.parquet")
    write("not Parquet", "kind=fish/it's ab.parquet")
    dataset = read_table(path, "kind")
    assert_is_clean(dataset)
    assert list(dataset.origins([2])) == [Origin(str(path), 2)]
    with pytest.raises(ValueError, match="cannot be read as Parquet"):
        read_table(path.with_name("it's ab.parquet"), "kind")


@pytest.mark.parametrize("name", ["*.csv", "http://127.0.0.1:9/data.csv"])
def test_patterns_and_urls_are_not_followed(write, tmp_path, monkeypatch, name):
    write(CLEAN)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileNotFoundError, match="not a URL or a pattern"):
        read_table(name, "kind")


def test_workbook(tmp_path, monkeypatch):
    import openpyxl

    book, path = openpyxl.Workbook(), tmp_path / "animals.xlsx"
    for row in [[], ["Animals"], ["width", "height", "kind"], *([*x, y] for x, y in zip(X, Y, strict=True))]:
        book.active.append(row)
    book.save(path)
    dataset = read_table(path, "kind")
    assert_is_clean(dataset)
    assert [origin.line for origin in dataset.origins()] == [4, 5, 6, 7]
    book.create_sheet("Notes").append(["by", "me"])
    book.save(path)
    assert_is_clean(read_table(path, "kind"))
    book.copy_worksheet(book.active)
    book.save(path)
    with pytest.raises(ValueError, match="sheet="):
        read_table(path, "kind")
    assert_is_clean(read_table(path, "kind", sheet="Sheet"))
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*\[xlsx\]"):
        read_table(path, "kind")


def test_data_frame():
    import pandas as pd

    frame = pd.DataFrame(X, columns=["width", "height"], index=[9, 4, 2, 7]).assign(kind=pd.Categorical(Y))
    frame["when"] = pd.date_range("2024-01-01", periods=4, tz="UTC")
    assert_is_clean(read_table(frame, "kind"))
    frame = frame.assign(height=pd.array([1, None, 3, 5], "Int64"), wet=[True, None, False, True])
    assert inputs(read_table(frame, "kind"))[:2].tolist() == [[1.5, 1, 0, 0, 1], [3.25, 3, 1, 0, 0]]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_stored_times_show_the_rate_and_gaps(tmp_path, zone):
    import pandas as pd

    times = pd.Series(pd.date_range("2024-01-01", periods=60, freq="20ms", tz=zone).delete(range(30, 40)))
    frame = pd.DataFrame({"when": times.mask(times.index == 5), "x": np.sin(range(50)), "label": "a"})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv", index=False)
    for source in frame, tmp_path / "a.parquet", tmp_path / "a.csv":
        log = read_recordings(source, window=20, step=20)
        assert log.schema["sample_rate"] == pytest.approx(50, rel=1e-3)
        np.testing.assert_array_equal(inputs(log)[:, 0, 0], np.float32(np.sin([0, 30])))


def test_names_stay_text(write):
    first, second = 'a"; DROP TABLE t; --', "b') OR ('1"
    text = '"a""; DROP TABLE t; --",' + f'{second},=1+1\n1,x\'y,<script>\n2,"q""",=A1\n'
    name = "it's here.csv" if sys.platform == "win32" else 'it\'s "here".csv'
    dataset = read_table(write(text, name), "=1+1", columns=[first, second])
    assert dataset.schema["features"] == [first, f'{second}=q"', f"{second}=x'y"]
    assert names(dataset) == ["<script>", "=A1"]


def test_many_pieces_keep_every_cell_and_its_line(write, small_pieces):
    lines, expected, line = ["n,note,late,kind"], [], 2
    for k in range(700):
        value = k * 7 % 11 + (0.4 if k > 600 else 0)  # fractions come only after many whole numbers
        note = '"two\n\nlines, one cell"' if k % 9 == 0 else "plain"
        lines.append(f"{value},{note},{k if k > 500 else ''},{'ab'[k % 2]}" + "\n" * (k % 13 == 0))
        expected.append((value, k if k > 500 else 600, line))
        line += lines[-1].count("\n") + 1
    dataset = read_table(write("\n".join(lines)), "kind")
    values, late, starts = zip(*expected, strict=True)
    assert dataset.schema["features"] == ["n", "note=plain", "note=two lines, one cell", "late"]
    np.testing.assert_array_equal(inputs(dataset)[:, [0, 3]].T, np.float32([values, late]))
    assert [origin.line for origin in dataset.origins()] == list(starts)
    with pytest.raises(ValueError, match=f"line {line}: 'x'"):
        read_table(write("\n".join([*lines, "x,plain,1,a"])), "kind")


def test_a_wide_table_with_missing_values(write):
    values = np.random.default_rng(0).integers(0, 99, (3, 150)).astype(object)
    values[0, 5], values[1, 140] = "", "null"
    x = inputs(read_table(write(table(None, [[*row, "a"] for row in values])), -1))
    values[0, 5], values[1, 140] = values[1:, 5].mean(), values[::2, 140].mean()
    assert x.tolist() == values.tolist()


FORKING = """
import os, signal, sys, sprat
sprat.data.read_table
assert "pyarrow" not in sys.modules
counts = [len(sprat.data.read_table(path, "kind")) for path in sys.argv[1:]]
assert "pandas" not in sys.modules
if not os.fork():
    signal.alarm(20)
    os._exit([len(sprat.data.read_table(path, "kind")) for path in sys.argv[1:]] != counts)
assert os.wait()[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks.")
def test_reading_imports_little_and_works_in_a_forked_child(write, tmp_path):
    pq.write_table(pyarrow.csv.read_csv(write(CLEAN)), tmp_path / "a.parquet")
    lines = write('{"width": 1.5, "kind": "a"}\n{"width": 2, "kind": "b"}\n', "a.jsonl")
    paths = write(SAVED["aligned with spaces"]), tmp_path / "a.parquet", lines
    subprocess.run([sys.executable, "-c", FORKING, *paths], check=True)


def test_parquet_with_missing_and_written_numbers(tmp_path):
    columns = {"n": [1, None, 4, 5], "text": ["2,5", None, "n/a", "7"], "zip": [1, None, 2, 2]}
    columns |= {"word": ["u", None, "v", "u"], "list": [[1], [], None, []], "kind": ["cat"] * 4}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    for source in tmp_path / "a.parquet", pa.table(columns).to_pandas(), pl.DataFrame(columns):
        dataset = read_table(source, "kind", columns=["n", "text", "zip", "word"], categories=["zip"])
        assert inputs(dataset).tolist() == [
            [1, 2.5, 0, 1, 0, 0, 1, 0],
            [4, 4.75, 1, 0, 0, 1, 0, 0],
            [4, 4.75, 0, 0, 1, 0, 0, 1],
            [5, 7, 0, 0, 1, 0, 1, 0],
        ]


def test_a_later_file_may_lack_columns_that_are_no_inputs(write, tmp_path):
    rows = [
        (f"2024-01-{1 + k * 11 % 28:02}", f"note {k}", 10**9 + k, k * 7 % 13 / 2, "ab"[k % 2])
        for k in range(60)
    ]
    write(table("day,note,id,x,kind", rows[:50]), "train.csv")
    write(table("x,kind", [row[3:] for row in rows[50:]]), "test.csv")
    assert inputs(read_table(tmp_path, "kind")).ravel().tolist() == [row[3] for row in rows]


def test_files_that_differ_in_a_title_share_a_dialect_and_those_that_differ_in_a_header_do_not(
    write, tmp_path
):
    for k, header in enumerate(["ch1,ch2", "ch1,ch2", "ch2,ch1"]):
        write(f"# take {k * 50}\n{header}\n1,5\n2,3\n", f"logs/walk_{k}.csv")
    assert inputs(read_recordings(tmp_path / "logs"))[:, 0].tolist() == [[1, 5], [1, 5], [5, 1]]
    for k, line in enumerate(["ch1:{} ch2:{}\n", "ch1:{} ch2:{}\n", "ch2:{} ch1:{}\n"]):
        write(line.format(1, 5) + line.format(2, 3), f"captures/walk_{k}.txt")
    assert inputs(read_recordings(tmp_path / "captures"))[:, 0].tolist() == [[1, 5], [1, 5], [5, 1]]


def test_a_table_of_licence_plates_is_no_licence(write, tmp_path):
    write("a,label\n1,x\n5,y\n", "license_plates.csv")
    write("1,2\n", "LICENSE.txt")
    assert len(read_table(tmp_path, "label")) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a device that is always full")
def test_a_full_temporary_folder_is_named(write, small_pieces, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", lambda: Path("/dev/full").open("wb"))  # noqa: SIM115
    with pytest.raises(OSError, match=r"No space.*TMPDIR"):
        read_table(write("a,label\n" + "1,x\n2,y\n" * 200), "label")
