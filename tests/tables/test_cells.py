"""Cells and numbers of delimited text, against Python's csv and float."""

import csv
import io
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sprat.data.tables.reading.csv_grid import NUMBER, STRING, CsvGrid
from sprat.data.tables.reading.dialect import Dialect
from sprat.data.tables.reading.lines import Lines
from sprat.data.tables.reading.origins import Origins
from sprat.data.tables.reading.sources import Source

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def grid_of(text, width, separator=",", decimal=".", numbers=()):
    layout = Dialect(separator, decimal, tuple(map(str, range(width))), (), 0, width, width)
    origins = Origins([Source("text", None)], *np.array([[0], [0], [1]]))
    kinds = {k: NUMBER if k in numbers else STRING for k in range(width)}
    return CsvGrid(Lines(text.encode(), origins, {}, None), layout, kinds, False)


def column(grid, position):
    codes, texts = grid.texts(position)
    assert len(set(codes.tolist())) == len(texts)
    return [texts[code] for code in codes]


@quick
@given(
    st.lists(
        st.lists(st.text('ab é1,;|§\t"\n', max_size=20), min_size=2, max_size=2), min_size=1, max_size=30
    ),
    st.sampled_from(",;\t|§"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_csv_writes_is_read_back(rows, separator, quoting):
    rows = [["x", *row] for row in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
    grid = grid_of(text.getvalue(), 3, separator)
    for k in range(3):
        found = [cell.replace("\n", " ").strip() for cell in column(grid, k)]
        assert found == [row[k].replace("\n", " ").strip() for row in rows]
    heights = [1 + "".join(row).count("\n") for row in rows]
    assert grid.origins.locate(np.arange(len(rows)))[1].tolist() == np.cumsum([1, *heights])[:-1].tolist()


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("form", ["{:.0f}", "{:.3f}", "{:+.6f}", " {:.4g} ", '"{:.9g}"', "{!r}", "{:.18E}"])
def test_numbers_are_those_of_float(form, decimal):
    random = np.random.default_rng(0)
    cells = [
        form.format(v) for v in (random.normal(size=3000) * 10.0 ** random.integers(-9, 9, 3000)).tolist()
    ]
    grid = grid_of("".join(f"x;{cell.replace('.', decimal)}\n" for cell in cells), 2, ";", decimal, [1])
    found, expected = grid.numbers([1])[:, 0], np.array([float(cell.strip('"')) for cell in cells])
    np.testing.assert_allclose(found, expected, rtol=0)
    assert found.astype(np.float32).tobytes() == expected.astype(np.float32).tobytes()


def test_only_what_float_reads_is_a_number():
    random = np.random.default_rng(0)
    cells = ["".join(random.choice(list("0019..-+eE /:é"), random.integers(0, 11))) for _ in range(5000)]
    found = grid_of("".join(f"x,{cell}\n" for cell in cells), 2).numbers([1])[:, 0]
    for cell, value in zip(cells, found.tolist(), strict=True):
        try:
            expected = float(cell.strip() or "nan")
        except ValueError:
            expected = math.inf
        assert value == pytest.approx(expected, rel=0, abs=0, nan_ok=True)


@quick
@given(st.text('1.e-, \t"#\n', max_size=200), st.sampled_from(", \t1."))
def test_any_text_gives_cells_or_damage(text, separator):
    grid = grid_of(text + "\n", 2, separator, numbers=[0])
    assert grid.numbers([0, 1]).shape == (len(column(grid, 1)), 2)
    assert len(grid) + len(grid.damage.rows) <= text.count("\n") + 1


def test_aligned_columns():
    grid = grid_of('  1.5 \t "a b"\t-2 \n\t\n3\t5"  4e1\n', 3, " ")
    assert grid.numbers([0, 2]).tolist() == [[1.5, -2], [3, 40]]
    assert [cell.strip() for cell in column(grid, 1)] == ["a b", '5"']
