"""The first lines of delimited text as rows, and the separator that cuts them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sprat.data.tables.reading.cells import is_date_or_time, number
from sprat.data.tables.reading.numbers import measure

COMMENT_MARKS = ("#", "//", "```")
SPREADSHEET_ERROR = "#(N/A|[A-Z/0]+[!?])"
SEPARATORS = "\t;|,"
LINE_ENDING = r";[; ]*"
ROWS_COMPARED = 24


class Row(NamedTuple):
    line: int
    """Counted from 0."""
    cells: list[str]
    used: int
    """The number of cells, without a trailing run of empty ones."""
    is_comment: bool


def allow_cells(size: int) -> None:
    """Of that many characters, in the csv module."""
    if size > csv.field_size_limit():
        csv.field_size_limit(size)


def count_used(cells: list[str]) -> int:
    """Without a trailing run of empty ones."""
    used = len(cells)
    while used and is_void(cells[used - 1]):
        used -= 1
    return used


def starts_comment(cell: str) -> bool:
    return cell.startswith(COMMENT_MARKS) and not re.fullmatch(SPREADSHEET_ERROR, cell)


def is_void(cell: str) -> bool:
    return not cell.strip(" ,;\t")


def split_rows(lines: Sequence[str], separator: str) -> list[Row]:
    """The rows that are not empty."""
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    allow_cells(sum(map(len, lines)) + len(lines))
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows, line = [], 0
    try:
        for cells in reader:
            cells = list(map(str.strip, cells))
            if used := count_used(cells):
                is_data = used > 1 and lines[line].startswith('"')  # a comment in quotes is one cell
                rows.append(Row(line, cells, used, starts_comment(cells[0]) and not is_data))
            line = reader.line_num
    except csv.Error:  # an open quote ends the sample; reading the whole file reports it with its line
        pass
    return rows


def usual(counts: list[int]) -> int:
    return Counter(counts).most_common(1)[0][0]


def body_of(rows: list[Row]) -> list[Row]:
    """Rows far enough down to be data."""
    rows = [row for row in rows if not row.is_comment] or rows
    return rows[len(rows) // 2 :][-min(max(len(rows) // 8, 6), ROWS_COMPARED) :]


def have_ending(lines: Sequence[str]) -> bool:
    """Whether most lines have semicolons only at their end, after more than one number."""
    sample = [line for line in lines if line.strip()][-ROWS_COMPARED:]
    ended = [line.rstrip("; ") for line in sample if line.rstrip().endswith(";")]
    return 2 * sum(";" not in line and number(line) is None for line in ended) > len(sample)


def find_separator(text: str, split: Callable[[str], list[Row]]) -> str:
    """The one that cuts rows evenly and leaves the most characters inside numbers."""
    scores: dict[str, tuple[int, int]] = {}
    for separator in SEPARATORS + " ":
        if separator not in text or (separator == " " and scores):
            continue
        rows = split(separator)
        if not (body := body_of(rows)):
            continue
        widths = [len(row.cells) for row in body]
        counts = Counter(itertools.chain.from_iterable(row.cells for row in body))
        digits = sum(
            len(cell) * count for cell, count in counts.items() if measure(cell) or is_date_or_time(cell)
        )
        if 2 * sum(width > 1 for width in widths) >= len(body) and (digits or separator != " "):
            if separator == "," and _is_one_column(rows):
                return ";"
            scores[separator] = (digits, usual(widths))
    return max(scores, key=scores.__getitem__, default=",")


def _is_one_column(rows: list[Row]) -> bool:
    """One name above numbers with decimal commas."""
    return (
        len(rows[0].cells) == 1
        and not rows[0].is_comment
        and all(number(",".join(row.cells)) is not None for row in rows[1:])
    )
