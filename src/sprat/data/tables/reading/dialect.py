"""How a text file is written, as its first lines show."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sprat.data.tables.reading.cells import is_missing, tidy
from sprat.data.tables.reading.first_rows import (
    LINE_ENDING,
    ROWS_COMPARED,
    Row,
    body_of,
    find_separator,
    have_ending,
    is_void,
    split_rows,
    usual,
)
from sprat.data.tables.reading.headers import (
    Units,
    find_header,
    first_full,
    has_row_names,
    is_chatter,
    is_remark,
    is_units,
    names_in,
    numeric_columns,
)
from sprat.data.tables.reading.numbers import any_has_thousands, decimal_mark
from sprat.data.tables.reading.options import ReadOptions

LINES_SEARCHED = 300
MOST_COLUMNS = 25_000


class Dialect(NamedTuple):
    separator: str
    decimal: str
    names: tuple[str, ...]
    """Columns without a name have their number, from 0."""
    header: tuple[str, ...]
    """The row of names as it is written, or nothing."""
    skip: int
    """The lines above the first row of data."""
    width: int
    """The most cells seen in a row, with the empty ones at its end."""
    cells: int = 0
    """The number that all rows are brought to."""
    has_ending: bool = False
    """Whether semicolons end the lines without separating cells."""
    has_thousands: bool = False
    """Whether some column shows that the other mark parts thousands."""
    has_missing: bool = False
    """Whether its first rows lack a value."""
    patterns: tuple[str, ...] = ()
    """Of a serial monitor's capture, which has no separator."""
    is_quoted: bool = False
    """Whether a spreadsheet has put the pieces of that capture in quotes."""
    is_json: bool = False
    units: tuple[str, ...] = ()
    """The row of units below the names, or nothing."""
    titles: int = 0
    """The lines above the header, or above the data if there is none."""

    def is_displaced(self, cell: str, position: int) -> bool:
        """Whether the header has this name, but elsewhere."""
        name = cell.strip()
        return bool(name) and self.header[position : position + 1] != (name,) and name in self.header


def check_width(width: int, where: str) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"{where} has {width:,} columns, and the most is {MOST_COLUMNS:,}. Save it as npz.")


def find_dialect(lines: Sequence[str], options: ReadOptions, expected: Sequence[str], where: str) -> Dialect:
    """`expected` has names that the header should hold, which settles doubts about the row that it is."""
    offset = options.skip or 0
    lines = lines[offset : offset + LINES_SEARCHED]
    if has_ending := options.separator != ";" and have_ending(lines):
        lines = [re.sub(LINE_ENDING + "$", "", line) for line in lines]
    split = functools.cache(functools.partial(split_rows, lines))
    separator = options.separator or find_separator("".join(lines), split)
    rows = split(separator)
    body = body_of(rows)
    if not body:
        raise ValueError(f"{where} has no rows{f' after the {offset} lines skipped' if offset else ''}.")
    numeric = numeric_columns(body)
    used = sorted(row.used for row in body)[len(body) // 2]
    head = _header_row(rows, numeric, used, separator, options, expected)
    start = 0 if head is None else head + 1
    has_units = head is not None and start < len(rows) and is_units(rows[start], numeric)
    units = tuple(tidy(cell).strip("-=") for cell in rows[start].cells) if has_units else ()
    if head is None and options.skip is None:
        start = first_full(rows, used)
    while (
        head is not None
        and start < len(rows)
        and (is_units(rows[start], numeric) or is_remark(rows[start], used))
    ):
        start += 1
    while (
        options.skip is None and start + 1 < len(rows) and is_chatter(rows[start], numeric, used, separator)
    ):
        start += 1
    if not (data := [row for row in rows[start:] if not is_remark(row, used)]):
        raise ValueError(f"{where} has a header but no rows of data.")
    used = usual([row.used for row in data])
    if isinstance(options.header, list):
        names = options.header
    elif head is None:
        names = [""] * max(used, usual([len(row.cells) - is_void(row.cells[-1]) for row in data]))
    else:
        names = names_in(rows[head], separator)
        if len(names) + 1 == used and has_row_names(data, lines[data[0].line]):
            names = ["", *names]
    if len(names) < used and len(names) < data[0].used:
        raise ValueError(
            f"{where}, line {offset + data[0].line + 1} has {data[0].used} cells, but the header has "
            f"{len(names)} names, so it is not clear which is which. Mend the header, give all names with "
            "header=[...], or give the right separator=."
        )
    sample = (row.cells for row in data[:: len(data) // ROWS_COMPARED + 1])
    columns = list(itertools.zip_longest(*sample, fillvalue=""))
    decimal = options.decimal or decimal_mark(columns, separator)
    return Dialect(
        separator,
        decimal,
        names=distinct_names(names),
        header=() if head is None else tuple(rows[head].cells),
        skip=offset + (data[0].line if head is None else rows[start].line),
        width=max(len(names), *(len(row.cells) for row in rows[start:])),
        cells=max(len(names), min(len(row.cells) for row in data)),
        has_ending=has_ending,
        has_thousands=any_has_thousands(columns, decimal),
        has_missing=any(map(is_missing, {cell for column in columns[: len(names)] for cell in column})),
        units=units,
        titles=offset + (data[0].line if head is None else rows[head].line),
    )


def _header_row(
    rows: list[Row], numeric: Units, used: int, separator: str, options: ReadOptions, expected: Sequence[str]
) -> int | None:
    if options.header is False:
        return None
    if isinstance(options.header, list) and not numeric:
        return 0 if rows[0].cells[: rows[0].used] == options.header else None
    if options.header is True and options.skip is not None:
        return 0
    head = find_header(rows, numeric, used, expected, separator)
    return first_full(rows, used) if head is None and options.header is True else head


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    result = []
    for position, written in enumerate(names):
        name = tidy(written) or str(position)
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(result)
