"""Sources cut into pieces that are read one at a time, so that memory does not grow with a file."""

import dataclasses
import functools
import io
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from sprat.data.tables.reading.dialect import SEPARATORS, Dialect, distinct_names, find_dialect
from sprat.data.tables.reading.grid import Grid
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.origins import Origins
from sprat.data.tables.reading.sources import WORKBOOKS, Source
from sprat.data.tables.reading.text import open_text, read_lines
from sprat.data.tables.reading.text_grid import TextGrid
from sprat.data.tables.reading.typed import Frame, Parquet, TypedGrid
from sprat.data.tables.reading.workbook import sheet_text

HEAD_CHARACTERS = 1 << 17
HEAD_LINES = 32
HEAD_ROWS = 2000
PIECE_CHARACTERS = 1 << 20
PIECE_CELLS = 1 << 21
MOST_COLUMNS = 25_000


class Piece(NamedTuple):
    where: str
    layout: Dialect
    open: Callable[[Sequence[int]], Grid]
    """Takes the columns that will be asked for. It does the work, so it runs on another thread."""


class _Lines(NamedTuple):
    """Consecutive lines of one text file."""

    layout: Dialect
    source: int
    first: int
    length: int
    content: bytes
    goes_on: bool  # whether the file has more rows


class Head(NamedTuple):
    """The first rows of the first source, from which the use of each column is chosen."""

    where: str
    layout: Dialect
    columns: list[list[str]]


class Cutter:
    def __init__(self, sources: list[Source], options: ReadOptions, expected: Sequence[str]) -> None:
        self.sources, self.options, self.expected = sources, options, expected
        self._layouts: dict[tuple[str, tuple[bool, int]], Dialect] = {}
        self._sheet = functools.lru_cache(1)(sheet_text)  # for its head, and then for its rows

    def with_names(self, names: list[str]) -> "Cutter":
        return Cutter(self.sources, dataclasses.replace(self.options, header=names), ())

    def head(self) -> Head:
        source = self.sources[0]
        if source.is_typed:
            piece = next(self._typed_pieces(0, HEAD_ROWS))
        else:
            with closing(self._lines(0)) as found:
                piece = self._text_piece([next(found)], strict=False)
        width = len(piece.layout.names)
        return Head(source.name, piece.layout, piece.open(range(width)).first_cells(width, HEAD_ROWS))

    def pieces(self) -> Iterator[Piece]:
        for is_typed, run in itertools.groupby(enumerate(self.sources), lambda each: each[1].is_typed):
            if is_typed:
                yield from (piece for index, _ in run for piece in self._typed_pieces(index))
            else:
                yield from map(
                    self._text_piece, _gathered(lines for index, _ in run for lines in self._lines(index))
                )

    def _text_piece(self, batch: list[_Lines], strict: bool = True) -> Piece:
        layouts, files, firsts, lengths, parts, going_on = zip(*batch, strict=True)
        lines = Origins(self.sources, np.cumsum(lengths) - lengths, np.array(files), np.array(firsts))
        where, layout = self.sources[files[0]].name, layouts[0]
        return Piece(
            where, layout, lambda _: TextGrid(parts, sum(lengths), lines, layout, strict, going_on[-1])
        )

    def _open(self, path: Path) -> AbstractContextManager[IO[str]]:
        if path.suffix.lower() in WORKBOOKS:
            return io.StringIO(self._sheet(path, self.options.sheet))
        return open_text(path, self.options)

    def _start(self, source: Source, stream: IO[str]) -> tuple[Dialect, str]:
        """The layout, and the first lines of data."""
        options = self.options
        least = (options.skip or 0) + HEAD_LINES
        separators = options.separator or SEPARATORS
        text = read_lines(stream, HEAD_CHARACTERS, source.name, separators, least).removeprefix("\ufeff")
        text += "" if text.endswith("\n") else "\n"
        for (above, shape), layout in self._layouts.items():  # files from one logger start alike
            if text.startswith(above) and _shape(text, len(above), layout) == shape:
                return layout, text[len(above) :]
        if "\0" in text[:8]:
            raise ValueError(f"{source.name} is not a text file. If it is UTF-16, give encoding='utf-16-le'.")
        text = text.replace("\0", "")
        lines = text.split("\n")
        if source.content.suffix.lower() in WORKBOOKS:
            options = dataclasses.replace(options, separator=",")
        layout = find_dialect(lines, options, self.expected, source.name)
        _check_width(layout.width, source.name)
        above = "".join(line + "\n" for line in lines[: layout.skip])
        shape = _shape(text, len(above), layout)
        if (layout.header or shape[0]) and len(self._layouts) < 16:
            self._layouts[above, shape] = layout
        return layout, text[len(above) :]

    def _lines(self, index: int) -> Generator[_Lines, None, None]:
        source = self.sources[index]
        with self._open(source.content) as stream:
            layout, text = self._start(source, stream)
            line = layout.skip + 1
            while text:
                content = _whole_lines(text).encode()
                length = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
                text = read_lines(stream, PIECE_CHARACTERS, source.name, layout.separator)
                yield _Lines(layout, index, line, length, content, bool(text) and not text.isspace())
                line += length

    def _typed_pieces(self, index: int, size: int | None = None) -> Iterator[Piece]:
        source = self.sources[index]
        table = Parquet(source.content) if isinstance(source.content, Path) else Frame(source.content)
        names = table.names
        if not table.count or not names:
            raise ValueError(f"There are no rows of data in {source.name}.")
        _check_width(len(names), source.name)
        header = () if names == [str(k) for k in range(len(names))] else tuple(names)
        if isinstance(self.options.header, list) and len(self.options.header) == len(names):
            names = self.options.header
        layout = Dialect("", ".", distinct_names(names), header, 0, len(names))
        size = size or max(PIECE_CELLS // len(names), HEAD_ROWS)
        for first in range(0, table.count, size):
            rows = slice(first, min(first + size, table.count))
            origins = Origins(self.sources, *np.array([[0], [index], [first]]))
            yield Piece(source.name, layout, functools.partial(TypedGrid, table, rows, origins))


def _gathered(found: Iterable[_Lines]) -> Iterator[list[_Lines]]:
    """Small files of one layout share a piece, because a piece costs more than such a file."""
    batch: list[_Lines] = []
    size = 0
    for lines in found:
        if batch and (lines.layout != batch[0].layout or size >= PIECE_CHARACTERS // 2):
            yield batch
            batch, size = [], 0
        batch.append(lines)
        size += len(lines.content)
    yield batch


def _whole_lines(text: str) -> str:
    """With a last line end, and without the zeros that SD cards leave as padding."""
    return (text.replace("\0", "") if "\0" in text else text) + ("" if text.endswith("\n") else "\n")


def _shape(text: str, start: int, layout: Dialect) -> tuple[bool, int]:
    """Whether the line begins with a number, and its separators."""
    line = text[start : text.find("\n", start)].strip(' "')
    return line.lstrip("+-")[:1].isdigit(), 0 if layout.separator == " " else line.count(layout.separator)


def _check_width(width: int, where: str) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"{where} has {width:,} columns, and the most is {MOST_COLUMNS:,}. Save it as npz.")
