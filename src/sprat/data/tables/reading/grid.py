"""The cells of one piece of a source, whether that is text, Parquet or a frame."""

import contextlib
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from pyarrow import types

from sprat.arrays import Array
from sprat.data.tables.reading import arrow
from sprat.data.tables.reading.damage import Damage
from sprat.data.tables.reading.origins import Origins

ABSENT = -1
"""The position of a column that a source lacks. Its cells are empty."""


class Grid:
    """Rows of data. The columns of its table are named by their positions in the source."""

    def __init__(self, table: pa.Table, origins: Origins, decimal: str = ".") -> None:
        self._table, self.origins, self.decimal = table, origins, decimal
        self._places = {int(name): place for place, name in enumerate(table.schema.names)}
        self.restarts = np.zeros(0, np.int64)
        """The rows that follow a repeated header."""
        self.damage = Damage()
        self.notes: list[str] = []
        self.keys: Sequence[str] = ()
        """Of JSON lines, all that these rows have, which may be more than the columns."""

    @classmethod
    def of(cls, columns: Mapping[int, pa.Array], origins: Origins, decimal: str = ".") -> "Grid":
        return Grid(pa.Table.from_arrays(list(columns.values()), list(map(str, columns))), origins, decimal)

    def __len__(self) -> int:
        return len(self._table)

    def numbers(self, columns: Sequence[int], dtype: type = np.float64) -> Array:
        """(rows, columns): NaN for an empty cell, and infinite for any but a plain number."""
        values: Array = np.empty((len(self), len(columns)), dtype)
        table = self._table.select([self._places[column] for column in columns if column != ABSENT])
        if not values.size:
            return values
        if table.schema.types.count(pa.float64()) < len(columns):
            table = pa.Table.from_arrays(
                [self._as_numbers(column) for column in columns], [""] * len(columns)
            )
        row = 0
        for batch in filter(len, table.to_batches()):
            values[row : row + len(batch)] = batch.to_tensor(null_to_nan=True, row_major=False)
            row += len(batch)
        return values

    def _as_numbers(self, column: int) -> pa.Array:
        cells = self._column(column)
        if types.is_floating(cells.type) or types.is_integer(cells.type):
            return cells.cast(pa.float64(), safe=False)
        if types.is_duration(cells.type):
            return arrow.from_numbers(seconds(cells))
        return arrow.from_numbers(plain_numbers(self.strings(column), self.decimal))

    def written(self, column: int) -> pa.Array:
        """The column as the source has it."""
        return self._column(column)

    def _column(self, column: int) -> pa.Array:
        if column == ABSENT:
            return pa.nulls(len(self), pa.string())
        return arrow.joined(self._table.column(self._places[column]))

    def strings(self, column: int) -> pa.Array:
        cells = self.written(column)
        if cells.type == pa.string():
            return arrow.filled(cells)
        codes, texts = self.texts(column)
        return arrow.take(arrow.from_texts(texts), codes)

    def texts(self, column: int, rows: Array | None = None) -> tuple[Array, list[str]]:
        """For each of the rows, or of all, an index into the distinct texts, which come second."""
        cells = self.written(column)
        if rows is not None:
            cells = arrow.take(self.strings(column) if types.is_dictionary(cells.type) else cells, rows)
        if types.is_nested(cells.type) or types.is_null(cells.type):
            cells = arrow.from_texts(["" if cell is None else str(cell) for cell in cells.to_pylist()])
        codes, distinct = arrow.to_codes(cells)
        if types.is_timestamp(cells.type):  # in UTC
            distinct = distinct.cast(pa.timestamp(cells.type.unit))
        if types.is_duration(cells.type):
            distinct = arrow.from_numbers(seconds(distinct))
        elif types.is_temporal(cells.type) or cells.type == pa.float32():
            distinct = distinct.cast(pa.string())
        return codes, ["" if cell is None else str(cell) for cell in distinct.to_pylist()]

    def moments(self, column: int) -> Array | None:
        """Seconds since 1970, if the column holds times or is all in ISO 8601."""
        cells = self.written(column)
        if types.is_timestamp(cells.type):
            return seconds(cells)
        for zone in None, "UTC":
            with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                cells[:1].cast(pa.timestamp("ns", zone))  # a failure takes long for each cell
                return seconds(cells.cast(pa.timestamp("ns", zone)))
        return None

    def first_cells(self, width: int, count: int) -> list[list[str]]:
        """Of each column."""
        return [list(map(str.strip, self.strings(k)[:count].to_pylist())) for k in range(width)]


def seconds(cells: pa.Array) -> Array:
    ticks = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[cells.type.unit]
    return np.asarray(arrow.to_floats(cells.view(pa.int64())) / ticks)


def plain_numbers(cells: pa.Array, decimal: str) -> Array:
    """NaN for an empty string, and infinite for any but a plain number."""
    cells = arrow.compute.ascii_trim_whitespace(cells)
    mark = re.escape(decimal)
    is_plain = arrow.compute.match_substring_regex(cells, rf"^[-+]?(\d+{mark}?\d*|{mark}\d+)([eE][-+]?\d+)?$")
    values = np.where(np.from_dlpack(arrow.compute.binary_length(cells)) > 0, np.inf, np.nan)
    if len(plain := cells.filter(is_plain)):
        plain = plain if decimal == "." else arrow.compute.replace_substring(plain, decimal, ".")
        values[arrow.to_mask(is_plain)] = arrow.to_floats(plain)
    return values
