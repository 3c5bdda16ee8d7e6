"""Telling the row of names from titles, messages, units and data."""

import functools
import itertools
import re
from collections.abc import Sequence
from typing import TypeAlias

from sprat.data.tables.reading.cells import find_name, is_date_or_time, is_missing, number
from sprat.data.tables.reading.first_rows import (
    ROWS_COMPARED,
    SPREADSHEET_ERROR,
    Row,
    is_void,
)
from sprat.data.tables.reading.numbers import measure

UNIT = re.compile(
    r"|[-1%]|[(\[].*[)\]]|.*[/°²^].*|[mkµunhc]?(s|g|m|v|a|t|hz|pa|n)|deg[cf]?|rad|dps|sec|[ckf]|rpm|units?",
    re.I,
)
_SETTING = re.compile(r"[^\W\d]: ?\d|\d:\d\d:")
_NOISE = re.compile(r"[: ]0x[0-9a-f]|[\x01-\x08\x0e-\x1a]", re.I)
_SPOILT = re.compile(r"\d[.,]\d|^-?inf(inity)?$|^" + SPREADSHEET_ERROR, re.I)
Units: TypeAlias = dict[int, str]
"""The columns of numbers, each with the unit in its cells, or ''."""


def numeric_columns(body: list[Row]) -> Units:
    @functools.cache
    def vote(cell: str) -> int:
        if is_missing(cell):
            return 0
        return -1 if _is_word(cell) else 1

    numeric = {}
    for position, column in enumerate(itertools.zip_longest(*(row.cells for row in body), fillvalue="")):
        if sum(map(vote, column)) > 0:
            numeric[position] = ""
        elif (unit := _unit(column[0])) and all(_unit(cell) == unit for cell in column):
            numeric[position] = unit
    return numeric


def _unit(cell: str) -> str | None:
    found = measure(cell)
    return found.unit if found else None


def _is_word(cell: str) -> bool:
    return number(cell) is None and not (is_missing(cell) or is_void(cell) or is_date_or_time(cell))


def _count_words(row: Row, numeric: Units) -> int:
    cells = [(row.cells[k], unit) for k, unit in numeric.items() if k < len(row.cells)]
    return sum(_is_word(cell) and not (unit and _unit(cell) == unit) for cell, unit in cells)


def _is_full(row: Row, used: int) -> bool:
    return 2 * sum(not is_void(cell) for cell in row.cells) > used


def is_remark(row: Row, used: int) -> bool:
    return row.is_comment and (row.used < used or used == 1 or row.cells[0].startswith(("# ", "//")))


def first_full(rows: list[Row], used: int) -> int:
    """Titles are words alone. A row with a number in it is data, however short."""
    for index, row in enumerate(rows):
        if not is_remark(row, used) and (_is_full(row, used) or number(row.cells[0]) is not None):
            return index
    return 0


def is_units(row: Row, numeric: Units) -> bool:
    cells = [row.cells[k] for k in numeric if k < len(row.cells)]
    return not any(cell.strip("-=") for cell in row.cells) or (
        _count_words(row, numeric) > 0
        and not _is_spoilt(row)
        and not any(number(cell) is not None and cell != "1" for cell in cells)
        and 2 * sum(bool(UNIT.fullmatch(cell)) for cell in cells) > len(cells)
    )


def find_header(
    rows: list[Row], numeric: Units, used: int, expected: Sequence[str], separator: str
) -> int | None:
    """The index of the row of names, if there is one."""
    first = first_full(rows, used)
    if _numbers_columns(rows[first : first + 2]):
        return first
    solid = (
        index
        for index, row in enumerate(rows)
        if numeric and _is_full(row, used) and not row.is_comment and not _count_words(row, numeric)
    )
    top = next(solid, len(rows) if numeric else first + 1)
    if expected:
        for index, row in enumerate(rows[: top + ROWS_COMPARED]):
            if row.used >= used - 1 and not row.is_comment and find_name(expected[0], row.cells) is not None:
                return index
    if not numeric:  # among words alone, names stand out only by not coming again
        recurs = (
            a == b for row in rows[first + 1 :] for a, b in zip(rows[first].cells, row.cells, strict=False)
        )
        return None if any(recurs) else first
    named = [
        index
        for index, row in enumerate(rows[:top])
        if _is_full(row, used)
        and 2 * _count_words(row, numeric) >= len(numeric)
        and (not row.is_comment or row.used > 1 or index == 0)
        and not _is_message(row, used, index + 1 == top, separator)
    ]
    named = [k for k in named if k - 1 not in named or not is_units(rows[k], numeric)]
    return max(
        named,
        key=lambda k: (min(len({*rows[k].cells} - {""}), used), not _is_spoilt(rows[k]), k),
        default=None,
    )


def _is_message(row: Row, used: int, is_last: bool, separator: str) -> bool:
    """Whether a row above the data is what a device says as it starts, such as 'rst:0x1, boot:0x13'."""
    text = separator.join(row.cells)
    if row.is_comment:
        return False
    if _NOISE.search(text):
        return True
    if row.used == used:
        return not is_last and _SETTING.search(text) is not None
    is_phrase = row.used > used if separator == " " else any(" " in cell for cell in row.cells)
    return is_phrase or text.endswith((".", "!")) or _SETTING.search(text) is not None


def is_chatter(row: Row, numeric: Units, used: int, separator: str) -> bool:
    """Whether a row where the data should start is still a message."""
    if not numeric:
        return False
    if is_remark(row, used):
        return True
    has_words = 2 * _count_words(row, numeric) > len(numeric) or all(map(_is_word, row.cells[: row.used]))
    is_cut = re.match(r"[-+.]?\d", row.cells[0]) and not row.cells[0].startswith("0x")
    return has_words and not is_cut and (row.used != used or _is_message(row, used, False, separator))


def _is_spoilt(row: Row) -> bool:
    """Whether a row of words is more likely a damaged row of data than a header."""
    return any(_SPOILT.search(cell) for cell in row.cells)


def _numbers_columns(rows: list[Row]) -> bool:
    """Whether the first row is 0, 1, 2 and so on, as pandas writes it, above a row with fractions."""
    names = [cell for cell in rows[0].cells if cell and not _is_word(cell)]
    counts = len(names) > 2 and names == [str(k) for k in range(len(names))]
    return counts and len(rows) > 1 and any("." in cell for cell in rows[1].cells)


def names_in(row: Row, separator: str) -> list[str]:
    names = row.cells[: row.used]
    if row.is_comment and names[0] != "#":
        names[0] = names[0].lstrip("#/ ")
    elif row.is_comment and separator == " ":
        del names[0]
    formats = [re.search(r"%\w+\((.+)\)", name) for name in names]  # as in %float(GyroX)
    return [found[1] if found else name for name, found in zip(names, formats, strict=True)]


def has_row_names(data: list[Row], line: str) -> bool:
    """R writes a quoted name before each row, and nothing above those names."""
    names = {row.cells[0] for row in data}
    counts_up = all(name.isdigit() for name in names) and is_date_or_time(data[0].cells[1])
    quoted = line.startswith('"') and line.count('"') < 2 * len(data[0].cells)
    return len(names) == len(data) and (quoted or counts_up) and not is_date_or_time(data[0].cells[0])
