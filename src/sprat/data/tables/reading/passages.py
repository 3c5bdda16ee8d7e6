"""A text file as its dialect, and its data in passages of whole lines."""

import dataclasses
import functools
import io
import re
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from sprat.data.tables.reading import damage, documents, formats
from sprat.data.tables.reading.captures import continues_capture, find_capture
from sprat.data.tables.reading.dialect import Dialect, check_width, find_dialect
from sprat.data.tables.reading.first_rows import SEPARATORS
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.sources import WORKBOOKS, Source, suffix
from sprat.data.tables.reading.text import is_text, not_text, open_text, read_lines
from sprat.data.tables.reading.workbook import sheet_text

HEAD_CHARACTERS = 1 << 17
HEAD_LINES = 32
PIECE_CHARACTERS = 1 << 20

_END_CHARACTERS = 1 << 13
_MOST_STARTS = 16
_DIGITS = re.compile(r"\d+")
_FRAME_MARKS = re.compile(r"[:=>(\[{;]")
_STARTS_CUT = " starts within a number. Mend or remove that line."
_ENDS_CUT = " is cut short. Mend or remove that line, or end it with a line break if it is whole."


class Passage(NamedTuple):
    """Consecutive lines of one text file."""

    layout: Dialect
    source: int
    first: int
    length: int
    content: bytes
    faults: dict[int, str]
    """Of its lines, from 0, that are cut."""
    goes_on: bool
    """Whether the file has more rows."""


def piece_characters(layout: Dialect) -> int:
    """Each column of a piece has a cost of its own, so wide tables get larger ones."""
    return PIECE_CHARACTERS * min(1 + len(layout.names) // 300, 8)


class _Shape(NamedTuple):
    """Of the first row of data."""

    starts_with_number: bool
    separators: int
    is_filled: bool
    frame_marks: frozenset[str]


def _shape(rows: str, layout: Dialect) -> _Shape:
    line = rows.partition("\n")[0].strip(' "')
    separators = 0 if layout.separator in ("", " ") else line.count(layout.separator)
    starts_with_number = line.lstrip("+-")[:1].isdigit()
    return _Shape(starts_with_number, separators, bool(line), frozenset(_FRAME_MARKS.findall(line)))


class _Start(NamedTuple):
    """Files from one logger start alike, and finding a dialect takes longer than reading a small file."""

    layout: Dialect
    above: list[str]
    shape: _Shape

    def fits(self, above: list[str], rows: str) -> bool:
        """Titles may differ in their numbers, such as a date. The header may not."""
        titles = self.layout.titles
        if above[titles:] != self.above[titles:] or _shape(rows, self.layout) != self.shape:
            return False
        own, other = ([_DIGITS.sub("0", line) for line in lines[:titles]] for lines in (self.above, above))
        if self.layout.patterns:
            return own == other and continues_capture(rows[:_END_CHARACTERS].split("\n"), self.layout)
        return own == other


class TextReader:
    def __init__(self, options: ReadOptions, expected: Sequence[str], keys: tuple[str, ...]) -> None:
        """`keys` are those of all JSON lines, where the first lines of a file do not show them."""
        self.options, self.expected, self.keys = options, expected, keys
        self._known: list[_Start] = []
        self._converted = functools.lru_cache(1)(self._convert)  # for its head, and then for its rows

    def passages(self, source: Source, index: int, is_log: bool) -> Generator[Passage, None, None]:
        with self._open(source) as stream:
            layout, text = self._start(source, stream)
            line = 0 if source.has_rows else layout.skip + 1
            starts_cut = is_log and not layout.header and damage.starts_cut(text[:_END_CHARACTERS])
            faults = {0: _STARTS_CUT} if starts_cut else {}
            while text:
                text = text.replace("\0", "") if "\0" in text else text  # the padding of SD cards
                content = (text if text.endswith("\n") else text + "\n").encode(errors="surrogateescape")
                length = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
                if not text.endswith("\n") and damage.ends_cut(text, is_log):
                    faults[length - 1] = _ENDS_CUT
                text = read_lines(stream, piece_characters(layout), source.name, layout.separator)
                yield Passage(layout, index, line, length, content, faults, bool(text) and not text.isspace())
                line, faults = line + length, {}

    def _open(self, source: Source) -> AbstractContextManager[IO[str]]:
        if suffix(source.content) in WORKBOOKS or source.has_rows:
            return io.StringIO(self._converted(source.content))
        return open_text(source.content, self.options)

    def _convert(self, path: Path) -> str:
        if suffix(path) in WORKBOOKS:
            return sheet_text(path, self.options.sheet)
        as_text = documents.arff_text if suffix(path) == ".arff" else documents.json_text
        with open_text(path, self.options, "strict") as stream:
            return as_text(stream, str(path))

    def _start(self, source: Source, stream: IO[str]) -> tuple[Dialect, str]:
        """The dialect, and the first lines of data."""
        least = (self.options.skip or 0) + HEAD_LINES
        separators = self.options.separator or SEPARATORS
        text = read_lines(stream, HEAD_CHARACTERS, source.name, separators, least).removeprefix("\ufeff")
        for known in self._known:
            *above, rows = text.split("\n", known.layout.skip)
            if known.fits(above, rows):
                return known.layout, rows
        formats.check_text(text, source.name, self.options)
        text = text.replace("\0", "")
        lines = text.split("\n")
        widths = [max(map(line.count, separators)) + 1 for line in lines[-4:] if line and '"' not in line]
        check_width(min(widths, default=0), source.name)  # since finding such a table's dialect takes long
        layout = self._dialect(source, lines)
        check_width(layout.width, source.name)
        if not is_text("".join(layout.names)):
            raise ValueError(source.name + not_text(self.options.encoding))
        above, rows = lines[: layout.skip], "\n".join(lines[layout.skip :])
        shape = _shape(rows, layout)
        is_telling = layout.patterns or (layout.separator and (layout.header or shape.starts_with_number))
        if is_telling and len(self._known) < _MOST_STARTS:
            self._known.append(_Start(layout, above, shape))
        return layout, rows

    def _dialect(self, source: Source, lines: list[str]) -> Dialect:
        options = self.options
        if source.has_rows:
            header = options.header if isinstance(options.header, list) else True
            options = ReadOptions(
                separator=",", decimal=options.decimal, header=header, skip=int(header is not True)
            )
        elif suffix(source.content) in WORKBOOKS:
            options = dataclasses.replace(options, separator=",")
        elif found := documents.find_json_lines(lines, options, source.name, self.keys) or (
            not options.separator and find_capture(lines, options)
        ):
            return found
        return find_dialect(lines, options, self.expected, source.name)
