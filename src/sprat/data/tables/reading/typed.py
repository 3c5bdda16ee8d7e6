"""Sources whose columns have types: data frames and Parquet files."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from sprat.arrays import Array
from sprat.data.tables.reading.engine import connect, local_file
from sprat.data.tables.reading.grid import Grid
from sprat.data.tables.reading.origins import Origins

Column: TypeAlias = tuple[Array, list[str] | None]
"""Numbers or times, or for each row an index into the texts."""

_FEW_ROWS = 4096  # Python numbers so many texts before Polars has planned a query
_NOT_TEXT = re.compile(r".*(int|integer)|float|double|date|timestamp.*")  # DuckDB's types


class Frame:
    """Of pandas or Polars."""

    def __init__(self, frame: Any) -> None:
        self.names, self.count = [str(name) for name in frame.columns], len(frame)
        if len(set(self.names)) < len(self.names):
            raise ValueError("The data frame has two columns of one name. Rename one of them.")
        self._series = [frame[name] for name in frame.columns]

    def fetch(self, columns: Sequence[int], rows: slice) -> list[Column]:
        return [_column(getattr(self._series[k], "iloc", self._series[k])[rows]) for k in columns]


def _column(series: Any) -> Column:
    kind = str(series.dtype).lower()
    if kind.startswith("datetime"):
        return np.asarray(series, "datetime64[ns]"), None  # in UTC
    may_be_numbers = kind != "string" and np.asarray(series.head(1)).dtype.kind in "fium"
    if may_be_numbers and (cells := np.asarray(series)).dtype != object:
        return (cells / np.timedelta64(1, "s") if cells.dtype.kind == "m" else cells), None
    try:
        if hasattr(series, "factorize"):
            codes, distinct = series.factorize(use_na_sentinel=False)
        elif str(series.dtype) == "String" and len(series) > _FEW_ROWS:
            distinct = series.unique(maintain_order=True)
            codes = series.replace_strict(distinct, range(len(distinct)), return_dtype=int).to_numpy()
        else:
            codes, distinct = _numbered(series.to_list())
    except TypeError:  # cells that hold lists
        codes, distinct = _numbered(list(map(str, series.to_list())))
    return codes, ["" if cell is None else str(cell) for cell in distinct]


def _numbered(items: list[Any]) -> tuple[Array, list[Any]]:
    places: dict[Any, int] = defaultdict(itertools.count().__next__)
    return np.fromiter(map(places.__getitem__, items), np.int32, len(items)), list(places)


class Parquet:
    """Queries name columns by position, never by a user's text."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, f"{local_file(path)}, hive_partitioning = false"
        with self._query(f"FROM read_parquet({self._file})") as table:
            self.names, self.count = list(table.columns), len(table)
            self._is_text = [not _NOT_TEXT.fullmatch(kind.id) for kind in table.types]

    def fetch(self, columns: Sequence[int], rows: slice) -> list[Column]:
        """Texts come as their hashes, which is several times as fast as making a string for each row."""
        names = ", ".join(f"c{k}" for k in range(len(self.names)))
        source = (
            f"FROM read_parquet({self._file}, file_row_number = true) AS t({names}, n) "
            f"WHERE n >= {rows.start} AND n < {rows.stop}"
        )
        texts = {k: f"coalesce(c{k}::VARCHAR, '')" for k in columns if self._is_text[k]}
        chosen = ", ".join(f"hash({texts[k]})" if k in texts else f"c{k}" for k in columns)
        with self._query(f"SELECT {chosen} {source}") as table:
            found: dict[int, Column] = {
                k: (c, None) for k, c in zip(columns, table.fetchnumpy().values(), strict=True)
            }
        for k, text in texts.items():
            with self._query(
                f"SELECT hash(text), text FROM (SELECT DISTINCT {text} AS text {source})"
            ) as table:
                known = dict(table.fetchall())
            codes, hashes = _factorised(found[k][0])
            found[k] = codes, [known[each] for each in hashes.tolist()]
        return list(found.values())

    @contextmanager
    def _query(self, sql: str) -> Iterator[Any]:
        import duckdb

        try:
            with connect() as connection:
                yield connection.sql(sql)
        except duckdb.Error as error:
            reason = str(error).splitlines()[0]
            raise ValueError(f"{self._path} cannot be read as Parquet: {reason}") from None


class TypedGrid(Grid):
    def __init__(self, table: Frame | Parquet, rows: slice, origins: Origins, columns: Sequence[int]) -> None:
        self._columns = dict(zip(columns, table.fetch(columns, rows), strict=True))
        self._rows = range(rows.start, rows.stop)
        self.origins, self.restarts, self.notes = origins, np.zeros(0, np.int64), []

    def __len__(self) -> int:
        return len(self._rows)

    def numbers(self, columns: Sequence[int], dtype: DTypeLike) -> Array:
        values = np.empty((len(columns), len(self)), dtype)
        for row, (cells, texts) in zip(values, map(self._columns.__getitem__, columns), strict=True):
            row[:] = cells if texts is None and cells.dtype.kind != "M" else np.inf
            if hasattr(cells, "mask"):
                row[cells.mask] = np.nan
        return np.ascontiguousarray(values.T)

    def texts(self, column: int, rows: Array | None = None) -> tuple[Array, list[str]]:
        cells, texts = self._columns[column]
        if texts is not None and rows is None:
            return cells, texts
        cells = cells if rows is None else cells[rows]
        if hasattr(cells, "mask"):
            return _numbered(["" if cell is None else cell for cell in cells.astype(str).tolist()])
        codes, distinct = _factorised(np.asarray(cells))
        return codes, distinct.astype(str).tolist() if texts is None else [
            texts[k] for k in distinct.tolist()
        ]

    def moments(self, column: int) -> Array | None:
        cells = self._columns[column][0]
        if cells.dtype.kind != "M":
            return None
        return np.where(getattr(cells, "mask", False), np.datetime64("NaT", "us"), cells)


def _factorised(cells: Array) -> tuple[Array, Array]:
    """Labels and ids come in long runs, so only the first of each run is sorted."""
    starts = np.flatnonzero(np.concatenate([[True], cells[1:] != cells[:-1]]))
    distinct, codes = np.unique(cells[starts], return_inverse=True)
    return np.repeat(codes, np.diff(starts, append=len(cells))), distinct
