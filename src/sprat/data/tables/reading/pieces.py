"""Sources cut into pieces that are read one at a time, so that memory does not grow with a file."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sprat.data.tables.reading import cells
from sprat.data.tables.reading.capture_grid import capture_grid
from sprat.data.tables.reading.csv_grid import CODE, MOMENT, NUMBER, STRING, CsvGrid
from sprat.data.tables.reading.dialect import Dialect, check_width, distinct_names
from sprat.data.tables.reading.grid import ABSENT, Grid
from sprat.data.tables.reading.json_grid import json_grid
from sprat.data.tables.reading.lines import Lines
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.origins import Origins
from sprat.data.tables.reading.passages import Passage, TextReader, piece_characters
from sprat.data.tables.reading.plan import HEAD_ROWS
from sprat.data.tables.reading.sources import PARQUET, Source, suffix
from sprat.data.tables.reading.typed import DataFrame, Parquet

PIECE_CELLS = 1 << 20


class Wanted(NamedTuple):
    """Columns by name. Without any, all are read as text."""

    numbers: Sequence[str] = ()
    texts: Sequence[str] = ()
    times: Sequence[str] = ()
    may_lack: Collection[str] = ()
    is_log: bool = False
    is_iso: bool = False
    """Whether the times are as PyArrow can read them itself."""

    def positions(self, where: str, layout: Dialect) -> dict[str, int]:
        names = layout.names
        found = cells.find_names([*self.numbers, *self.texts, *self.times] or names, names)
        for name, position in found.items():
            if position is None and name not in self.may_lack:
                raise ValueError(
                    f"{where} has no column {name!r}, only {cells.listing(names)}. All files need the "
                    "same columns; choose those that they share with columns=."
                )
        return {name: ABSENT if position is None else position for name, position in found.items()}

    def kinds(self, positions: dict[str, int]) -> dict[int, pa.DataType]:
        """To read text as. A column with two uses is read as strings, which serve both."""
        numbers, texts, times = (
            {positions[name] for name in names} for names in (self.numbers, self.texts, self.times)
        )
        kinds = dict.fromkeys(positions.values(), STRING)
        kinds |= dict.fromkeys(numbers - texts - times, NUMBER)
        kinds |= dict.fromkeys(texts - numbers - times, CODE)
        if self.is_iso:
            kinds |= dict.fromkeys(times - numbers - texts, MOMENT)
        kinds.pop(ABSENT, None)
        return kinds


class Piece(NamedTuple):
    layout: Dialect
    positions: dict[str, int]
    open: Callable[[], Grid]
    """It does the work, so it runs on another thread."""


class Cutter:
    def __init__(
        self, sources: list[Source], options: ReadOptions, expected: Sequence[str], keys: tuple[str, ...] = ()
    ) -> None:
        self.sources, self.options = sources, options
        self._reader = TextReader(options, expected, keys)

    def with_keys(self, keys: tuple[str, ...]) -> "Cutter":
        return Cutter(self.sources, self.options, self._reader.expected, keys)

    def with_names(self, names: list[str]) -> "Cutter":
        return Cutter(self.sources, dataclasses.replace(self.options, header=names), (), self._reader.keys)

    def head(self) -> tuple[Dialect, list[list[str]]]:
        """Of the first source, with the first cells of each column."""
        if _is_typed(self.sources[0]):
            piece = next(self._typed_pieces(0, Wanted(), HEAD_ROWS))
        else:
            with closing(self._reader.passages(self.sources[0], 0, False)) as found:
                piece = self._text_piece([next(found)], Wanted())
        grid = piece.open()
        if not len(grid) and len(grid.damage.rows):
            raise grid.damage.refusal()
        return piece.layout, grid.first_cells(len(piece.layout.names), HEAD_ROWS)

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        for is_typed, run in itertools.groupby(enumerate(self.sources), lambda each: _is_typed(each[1])):
            if is_typed:
                yield from (piece for index, _ in run for piece in self._typed_pieces(index, wanted))
            else:
                found = (self._reader.passages(source, index, wanted.is_log) for index, source in run)
                yield from (
                    self._text_piece(batch, wanted)
                    for batch in _gathered(itertools.chain.from_iterable(found))
                )

    def _text_piece(self, batch: list[Passage], wanted: Wanted) -> Piece:
        layouts, files, firsts, lengths, parts, faults, going_on = zip(*batch, strict=True)
        layout, starts = layouts[0], np.cumsum(lengths) - lengths
        at = wanted.positions(self.sources[files[0]].name, layout)

        def grid() -> Grid:
            origins = Origins(self.sources, starts, np.array(files), np.array(firsts))
            known = {int(start + k): own[k] for start, own in zip(starts, faults, strict=True) for k in own}
            lines = Lines(b"".join(parts), origins, known, self.options.encoding)
            if layout.patterns:
                return capture_grid(lines, layout)
            if layout.is_json:
                return json_grid(lines, layout)
            return CsvGrid(lines, layout, wanted.kinds(at), going_on[-1])

        return Piece(layout, at, grid)

    def _typed_pieces(self, index: int, wanted: Wanted, size: int | None = None) -> Iterator[Piece]:
        source = self.sources[index]
        table = Parquet(source.content) if isinstance(source.content, Path) else DataFrame(source.content)
        names = table.names
        if not table.count or not names:
            raise ValueError(f"There are no rows of data in {source.name}.")
        check_width(len(names), source.name)
        header = () if names == [str(k) for k in range(len(names))] else tuple(names)
        if isinstance(self.options.header, list) and len(self.options.header) == len(names):
            names = self.options.header
        layout = Dialect("", self.options.decimal or ".", distinct_names(names), header, 0, len(names))
        at, first = wanted.positions(source.name, layout), 0
        whole = source.origins or Origins([source], *np.zeros((3, 1), np.int64))
        size = size or max(PIECE_CELLS // len(at), HEAD_ROWS)
        for columns in table.pieces(sorted({*at.values()} - {ABSENT}), size):
            count = len(next(iter(columns.values())))
            _, starts, files, lines = whole.of_rows(np.arange(first, first + count))
            origins = Origins(self.sources, starts, files + index, lines)
            yield Piece(layout, at, functools.partial(Grid.of, columns, origins, layout.decimal))
            first += count
        if first != table.count:
            raise ValueError(f"{source.name} is damaged: it has {first:,} of its {table.count:,} rows.")


def _is_typed(source: Source) -> bool:
    return not isinstance(source.content, Path) or suffix(source.content) in PARQUET


def _gathered(found: Iterable[Passage]) -> Iterator[list[Passage]]:
    """Small files of one dialect share a piece, because a piece costs more than such a file."""
    batch: list[Passage] = []
    size = 0
    for passage in found:
        if batch and (passage.layout != batch[0].layout or 2 * size >= piece_characters(passage.layout)):
            yield batch
            batch, size = [], 0
        batch.append(passage)
        size += len(passage.content)
    yield batch
