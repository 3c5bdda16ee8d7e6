"""Delimited text as a grid."""

import contextlib
import functools
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.csv

from sprat.data.tables.reading import arrow
from sprat.data.tables.reading.cells import MISSING_LABELS
from sprat.data.tables.reading.dialect import Dialect
from sprat.data.tables.reading.grid import Grid
from sprat.data.tables.reading.lines import Lines
from sprat.data.tables.reading.sifting import Sifter

_MISSING = [space + word for word in sorted(MISSING_LABELS) for space in ("", " ")]


class CsvGrid(Grid):
    def __init__(
        self, lines: Lines, dialect: Dialect, wanted: list[int], numbers: Collection[int], goes_on: bool
    ) -> None:
        """Reads the wanted columns as text, or as numbers. The last line's file `goes_on`, or ends there."""
        self._lines, self._dialect, self._sifter = lines, dialect, Sifter(lines, dialect, goes_on)
        self._wanted = wanted
        columns, ragged = self._read(numbers)
        if ragged:
            self._sifter.judge(lines.filled()[ragged])
        kept = lines.filled()
        if len(kept) != len(columns[self._wanted[0]]):  # some only differed in empty cells at their end
            columns, _ = self._read(numbers)
        super().__init__(columns, len(kept), lines.origins.of_rows(kept), dialect.decimal)
        self.restarts = np.searchsorted(kept, sorted(self._sifter.headers))
        self.damage, self.notes = lines.damage(kept), self._sifter.notes()

    def written(self, column: int) -> pa.Array:
        cells = self._columns[column]
        return cells if cells.type == pa.string() else self._as_text[column]

    @functools.cached_property
    def _as_text(self) -> dict[int, pa.Array]:
        return self._read(())[0]

    def _read(self, numbers: Collection[int]) -> tuple[dict[int, pa.Array], list[int]]:
        """The columns, and the rows of another length, which they lack. A stray word makes all text."""
        content, ragged = self._lines.content, []
        names = [str(column) for column in range(self._dialect.cells)]
        kinds = {names[k]: pa.float64() if k in numbers else pa.string() for k in self._wanted}

        def leave_out(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row.number - 1)
            return "skip"

        with contextlib.suppress(pa.ArrowInvalid) if numbers else contextlib.nullcontext():
            table = pyarrow.csv.read_csv(
                pa.py_buffer(content),
                # Pieces are read side by side instead, and only one thread can number the rows.
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self._sifter.separator, invalid_row_handler=leave_out),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=kinds,
                    include_columns=list(kinds),
                    null_values=_MISSING,
                    decimal_point=self._dialect.decimal,
                ),
            )
            return dict(zip(self._wanted, map(arrow.joined, table.columns), strict=True)), ragged
        return self._read(())
