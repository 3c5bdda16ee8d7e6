"""Delimited text as a grid."""

import contextlib
import functools

import numpy as np
import pyarrow as pa
import pyarrow.csv

from sprat.data.tables.reading.cells import MISSING_LABELS, MISSING_NUMBERS
from sprat.data.tables.reading.dialect import Dialect
from sprat.data.tables.reading.grid import Grid
from sprat.data.tables.reading.lines import Lines
from sprat.data.tables.reading.sifting import Sifter

NUMBER, STRING, CODE = pa.float64(), pa.string(), pa.dictionary(pa.int32(), pa.string())
MOMENT = pa.timestamp("ns")

_MISSING = [
    space + word for word in sorted({*MISSING_LABELS, *MISSING_NUMBERS, "None"}) for space in ("", " ")
]
_BLOCK_BYTES = 1 << 20  # columns are converted one by one, so a block should stay in the cache
_LEAST_ROWS = 128  # of a block, since each of its columns has a cost of its own


class CsvGrid(Grid):
    def __init__(self, lines: Lines, dialect: Dialect, kinds: dict[int, pa.DataType], goes_on: bool) -> None:
        """Reads the columns of `kinds`. The file of the last line `goes_on`, or ends there."""
        self._lines, self._dialect, self._sifter = lines, dialect, Sifter(lines, dialect, goes_on)
        self._kinds = kinds
        table, ragged = self._read()
        if ragged:
            self._sifter.judge(lines.filled()[ragged])
        kept = lines.filled()
        if len(kept) != len(table):  # some only differed in the empty cells at their end
            table, _ = self._read()
        super().__init__(table, lines.origins.of_rows(kept), dialect.decimal)
        self.restarts = np.searchsorted(kept, sorted(self._sifter.headers))
        self.damage, self.notes = lines.damage(kept), self._sifter.notes()

    def written(self, column: int) -> pa.Array:
        return self._as_text.written(column) if self._kinds.get(column) is NUMBER else super().written(column)

    @functools.cached_property
    def _as_text(self) -> Grid:
        return Grid(self._parse(dict.fromkeys(self._kinds, STRING), [])[0], self.origins)

    def _read(self) -> tuple[pa.Table, list[int]]:
        """One odd time makes all times text, and a word among numbers does so for all numbers."""
        for kind in MOMENT, NUMBER:
            if kind not in self._kinds.values():
                continue
            # Looking for missing values takes a sixth of the time.
            for missing in [_MISSING] if self._dialect.has_missing else [[], _MISSING]:
                with contextlib.suppress(pa.ArrowInvalid):
                    return self._parse(self._kinds, missing)
            self._kinds = {column: STRING if own is kind else own for column, own in self._kinds.items()}
        return self._parse(self._kinds, [])

    def _parse(self, kinds: dict[int, pa.DataType], missing: list[str]) -> tuple[pa.Table, list[int]]:
        """The table, and the rows of another length, which it lacks."""
        content, ragged = self._lines.content, []
        names = list(map(str, range(self._dialect.cells)))
        block = max(_BLOCK_BYTES, _LEAST_ROWS * int(np.diff(self._lines.offsets).max()))

        def leave_out(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row.number - 1)
            return "skip"

        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            # Pieces are read side by side instead, and only a single thread numbers the rows.
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=block if len(content) > 2 * block else len(content) + 1,
                column_names=names,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._sifter.separator,
                quote_char=b'"' in content and '"',
                invalid_row_handler=leave_out,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types={names[column]: kind for column, kind in kinds.items()},
                include_columns=[names[column] for column in kinds],
                null_values=missing,
                decimal_point=self._dialect.decimal,
            ),
        )
        return table, ragged
