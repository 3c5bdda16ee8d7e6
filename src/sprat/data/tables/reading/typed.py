"""Sources whose columns have types: data frames and Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import types

from sprat.data.tables.reading import arrow


class DataFrame:
    """Of pandas or Polars."""

    def __init__(self, frame: Any) -> None:
        self.names, self.count = [str(name) for name in frame.columns], len(frame)
        if len(set(self.names)) < len(self.names):
            raise ValueError("The data frame has two columns of one name. Rename one of them.")
        self._series = [frame[name] for name in frame.columns]

    def pieces(self, columns: list[int], size: int) -> Iterator[dict[int, pa.Array]]:
        for first in range(0, self.count, size):
            rows = slice(first, first + size)
            yield {k: _cells(getattr(self._series[k], "iloc", self._series[k])[rows]) for k in columns}


def _cells(series: Any) -> pa.Array:
    try:
        if not hasattr(series, "to_arrow"):
            return _plain(pa.array(series))
        if str(series.dtype) != "Object":  # of which Polars would give the addresses
            return _plain(series.to_arrow())
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError):  # cells of mixed types
        pass
    return arrow.from_texts(["" if cell is None else str(cell) for cell in series.to_list()])


class Parquet:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as file:
            self.names, self.count = file.schema_arrow.names, file.metadata.num_rows
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"{path} has two columns of one name. Rename one of them.")

    def pieces(self, columns: list[int], size: int) -> Iterator[dict[int, pa.Array]]:
        with self._open() as file:
            for batch in file.iter_batches(size, columns=[self.names[k] for k in columns]):
                yield {k: _plain(batch.column(self.names[k])) for k in columns}

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        with pa.OSFile(str(self._path)) as stream:  # a name could be taken for a URL
            try:
                yield ParquetFile(
                    stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
                )
            except (pa.ArrowException, OSError, UnicodeError) as error:
                reason = str(error).partition("\n")[0].rstrip(". ")
                raise ValueError(f"{self._path} cannot be read as Parquet: {reason}.") from None


def _plain(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """With one type for each kind of value."""
    cells = arrow.joined(cells) if isinstance(cells, pa.ChunkedArray) else cells
    if isinstance(cells, pa.ExtensionArray):
        return arrow.from_texts(["" if cell is None else str(cell) for cell in cells.to_pylist()])
    if types.is_dictionary(cells.type):
        return _plain(cells.dictionary).take(cells.indices)
    if types.is_large_string(cells.type) or types.is_binary(cells.type) or types.is_decimal(cells.type):
        cells = cells.cast(pa.string())
    if types.is_float16(cells.type):
        return cells.cast(pa.float32())
    cells.validate(full=True)  # of a damaged file, the text may be no UTF-8
    return cells
