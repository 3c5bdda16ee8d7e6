"""Finding the table in the first lines of a text file."""

import csv
import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sprat.data.tables.reading.cells import find_name, is_date_or_time, is_missing, number, tidy
from sprat.data.tables.reading.numbers import any_has_thousands, decimal_mark, measure
from sprat.data.tables.reading.options import ReadOptions

COMMENT_MARKS = ("#", "//", "```")
SPREADSHEET_ERROR = "#(N/A|[A-Z/0]+[!?])"
SEPARATORS = "\t;|,"
LINES_SEARCHED = 300
ROWS_COMPARED = 24
MOST_COLUMNS = 25_000
LINE_ENDING = r";[; ]*"

UNIT = re.compile(
    r"|[-1%]|[(\[].*[)\]]|.*[/°²^].*|[mkµunhc]?(s|g|m|v|a|t|hz|pa|n)|deg|rad|dps|sec|[ckf]|rpm|units?", re.I
)


_SETTING = re.compile(r"[^\W\d]: ?\d|\d:\d\d:")
_NOISE = re.compile(r"[: ]0x[0-9a-f]|[\x01-\x08\x0e-\x1a]", re.I)
_SPOILT = re.compile(r"\d[.,]\d|^-?inf(inity)?$|^" + SPREADSHEET_ERROR, re.I)


class Row(NamedTuple):
    line: int
    """Counted from 0."""
    cells: list[str]
    used: int
    """The number of cells, without a trailing run of empty ones."""
    is_comment: bool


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
    """Their usual number."""
    has_ending: bool = False
    """Whether semicolons end the lines without separating cells."""
    has_thousands: bool = False
    """Whether some column shows that the other mark parts thousands."""
    has_missing: bool = False
    """Whether its first rows lack a value."""
    patterns: tuple[str, ...] = ()
    """Of a serial monitor's capture, which has no separator."""
    is_json: bool = False


def check_width(width: int, where: str) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"{where} has {width:,} columns, and the most is {MOST_COLUMNS:,}. Save it as npz.")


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


def _split(lines: Sequence[str], separator: str) -> list[Row]:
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


def find_dialect(lines: Sequence[str], options: ReadOptions, expected: Sequence[str], where: str) -> Dialect:
    """`expected` has names that the header should hold, which settles doubts about the row that it is."""
    offset = options.skip or 0
    lines = lines[offset : offset + LINES_SEARCHED]
    if has_ending := options.separator != ";" and _have_ending(lines):
        lines = [re.sub(LINE_ENDING + "$", "", line) for line in lines]
    split = functools.cache(functools.partial(_split, lines))
    separator = options.separator or _separator("".join(lines), split)
    rows = split(separator)
    body = _body(rows)
    if not body:
        raise ValueError(f"{where} has no rows{f' after the {offset} lines skipped' if offset else ''}.")
    numeric = _numeric_columns(body)
    used = sorted(row.used for row in body)[len(body) // 2]
    if options.header is False:
        head = None
    elif isinstance(options.header, list) and not numeric:
        head = 0 if rows[0].cells[: rows[0].used] == options.header else None
    elif options.header is True and options.skip is not None:
        head = 0
    else:
        head = _header(rows, numeric, used, expected, separator)
        if head is None and options.header is True:
            head = _first_full(rows, used)
    start = 0 if head is None else head + 1
    if head is None and options.skip is None:
        start = _first_full(rows, used)
    while (
        head is not None
        and start < len(rows)
        and (_is_units(rows[start], numeric) or _is_remark(rows[start], used))
    ):
        start += 1
    while (
        options.skip is None and start + 1 < len(rows) and _is_chatter(rows[start], numeric, used, separator)
    ):
        start += 1
    if not (data := [row for row in rows[start:] if not _is_remark(row, used)]):
        raise ValueError(f"{where} has a header but no rows of data.")
    used = _usual([row.used for row in data])
    if isinstance(options.header, list):
        names = options.header
    elif head is None:
        names = [""] * max(used, _usual([len(row.cells) - is_void(row.cells[-1]) for row in data]))
    else:
        names = _names(rows[head], separator)
        if len(names) + 1 == used and _has_row_names(data, lines[data[0].line]):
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
        distinct_names(names),
        () if head is None else tuple(rows[head].cells),
        offset + (data[0].line if head is None else rows[start].line),
        max(len(names), *(len(row.cells) for row in rows[start:])),
        max(len(names), _usual([len(row.cells) for row in data])),
        has_ending,
        any_has_thousands(columns, decimal),
        any(map(is_missing, {cell for column in columns[: len(names)] for cell in column})),
    )


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    result = []
    for position, written in enumerate(names):
        name = tidy(written) or str(position)
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(result)


def _usual(counts: list[int]) -> int:
    return Counter(counts).most_common(1)[0][0]


def _body(rows: list[Row]) -> list[Row]:
    """Rows far enough down to be data."""
    rows = [row for row in rows if not row.is_comment] or rows
    return rows[len(rows) // 2 :][-min(max(len(rows) // 8, 6), ROWS_COMPARED) :]


def _have_ending(lines: Sequence[str]) -> bool:
    """Whether most lines have semicolons only at their end, after more than one number."""
    sample = [line for line in lines if line.strip()][-ROWS_COMPARED:]
    ended = [line.rstrip("; ") for line in sample if line.rstrip().endswith(";")]
    return 2 * sum(";" not in line and number(line) is None for line in ended) > len(sample)


def _separator(text: str, split: Callable[[str], list[Row]]) -> str:
    """The one that cuts rows evenly and leaves the most characters inside numbers."""
    scores: dict[str, tuple[int, int]] = {}
    for separator in SEPARATORS + " ":
        if separator not in text or (separator == " " and scores):
            continue
        rows = split(separator)
        if not (body := _body(rows)):
            continue
        widths = [len(row.cells) for row in body]
        counts = Counter(itertools.chain.from_iterable(row.cells for row in body))
        digits = sum(
            len(cell) * count for cell, count in counts.items() if measure(cell) or is_date_or_time(cell)
        )
        if 2 * sum(width > 1 for width in widths) >= len(body) and (digits or separator != " "):
            if separator == "," and _is_one_column(rows):
                return ";"
            scores[separator] = (digits, _usual(widths))
    return max(scores, key=scores.__getitem__, default=",")


def _is_one_column(rows: list[Row]) -> bool:
    """One name above numbers with decimal commas."""
    return (
        len(rows[0].cells) == 1
        and not rows[0].is_comment
        and all(number(",".join(row.cells)) is not None for row in rows[1:])
    )


def _numeric_columns(body: list[Row]) -> list[int]:
    vote = functools.cache(lambda cell: 0 if is_missing(cell) else -1 if _is_word(cell) else 1)
    columns = itertools.zip_longest(*(row.cells for row in body), fillvalue="")
    return [position for position, column in enumerate(columns) if sum(map(vote, column)) > 0]


def _is_word(cell: str) -> bool:
    return number(cell) is None and not (is_missing(cell) or is_void(cell) or is_date_or_time(cell))


def _count_words(row: Row, columns: list[int]) -> int:
    return sum(_is_word(row.cells[k]) for k in columns if k < len(row.cells))


def _is_full(row: Row, used: int) -> bool:
    return 2 * sum(not is_void(cell) for cell in row.cells) > used


def _is_remark(row: Row, used: int) -> bool:
    return row.is_comment and (row.used < used or used == 1 or row.cells[0].startswith(("# ", "//")))


def _first_full(rows: list[Row], used: int) -> int:
    """Titles are words alone. A row with a number in it is data, however short."""
    for index, row in enumerate(rows):
        if not _is_remark(row, used) and (_is_full(row, used) or number(row.cells[0]) is not None):
            return index
    return 0


def _is_units(row: Row, numeric: list[int]) -> bool:
    cells = [row.cells[k] for k in numeric if k < len(row.cells)]
    return not any(cell.strip("-=") for cell in row.cells) or (
        _count_words(row, numeric) > 0
        and not _is_spoilt(row)
        and not any(number(cell) is not None and cell != "1" for cell in cells)
        and 2 * sum(bool(UNIT.fullmatch(cell)) for cell in cells) > len(cells)
    )


def _header(
    rows: list[Row], numeric: list[int], used: int, expected: Sequence[str], separator: str
) -> int | None:
    """The index of the row of names, if there is one."""
    first = _first_full(rows, used)
    if _numbers_columns(rows[first : first + 2]):
        return first
    solid = (
        index
        for index, row in enumerate(rows)
        if numeric and _is_full(row, used) and not row.is_comment and not _count_words(row, numeric)
    )
    top = next(solid, len(rows) if numeric else first + 1)
    for name in expected[:1]:
        for index, row in enumerate(rows[: top + ROWS_COMPARED]):
            if row.used >= used - 1 and not row.is_comment and find_name(name, row.cells) is not None:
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
    named = [k for k in named if k - 1 not in named or not _is_units(rows[k], numeric)]
    return max(
        named,
        key=lambda k: (min(len({*rows[k].cells} - {""}), used), not _is_spoilt(rows[k]), k),
        default=None,
    )


def _is_message(row: Row, used: int, is_last: bool, separator: str) -> bool:
    """Whether a row above the data is what a device says as it starts, such as 'rst:0x1, boot:0x13'."""
    text = separator.join(row.cells)
    if row.is_comment or _NOISE.search(text):
        return not row.is_comment
    if row.used == used:
        return not is_last and _SETTING.search(text) is not None
    is_phrase = row.used > used if separator == " " else any(" " in cell for cell in row.cells)
    return is_phrase or text.endswith((".", "!")) or _SETTING.search(text) is not None


def _is_chatter(row: Row, numeric: list[int], used: int, separator: str) -> bool:
    """Whether a row where the data should start is still a message."""
    if not numeric or _is_remark(row, used):
        return bool(numeric)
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


def _names(row: Row, separator: str) -> list[str]:
    names = row.cells[: row.used]
    if row.is_comment and names[0] != "#":
        names[0] = names[0].lstrip("#/ ")
    elif row.is_comment and separator == " ":
        del names[0]
    formats = [re.search(r"%\w+\((.+)\)", name) for name in names]  # as in %float(GyroX)
    return [found[1] if found else name for name, found in zip(names, formats, strict=True)]


def _has_row_names(data: list[Row], line: str) -> bool:
    """R writes a quoted name before each row, and nothing above those names."""
    names = {row.cells[0] for row in data}
    counts_up = all(name.isdigit() for name in names) and is_date_or_time(data[0].cells[1])
    quoted = line.startswith('"') and line.count('"') < 2 * len(data[0].cells)
    return len(names) == len(data) and (quoted or counts_up) and not is_date_or_time(data[0].cells[0])
