"""Making delimited text regular, with one row a line and nothing else, as PyArrow needs it.

Patterns pick out the lines that may be something else, and each of those is read by the csv module.
"""

import csv
import re
from collections.abc import Iterator

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading import arrow
from sprat.data.tables.reading.dialect import Dialect
from sprat.data.tables.reading.first_rows import (
    COMMENT_MARKS,
    LINE_ENDING,
    allow_cells,
    count_used,
    starts_comment,
)
from sprat.data.tables.reading.lines import Lines

TOTALS = {form for word in ("total", "totals", "sum", "grand total") for form in (word.upper(), word.title())}

_STAND_IN = "\x1f"  # for a separator that is no single byte
_SPACE = arrow.from_texts([" "])[0]
_RAGGED = (
    " has {} cells than the table's {} columns. Mend or remove that line. If the table was misjudged, give "
    "separator=, header= or skip=."
)


class Sifter:
    def __init__(self, lines: Lines, dialect: Dialect, goes_on: bool) -> None:
        self._lines, self._dialect = lines, dialect
        self.separator = dialect.separator if dialect.separator.isascii() else _STAND_IN
        self.headers: list[int] = []
        self._comments: list[int] = []
        self._totals: list[int] = []
        self._swallowing: list[int] = []
        blanks, mark = " \t".replace(dialect.separator, ""), re.escape(dialect.separator)
        self._after_quote = re.compile(rf'(?<!")"[{blanks}]+(?={mark}|$)')
        if dialect.has_ending:
            lines.set(re.sub(LINE_ENDING.encode() + b"\n", b"\n", lines.content))
        if dialect.separator == " ":
            words = arrow.compute.ascii_split_whitespace(arrow.compute.ascii_trim_whitespace(lines.strings()))
            lines.set_strings(arrow.compute.binary_join(words, _SPACE))
        elif b' "' in lines.content:  # for PyArrow, a quote only counts right after the separator
            separator = dialect.separator.encode()
            quoted = separator.replace(b"\\", b"\\\\") + b'"'
            lines.set(re.sub(re.escape(separator) + b' +"(?!")', quoted, lines.content))
        if dialect.width > dialect.cells and dialect.separator.isascii() and b'"' not in lines.content:
            self._trim()
        self.judge(self._without_voids(self._doubtful()))
        self._drop_totals(goes_on)

    def _trim(self) -> None:
        """Take the spare separators from the ends of all lines at once, which is far faster than judging."""
        lines, dialect = self._lines, self._dialect
        text = np.frombuffer(lines.content, np.uint8)
        is_mark, kept = text == ord(dialect.separator), np.ones(len(text), bool)
        spare = np.diff(np.searchsorted(np.flatnonzero(is_mark), lines.offsets)) + 1 - dialect.cells
        ends = lines.offsets[1:] - 1
        for _ in range(dialect.width - dialect.cells):
            goes = (spare > 0) & is_mark[ends - 1]
            ends, spare = ends[goes] - 1, spare[goes] - 1
            kept[ends] = False
        lines.set(text[kept].tobytes())

    def _doubtful(self) -> Array:
        """The lines that start as a total, a comment or the header does, are void, or have odd quotes."""
        lines, separator = self._lines, self._dialect.separator
        words, mark = [*TOTALS, *COMMENT_MARKS, *self._dialect.header[:1]], re.escape(separator)
        is_telling = np.zeros(256, bool)
        is_telling[[word.encode()[0] for word in (*words, *' \t,;"', separator) if word]] = True
        chosen = np.flatnonzero(is_telling[np.frombuffer(lines.content, np.uint8)[lines.offsets[:-1]]])
        starts = "|".join(re.escape(word[:100]) or f'"?{mark}' for word in words)
        telling = rf'^([ \t"]*({starts})|[ \t,;"{mark}]*\n)'
        if len(chosen):
            chosen = chosen[arrow.matches(arrow.take(lines.strings(), chosen), telling)]
        if separator != self.separator:
            return lines.filled()
        if b'"' in lines.content:
            blanks = " \t".replace(separator, "")
            cell = rf'("([^"]|"")*"|[{blanks}]*([^"{blanks}{mark}][^{mark}]*)?)'
            is_regular = arrow.matches(lines.strings(), rf"^{cell}({mark}{cell})*\n$")
            chosen = np.union1d(chosen, np.flatnonzero(~is_regular))
        return chosen

    def _without_voids(self, chosen: Array) -> Array:
        """Take out those of mere separators at once, since a spreadsheet may write a million."""
        if not len(chosen):
            return chosen
        void = rf"^[ \t,;{re.escape(self._dialect.separator)}]*\n"
        is_void = arrow.matches(arrow.take(self._lines.strings(), chosen), void)
        is_void = is_void & (self._lines.offsets[chosen] > self._lines.content.rfind(b'"'))  # in no cell
        self._lines.clear(chosen[is_void])
        return np.asarray(chosen[~is_void])

    def judge(self, chosen: Array) -> None:
        """Take each of these lines out, or write it anew with the usual number of cells."""
        texts: dict[int, str] = {}
        allow_cells(len(self._lines.content))
        for line in chosen.tolist():
            if line in texts:
                continue
            if self._lines.raw(line).lstrip(b" \t").startswith((b"# ", b"// ", b"```")):
                self._comments.append(line)
                texts[line] = ""
                continue
            cells, height = self._record(line)
            texts |= dict.fromkeys(range(line, line + height), "")
            if self._is_row(line, cells):
                cells = (cells + [""] * self._dialect.cells)[: self._dialect.cells]
                quoted = ('"' + cell.replace('"', '""').replace("\n", " ") + '"' for cell in cells)
                texts[line] = self.separator.join(quoted)
        self._lines.replace(texts)

    def _record(self, first: int) -> tuple[list[str], int]:
        """The cells that start on a line, and the lines that they take."""
        lines, separator, taken = self._lines, self._dialect.separator, []
        is_open = False

        def following() -> Iterator[str]:
            nonlocal is_open
            for line in range(first, len(lines)):
                taken.append(lines.raw(line).decode())
                yield self._after_quote.sub('"', taken[-1])
            is_open = True

        try:
            cells = next(csv.reader(following(), delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            lines.faults[first] = (
                ": a quote is opened and never closed. Remove or close it."
                if is_open
                else " has a quote out of place. Write a quote in a cell as two."
            )
            return [], 1
        # Two stray quotes, such as ditto marks, make one cell of the rows between them.
        if len(taken) > 1 and all(
            0 < text.count(separator) == len(self._dialect.names) - 1 for text in taken
        ):
            self._swallowing.append(first)
        return cells, len(taken)

    def _is_row(self, line: int, cells: list[str]) -> bool:
        used, names, header = count_used(cells), self._dialect.names, self._dialect.header[:4]
        if not used:
            return False
        is_header = bool(header) and tuple(cell.strip() for cell in cells[: len(header)]) == header
        if is_header and not any(map(self._dialect.is_displaced, cells, range(len(cells)))):
            self.headers.append(line)
        elif used == 1 and starts_comment(cells[0].strip()):
            self._comments.append(line)
        elif len(cells) < len(names) or used > len(names):
            self._lines.faults[line] = _RAGGED.format("more" if used > len(names) else "fewer", len(names))
        else:
            if cells[0].strip() in TOTALS:
                self._totals.append(line)
            return True
        return False

    def _drop_totals(self, goes_on: bool) -> None:
        """'Total' is data unless it ends its file."""
        if self._totals:
            filled = self._lines.filled()
            last = filled[np.diff(self._lines.origins.locate(filled)[0], append=-1) != 0]
            if not np.isin(self._totals, last[:-1] if goes_on else last).all():
                self._totals = []
            self._lines.clear(self._totals)

    def notes(self) -> list[str]:
        found = {
            "Left out comments, as in {}.": self._comments,
            "Left out the totals in {}.": self._totals,
            "Lines that look like rows count as one cell in {}, as they lie between quotes. If they are "
            "rows, remove the quotes.": self._swallowing,
        }
        return [note.format(self._lines.origins.place(min(lines))) for note, lines in found.items() if lines]
