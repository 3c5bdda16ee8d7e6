"""The cells of one piece of a source, whether that is text, Parquet or a frame."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from sprat.arrays import Array
from sprat.data.tables.reading.origins import Origins


class Grid(ABC):
    """Rows of data, with columns by position."""

    origins: Origins
    restarts: Array
    """The rows that follow a repeated header."""
    notes: list[str]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def numbers(self, columns: Sequence[int], dtype: DTypeLike) -> Array:
        """(rows, columns): NaN for an empty cell, and infinite for any but a plain number."""

    @abstractmethod
    def texts(self, column: int, rows: Array | None = None) -> tuple[Array, list[str]]:
        """For each of the rows, or of all, an index into the distinct texts, which come second."""

    @abstractmethod
    def moments(self, column: int) -> Array | None:
        """A column of ISO 8601 times as datetime64, if there is a quicker way than through its texts."""

    def first_cells(self, width: int, count: int) -> list[list[str]]:
        """Of each column."""
        rows = np.arange(min(count, len(self)))
        return [spelt_out(*self.texts(column, rows)).tolist() for column in range(width)]


def spelt_out(codes: Array, texts: list[str]) -> Array:
    return np.array(list(map(str.strip, texts)), object).take(codes)
