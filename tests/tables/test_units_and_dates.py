"""Numbers with units, and times in the ways that people write them."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from tables.helpers import inputs, table

from sprat.data import read_table
from sprat.data.tables import read_like
from sprat.data.tables.reading.clock import choose_clock
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.plan import Plan
from sprat.data.tables.reading.scan import Scanner

AMOUNTS = (np.random.default_rng(0).integers(-150_000, 250_000, 40) / 100).tolist()


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


def column(write, cells, separator=","):
    rows = [f'"{cell}"{separator}{"ab"[k % 2]}\n' for k, cell in enumerate(cells)]
    return write(f"v{separator}label\n" + "".join(rows))


@pytest.mark.parametrize(
    "spell",
    [
        lambda v: f"${v:,.2f}",
        lambda v: f"{'-' * (v < 0)}£{abs(v):,.2f}",
        lambda v: f"(${-v:,.2f})" if v < 0 else f" $ {v:,.2f} ",
        lambda v: f"({-v:.2f})" if v < 0 else v,
        lambda v: german(f"{v:,.2f}\xa0€"),
        lambda v: f"CHF {v:,.2f}".replace(",", "'"),
        lambda v: f"{v}%",
        lambda v: f"{abs(v)}{'-' * (v < 0)}",
        lambda v: german(f"{v} kg"),
        lambda v: f"{v}°C",
        lambda v: f"{v} m/s²",
    ],
)
@pytest.mark.parametrize("separator", ",;")
def test_numbers_with_units(write, spell, separator):
    found = inputs(read_table(column(write, map(spell, AMOUNTS), separator), "label"))
    np.testing.assert_array_equal(found[:, 0], np.float32(AMOUNTS))


@pytest.mark.parametrize(
    ("form", "separator"), [("${:,}", ","), ("{:,}", ","), ("{:,}", ";"), ("{:,} €", ";")]
)
def test_whole_thousands_are_told_from_the_column(write, form, separator):
    values = [round(v) for v in AMOUNTS]
    cells = [form.format(v) if separator == "," else german(form.format(v)) for v in values]
    assert inputs(read_table(column(write, cells, separator), "label"))[:, 0].tolist() == values


def test_two_units_in_a_column_are_refused(write, tmp_path):
    with pytest.raises(ValueError, match="line 42: '500 g' in the column 'v' is not in kg"):
        read_table(column(write, [*(f"{v} kg" for v in AMOUNTS), "500 g"]), "label")
    column(write, [f"${v}" for v in AMOUNTS]).rename(tmp_path / "a.csv")
    with pytest.raises(ValueError, match=r"'v' is in \$ in .*a.csv, line 2, but in €"):
        read_table([tmp_path / "a.csv", column(write, [f"{v}€" for v in AMOUNTS], ";")], "label")


@pytest.mark.parametrize(
    "codes", [["4G", "5G"], ["1st", "2nd", "3rd"], [f"{k}{s}" for k in range(5) for s in "ABC"]]
)
def test_codes_stay_categories(write, codes):
    assert sorted(read_table(column(write, codes * 9), "label").schema["features"]) == sorted(
        f"v={c}" for c in codes
    )


@pytest.mark.parametrize(("trained", "new"), [("{} kg", "{} g"), ("{}", "{}%")])
def test_new_data_needs_the_units_of_the_training_data(write, trained, new):
    schema = read_table(column(write, map(trained.format, AMOUNTS)), "label").schema
    assert inputs(read_like(schema, column(write, [trained.format(2.5)]))).tolist() == [[2.5]]
    with pytest.raises(ValueError, match="but the training data had it in"):
        read_like(schema, column(write, [new.format(2.5)]))


def times_of(path):
    scanner = Scanner(path, ReadOptions())
    clock = choose_clock(dict(zip(scanner.head.layout.names[1:], scanner.head.columns[1:], strict=True)), [])
    return scanner.read(Plan(["x"], [], clock=clock)).times


DATES = (
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%m/%d/%y",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d-%b-%y",
    "%d %B %Y",
)
DATES += "%b %d, %Y", "%A, %B %d, %Y", "%d. %m. %Y"
TIMES = "%Y-%m-%dT%H:%M:%S.%fZ", "%d.%m.%Y %H:%M:%S,%f", "%m/%d/%Y %I:%M:%S.%f %p", "%Y-%m-%dT%H.%M.%S.%f"
TIMES += "%Y-%m-%d %H:%M:%S.%f UTC", "%d/%m/%Y;%H:%M:%S:%f"


@pytest.mark.parametrize("form", DATES + TIMES)
def test_dates_settle_from_the_whole_column(write, small_pieces, form):
    """The first rows leave it open whether the day or the month comes first."""
    step = timedelta(days=1) if form in DATES else timedelta(hours=5, milliseconds=250)
    moments = [datetime(2024, 1, 2) + k // 10 * step for k in range(900)]
    rows = "".join(f"0.5;{moment.strftime(form)}\n" for moment in moments)
    found = times_of(write(("x;day;hour\n" if ";" in form else "x;when\n") + rows))
    assert found.tolist() == pytest.approx(
        [(m - datetime(1970, 1, 1)).total_seconds() for m in moments], abs=1e-5, rel=0
    )


def test_offsets_months_and_unreadable_times(write):
    cells = ["2024-03-01 12:00:00 +0530", "2024-03-01 03:00:00 -03:30", "2024-03-01 06:30:00"] * 9 + ["soon"]
    found = times_of(write(table("x,when", [(1, cell) for cell in cells])))
    np.testing.assert_array_equal(found, [1709274600] * 27 + [np.nan])
    assert times_of(write("x,when\n1,1970-01\n2,1970-02\n")).tolist() == [0, 31 * 86400]
    assert times_of(write("x,when\n1,10.11.11\n2,10.11.12\n")).tolist() == [36671, 36672]


@pytest.mark.parametrize("form", ['"{:,}"', "{} ms"])
def test_a_clock_is_read_as_other_numbers_are(write, form):
    assert times_of(write(table("x,ms", [(1, form.format(800 + 50 * k)) for k in range(9)])))[-1] == 1.2


def test_one_column_shows_the_thousands_of_another(write):
    assert inputs(read_table(write('a,b,y\n"1,234.5","2,000",p\n7,"3,500",q\n'), "y"))[:, 1].tolist() == [
        2000,
        3500,
    ]
