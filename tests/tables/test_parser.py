"""The compiled parser against Python's csv module and float()."""

import csv
import io
import random

import numpy as np
import pytest
from tables.helpers import inputs, names

from sprat import data
from sprat.data.tables.reading import passages

ROWS = "".join(f"{k * 7 % 13}.5,w,{'pq'[k % 2]}\n" for k in range(40))
WORDS = "plain", "a,b", "a;b", "a\tb", 'a "b" c', '5"', '"', "two\nlines", 'end,\n"', "\nlate", ',"x', "é|µ"


def numeral(rng):
    def digits():
        return "".join(rng.choices("0123456789", k=rng.choice([1, 1, 2, 4, 6, 7, 8, 9, 17, 25])))

    body = rng.choice([digits(), f"{digits()}.{digits()}", f".{digits()}", f"{digits()}."])
    power = rng.choice(["", "", "", "e5", "E+07", f"e-{rng.randrange(70)}", "e-330"])
    return rng.choice(["", "", "-", "+"]) + body + power


def written(rng, cell, separator):
    """Quotes are needed for less than the csv module writes them for: 5" may stand bare."""
    if cell.startswith('"') or separator in cell or "\n" in cell or rng.random() < 0.1:
        return '"' + cell.replace('"', '""') + '"'
    return cell


@pytest.mark.parametrize("seed", range(24))
def test_cells_are_those_of_the_csv_module(write, small_pieces, seed):
    rng = random.Random(seed)
    separator, mark = rng.choice([",.", ";,", "\t.", "|,"])
    end = rng.choice(["\n", "\r\n", "\r"])
    rows = [["a", "y", "b"]] + [
        [numeral(rng).replace(".", mark), rng.choice(WORDS), numeral(rng).replace(".", mark)]
        for _ in range(600)
    ]
    text = end.join(separator.join(written(rng, cell, separator) for cell in row) for row in rows)
    _, *wanted = csv.reader(io.StringIO(text, newline=None), delimiter=separator)
    path = write(rng.choice(["", "\ufeff"]) + text + rng.choice(["", end]))
    table = data.read_table(path, "y", separator=separator, decimal=mark)
    numbers = np.array([[float(cell.replace(",", ".")) for cell in row[::2]] for row in wanted], np.float32)
    assert inputs(table).tobytes() == numbers.tobytes()
    assert names(table) == [" ".join(row[1].split()) for row in wanted]


@pytest.mark.parametrize("cell", ["x" * 200_000, '"' + "x\n" * 100 + "x" * 400_000 + '\nx"'], ids=len)
def test_a_long_cell_in_the_first_row(write, cell):
    assert len(data.read_table(write(f"a,n,y\n1.5,{cell},p\n{ROWS}"), "y", columns=["a"])) == 41


def test_quotes_in_comments_hide_no_rows(write):
    text = f'a,n,y\n{ROWS * 8}# now,"loose\n{ROWS}// 5"\n# so,"they" say\n{ROWS}'
    assert len(data.read_table(write(text), "y")) == 400


def test_a_quoted_cell_starts_no_comment(write):
    rows = "".join(f'"{["# 1", "// 2"][k % 2]}",{k * 7 % 13}.5\n' for k in range(40))
    table = data.read_table(write(f'y,a\n{rows}"# a comment, saved by a spreadsheet",\n'), "y")
    assert names(table) == ["# 1", "// 2"] * 20


def test_rows_between_two_ditto_marks_get_a_note(write):
    table = data.read_table(write(f'a,n,y\n{ROWS}1.5,",p\n2.5,w,q\n3.5,",p\n'), "y")
    assert "as one cell in" in table.notes[0]
    assert "line 42" in table.notes[0]
    assert not data.read_table(write(f'a,n,y\n{ROWS}1.5,"two\nlines",p\n'), "y").notes


def test_inches_in_quotes_are_no_number(write):
    with pytest.raises(ValueError, match="line 42: '5\"' in the column 'a' is not a number"):
        data.read_table(write(f'a,n,y\n{ROWS}"5""",w,p\n'), "y")


def test_a_row_called_total_is_kept_where_it_only_ends_a_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(passages, "HEAD_CHARACTERS", 1)
    monkeypatch.setattr(passages, "PIECE_CHARACTERS", 40)
    for place in range(60, 70):
        rows = [f"{'Total' if k == place else 'Shell'},{k % 7}.5,{'ab'[k % 2]}" for k in range(100)]
        (tmp_path / "fuel.csv").write_text("\n".join(["brand,price,label", *rows, ""]))
        assert len(data.read_table(tmp_path / "fuel.csv", "label")) == 100
