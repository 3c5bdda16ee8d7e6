"""Sources cut into pieces that DuckDB reads one at a time, so that memory does not grow with a file."""

import dataclasses
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.engine import Connection, Engine, literal, local_file
from sprat.data.tables.layout import Layout, distinct_names, find_layout, split_lines
from sprat.data.tables.options import ReadOptions
from sprat.data.tables.paths import WORKBOOKS, Source
from sprat.data.tables.text import open_text

HEAD_CHARACTERS = 1 << 17
HEAD_ROWS = 2000
PIECE_CHARACTERS = 1 << 21
PIECE_CELLS = 1 << 21
LONGEST_LINE = 1 << 21
MOST_COLUMNS = 25_000


class Span(NamedTuple):
    """Consecutive lines of one source. Rows of Parquet files and frames count as lines, from 0."""

    source: int
    first: int
    length: int


@dataclasses.dataclass
class Piece:
    layout: Layout
    spans: list[Span]

    @contextmanager
    def relation(self, connection: Connection, folder: Path) -> Iterator[str]:
        """SQL for the rows, with columns c0, c1 and so on."""
        raise NotImplementedError


@dataclasses.dataclass
class TextPiece(Piece):
    texts: list[str]

    @contextmanager
    def relation(self, connection: Connection, folder: Path) -> Iterator[str]:
        # Every line becomes a row, empty ones too, so that each row's line is known. Absent cells are
        # NULL and empty ones are '', which lets the caller refuse a row of another length.
        text = "".join(self.texts).replace("\0", "")  # SD cards leave such padding
        if self.layout.separator == " ":
            text = "\n".join([" ".join(line.split()) for line in text.split("\n")])
        data = text.encode()
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        if len(empty := ends[np.diff(ends, prepend=-1) == 1]):
            data = np.insert(np.frombuffer(data, np.uint8), empty, ord(" ")).tobytes()
        path = folder / f"piece-{threading.get_ident()}.csv"
        path.write_bytes(data)
        columns = ", ".join(f"c{k}: 'VARCHAR'" for k in range(self.layout.width + 2))
        try:
            yield (
                f"read_csv({local_file(connection, path)}, auto_detect = false, columns = {{{columns}}}, "
                f"delim = {literal(self.layout.separator)}, quote = '\"', escape = '\"', header = false, "
                "null_padding = true, nullstr = chr(1), parallel = false, hive_partitioning = false, "
                f"max_line_size = {len(data) + 16}, buffer_size = {len(data) + 16})"
            )
        finally:
            path.unlink()


@dataclasses.dataclass
class TypedPiece(Piece):
    """Rows of a Parquet file or a frame."""

    content: Path | dict[str, Array]
    numeric: list[bool]

    @contextmanager
    def relation(self, connection: Connection, folder: Path) -> Iterator[str]:
        rows = slice(self.spans[0].first, self.spans[0].first + self.spans[0].length)
        if isinstance(self.content, Path):
            names = ", ".join(f"c{k}" for k in range(self.layout.width))
            yield (
                f"(FROM {_parquet(connection, self.content, ', file_row_number = true')} AS t({names}, n) "
                f"WHERE n >= {rows.start} AND n < {rows.stop})"
            )
        else:
            connection.register("frame", {name: _plain(cells[rows]) for name, cells in self.content.items()})
            yield "frame"


class Head(NamedTuple):
    """The first rows of the first source, from which the use of each column is chosen."""

    where: str
    layout: Layout
    columns: list[list[str]]


class Cutter:
    def __init__(
        self, sources: list[Source], options: ReadOptions, expected: Sequence[str], engine: Engine
    ) -> None:
        self.sources, self.options, self.expected, self.engine = sources, options, expected, engine
        self._layouts: dict[tuple[str, tuple[bool, int]], Layout] = {}

    def with_names(self, names: list[str]) -> "Cutter":
        return Cutter(self.sources, dataclasses.replace(self.options, header=names), (), self.engine)

    def head(self) -> Head:
        source = self.sources[0]
        if source.is_typed:
            piece = next(self._typed_pieces(0, HEAD_ROWS))
            with self.engine.connect() as connection, piece.relation(connection, self.engine.folder) as sql:
                texts = ", ".join(f"coalesce(c{k}::VARCHAR, '')" for k in range(piece.layout.width))
                layout, rows = piece.layout, connection.sql(f"SELECT {texts} FROM {sql}").fetchall()
        else:
            with open_text(source.content, self.options, self.engine) as stream:
                layout, text = self._start(source, stream)
            found = split_lines(text.split("\n", HEAD_ROWS)[:-1], layout.separator)
            rows = [tuple(row.cells) for row in found if tuple(row.cells) != layout.header]
        rows = [row for row in rows if len(row) >= len(layout.names)]
        return Head(source.name, layout, [[row[k] for row in rows] for k in range(len(layout.names))])

    def pieces(self) -> Iterator[Piece]:
        """Small files of one layout share a piece, because a query costs more than such a file."""
        waiting: TextPiece | None = None
        size = 0
        for index, source in enumerate(self.sources):
            for piece in self._typed_pieces(index) if source.is_typed else self._text_pieces(index):
                if waiting and isinstance(piece, TextPiece) and piece.layout == waiting.layout:
                    waiting.spans += piece.spans
                    waiting.texts += piece.texts
                else:
                    if waiting:
                        yield waiting
                    waiting, size = piece if isinstance(piece, TextPiece) else None, 0
                size += len(piece.texts[0]) if isinstance(piece, TextPiece) else PIECE_CHARACTERS
                if size >= PIECE_CHARACTERS // 2:
                    yield waiting or piece
                    waiting = None
        if waiting:
            yield waiting

    def _start(self, source: Source, stream: IO[str]) -> tuple[Layout, str]:
        """The layout, and the first lines of data."""
        text = "".join(stream.readline(LONGEST_LINE) for _ in range((self.options.skip or 0) + 32))
        text = (text + _read_lines(stream, HEAD_CHARACTERS, source.name)).removeprefix("\ufeff")
        text += "" if text.endswith("\n") else "\n"
        for (above, shape), layout in self._layouts.items():  # files from one logger start alike
            if text.startswith(above) and _shape(text, len(above), layout) == shape:
                return layout, text[len(above) :]
        if "\0" in text[:8]:
            raise ValueError(f"{source.name} is not a text file. If it is UTF-16, give encoding='utf-16-le'.")
        text = text.replace("\0", "")
        lines = text.split("\n")
        if max(map(len, lines)) >= LONGEST_LINE:
            raise _too_long(source.name)
        options = self.options
        if source.content.suffix.lower() in WORKBOOKS:
            options = dataclasses.replace(options, separator=",")
        layout = find_layout(lines, options, self.expected, source.name)
        _check_width(layout.width, source.name)
        above = "".join(line + "\n" for line in lines[: layout.skip])
        shape = _shape(text, len(above), layout)
        if (layout.header or shape[0]) and len(self._layouts) < 16:
            self._layouts[above, shape] = layout
        return layout, text[len(above) :]

    def _text_pieces(self, index: int) -> Iterator[Piece]:
        source = self.sources[index]
        with open_text(source.content, self.options, self.engine) as stream:
            layout, text = self._start(source, stream)
            line = layout.skip + 1
            while text:
                text += "" if text.endswith("\n") else "\n"
                span = Span(index, line, text.count("\n"))
                yield TextPiece(layout, [span], [text])
                line += span.length
                # A query's cost grows with its columns, so wide tables take longer pieces.
                text = _read_lines(stream, PIECE_CHARACTERS * min(1 + layout.width // 16, 8), source.name)

    def _typed_pieces(self, index: int, size: int | None = None) -> Iterator[Piece]:
        source = self.sources[index]
        content = source.content
        if isinstance(content, Path):
            names, numeric, count = self._describe_parquet(content)
        else:
            names, count = [str(name) for name in content.columns], len(content)
            if len(set(names)) < len(names):
                raise ValueError("The data frame has two columns of one name. Rename one of them.")
            content = {f"c{k}": _column(content[name]) for k, name in enumerate(content.columns)}
            numeric = [cells.dtype.kind in "fiu" for cells in content.values()]
        if not count or not names:
            raise ValueError(f"There are no rows of data in {source.name}.")
        _check_width(len(names), source.name)
        numbered = names == [str(k) for k in range(len(names))]
        header = () if numbered else tuple(names)
        if isinstance(self.options.header, list) and len(self.options.header) == len(names):
            names = self.options.header
        layout = Layout("", ".", distinct_names(names), header, 0, len(names))
        size = size or max(PIECE_CELLS // len(names), HEAD_ROWS)
        for first in range(0, count, size):
            yield TypedPiece(layout, [Span(index, first, min(size, count - first))], content, numeric)

    def _describe_parquet(self, path: Path) -> tuple[list[str], list[bool], int]:
        import duckdb

        with self.engine.connect() as connection:
            try:
                table = connection.sql(f"FROM {_parquet(connection, path)}")
                numeric = [kind.id.endswith(("int", "integer", "float", "double")) for kind in table.types]
                return table.columns, numeric, len(table)
            except duckdb.Error as error:
                raise ValueError(f"{path} cannot be read as Parquet: {str(error).splitlines()[0]}") from None


def _shape(text: str, start: int, layout: Layout) -> tuple[bool, int]:
    """Whether the line begins with a number, and its separators."""
    line = text[start : text.find("\n", start)].strip(' "')
    return line.lstrip("+-")[:1].isdigit(), 0 if layout.separator == " " else line.count(layout.separator)


def _read_lines(stream: IO[str], size: int, where: str) -> str:
    """About `size` characters, up to a line end that is outside quotes."""
    parts = [stream.read(size), stream.readline(LONGEST_LINE)]
    if len(parts[1]) == LONGEST_LINE:
        raise _too_long(where)
    quotes = sum(part.count('"') for part in parts if '"' in part)
    while quotes % 2 and len(parts) < 1000 and parts[-1]:  # a lone quote, as in 5" disk, never closes
        parts.append(stream.readline(LONGEST_LINE))
        quotes += parts[-1].count('"')
    return "".join(parts)


def _too_long(where: str) -> ValueError:
    return ValueError(f"{where} has a line of over {LONGEST_LINE:,} characters, so it is not a table.")


def _check_width(width: int, where: str) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"{where} has {width:,} columns, and the most is {MOST_COLUMNS:,}. Save it as npz.")


def _parquet(connection: Connection, path: Path, options: str = "") -> str:
    return f"read_parquet({local_file(connection, path)}, hive_partitioning = false{options})"


def _column(series: Any) -> Array:
    cells = np.asarray(series.to_numpy())
    return cells.astype(np.float32) if cells.dtype == np.float16 else cells


def _plain(cells: Array) -> Array:
    """Numbers as they are, and all else as text."""
    if cells.dtype.kind in "fiu":
        return np.ascontiguousarray(cells, cells.dtype.newbyteorder("="))
    if cells.dtype.kind == "m":
        return np.asarray(cells / np.timedelta64(1, "s"))
    return np.array(["" if cell is None else str(cell) for cell in cells], object)
