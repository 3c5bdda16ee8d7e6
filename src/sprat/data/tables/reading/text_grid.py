"""Delimited text as a grid: compiled kernels find and read the cells, and rows that are no data go."""

import contextlib
import copy
import functools
import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from sprat.arrays import Array
from sprat.compiler import ANY, F64, I32, I64, U8, U64, Routine, integer, slot
from sprat.data.tables.reading import delimited, numerals
from sprat.data.tables.reading.delimited import FIRST_CELL, INITIAL, LINE, USED_CELLS
from sprat.data.tables.reading.dialect import COMMENT_MARKS, Dialect, starts_comment
from sprat.data.tables.reading.grid import Grid, spelt_out
from sprat.data.tables.reading.origins import Origins

DATA, EMPTY, COMMENT, HEADER, TOTAL, SHORT, LONG = range(7)
TOTALS = {form for word in ("total", "totals", "sum", "grand total") for form in (word.upper(), word.title())}

_MOST_CHECKED = 100
_POWERS = np.array([float(f"1e{power}") for power in range(numerals.MOST_POWER + 1)])
_QUOTED = re.compile(r'[ \t]*"(.*)"[ \t]*', re.DOTALL)
_QUOTE_FAULTS = {
    delimited.OPEN_QUOTE: ": a quote is opened and never closed. Remove or close it.",
    delimited.STRAY_QUOTE: " has a quote out of place. Write a quote in a cell as two.",
}
_BYTES, _CELLS, _WORDS, _NUMBER = slot((ANY,), U8), slot((ANY,), I32), slot((ANY,), I64), integer(0)


class TextGrid(Grid):
    def __init__(
        self,
        parts: Sequence[bytes],
        count: int,
        lines: Origins,
        layout: Dialect,
        strict: bool,
        goes_on: bool = False,
    ) -> None:
        """`parts` hold `count` whole lines, which came from `lines`. The last one's file `goes_on` or ends.

        A row of another length is refused if `strict`. Else it is left out if short, and kept if long.
        """
        separator = layout.separator.encode()
        self._separator = separator if len(separator) == 1 else b"\xff"  # one byte, which UTF-8 never has
        if self._separator != separator:
            parts = [part.replace(separator, self._separator) for part in parts]
        self._layout, self._lines = layout, lines
        self._text = np.frombuffer(b"".join([b"\n", *parts, bytes(delimited.PADDING)]), np.uint8)
        rows = self._split(count)
        states = self._states(rows)
        if not strict:
            states[states == LONG], states[states == SHORT] = DATA, EMPTY
        self.notes = self._checked(states, rows[:-1, LINE], goes_on) + self._swallowed(rows)
        kept = states == DATA
        chosen = slice(-1) if kept.all() else np.flatnonzero(kept)
        self._rows = np.ascontiguousarray(rows[chosen, FIRST_CELL])
        self.origins = lines.of_rows(rows[chosen, LINE])
        self.restarts = np.cumsum(kept)[states == HEADER] if HEADER in states else np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._rows)

    def numbers(self, columns: Sequence[int], dtype: DTypeLike) -> Array:
        values, positions = np.empty((len(self), len(columns))), np.array(columns, np.int32)
        cells = self._text, self._marks, self._rows, len(self), positions, len(positions)
        _numbers()(values, *cells, _POWERS, ord(self._layout.decimal))
        return values.astype(dtype, copy=False)

    def texts(self, column: int, rows: Array | None = None) -> tuple[Array, list[str]]:
        return self._texts(self._rows if rows is None else self._rows[rows], column)

    def first_cells(self, width: int, count: int) -> list[list[str]]:
        cells = np.add.outer(np.arange(width, dtype=np.int32), self._rows[:count])
        return list(spelt_out(*self._texts(cells.ravel(), 0)).reshape(cells.shape).tolist())

    def moments(self, column: int) -> Array | None:
        """Times such as 2024-01-31T10:15:02.5 as two cells: a minute, which many rows share, and a number."""
        starts, ends = self._marks[self._rows + column], self._marks[self._rows + column + 1]
        colons = np.minimum(starts + len("2024-01-31T10:15:"), ends)
        if not ((self._text[colons] == ord(":")) & (colons < ends)).all():
            return None
        halves = copy.copy(self)
        halves._marks = np.column_stack([starts, colons, ends - (self._text[ends - 1] == ord("Z"))]).ravel()
        halves._rows = 3 * np.arange(len(self), dtype=np.int32)
        (codes, minutes), seconds = halves.texts(0), halves.numbers([1], np.float64)[:, 0]
        if not (np.abs(seconds) < 61).all():
            return None
        with contextlib.suppress(ValueError):
            whole = np.array(minutes, "M8[us]").take(codes)
            return np.asarray(whole + np.rint(seconds * 1e6).astype("m8[us]"))
        return None

    def _texts(self, firsts: Array, column: int) -> tuple[Array, list[str]]:
        count, bits = len(firsts), (3 * len(firsts) // 2 + 1).bit_length()
        codes, found, size = np.empty(count, np.int32), np.empty_like(self._text), np.zeros(1, np.int64)
        table = np.zeros(1 << bits, np.int32), np.empty(count + 1, np.uint64)
        _distinct()(codes, found, size, *table, self._text, self._marks, firsts, count, column, bits)
        joined = found[: size[0]].tobytes().replace(b"\xff", self._layout.separator.encode()).decode()
        texts = joined.split("\0")[:-1]
        return codes, list(map(_unquoted, texts)) if '"' in joined else texts

    def _split(self, count: int) -> Array:
        size, separator = len(self._text) - delimited.PADDING, self._separator
        self._marks, rows = np.empty(size, np.int32), np.empty((count + 1, 4), np.int32)
        outcome = np.zeros(3, np.int64)
        _split(separator == b" ")(self._marks, rows, outcome, self._text, size, ord(separator))
        found, fault, line = outcome.tolist()
        if fault:
            raise ValueError(self._lines.place(line) + _QUOTE_FAULTS[fault])
        return rows[: found + 1]

    def _states(self, rows: Array) -> Array:
        """What each row is. Later findings overrule earlier ones."""
        layout, firsts, used = self._layout, rows[:-1, FIRST_CELL], rows[:-1, USED_CELLS]
        widths = used if layout.separator == " " else rows[1:, FIRST_CELL] - firsts

        def having(rows: Array, column: int, test: Callable[[str], bool]) -> Array:
            rows = rows[widths[rows] > column]
            if not len(rows):
                return rows
            codes, texts = self._texts(firsts[rows], column)
            return rows.compress(np.array([test(text.strip(" \t\ufeff")) for text in texts])[codes])

        # Only rows that start as a total, a comment or the header does are looked at.
        is_telling = np.zeros(256, bool)
        for word in *TOTALS, *COMMENT_MARKS, "\ufeff", *layout.header[:1]:
            is_telling[(word.encode() or self._separator)[0]] = True
        doubtful = np.flatnonzero(is_telling.take(rows[:-1, INITIAL]))
        states = np.full(len(firsts), DATA, np.int8)
        states[having(doubtful, 0, TOTALS.__contains__)] = TOTAL
        states[used > len(layout.names)] = LONG
        states[widths < len(layout.names)] = SHORT
        bare = doubtful[self._text[self._marks[firsts[doubtful]] + 1] != delimited.QUOTE]
        states[having(bare, 0, lambda cell: cell.startswith(("# ", "// ", "```")))] = COMMENT
        states[having(doubtful[used[doubtful] == 1], 0, starts_comment)] = COMMENT
        if layout.header:
            for column, name in enumerate(layout.header[:4]):
                doubtful = having(doubtful, column, name.__eq__)
            states[doubtful] = HEADER
        states[used == 0] = EMPTY
        return states

    def _checked(self, states: Array, lines: Array, goes_on: bool) -> list[str]:
        """Refuses rows of another length, and keeps 'Total' as data unless it ends its file."""
        place = self._lines.place
        for row in np.flatnonzero(states >= SHORT)[:1]:
            raise ValueError(
                f"{place(lines[row])} has {'fewer' if states[row] == SHORT else 'more'} cells than the "
                f"table's {len(self._layout.names)} columns. Mend or remove that line. If the table was "
                "misjudged, give separator=, header= or skip=."
            )
        notes = [f"Left out comments, as in {place(line)}." for line in lines[states == COMMENT][:1]]
        if len(totals := np.flatnonzero(states == TOTAL)):
            filled = np.flatnonzero((states != EMPTY) & (states != COMMENT))
            last = filled[np.diff(self._lines.locate(lines[filled])[0], append=-1) != 0]
            if np.isin(totals, last[:-1] if goes_on else last).all():
                notes.append(f"Left out the totals in {place(lines[totals[0]])}.")
            else:
                states[totals] = DATA
        return notes

    def _swallowed(self, rows: Array) -> list[str]:
        """Two stray quotes, such as ditto marks, make one cell of the rows between them."""
        if rows[-1, LINE] == len(rows) - 1:
            return []
        between = len(self._layout.names) - 1
        for row in np.flatnonzero(np.diff(rows[:, LINE]) > 1)[:_MOST_CHECKED]:
            start, end = self._marks[rows[row : row + 2, FIRST_CELL]]
            lines = self._text[start + 1 : end].tobytes().split(b"\n")
            if between and all(line.count(self._separator) == between for line in lines):
                return [
                    f"Lines that look like rows count as one cell in {self._lines.place(rows[row, LINE])}, "
                    "as they lie between quotes. If they are rows, remove the quotes."
                ]
        return []


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


@functools.cache
def _split(aligned: bool) -> Routine:
    return Routine(delimited.split, _CELLS, slot((ANY, 4), I32), _WORDS, _BYTES, _NUMBER, _NUMBER, aligned)


@functools.cache
def _numbers() -> Routine:
    floats = slot((ANY,), F64)
    return Routine(
        numerals.numbers, floats, _BYTES, _CELLS, _CELLS, _NUMBER, _CELLS, _NUMBER, floats, _NUMBER
    )


@functools.cache
def _distinct() -> Routine:
    table = _CELLS, slot((ANY,), U64)
    return Routine(delimited.distinct, _CELLS, _BYTES, _WORDS, *table, _BYTES, _CELLS, _CELLS, *[_NUMBER] * 3)
