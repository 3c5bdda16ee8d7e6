"""Where rows came from."""

from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading.sources import Source


class Origins(NamedTuple):
    """Runs of consecutive lines: row `starts[k]` is line `lines[k]` of source `files[k]`.

    The rows of Parquet files and frames count as lines, from 0.
    """

    sources: list[Source]
    starts: Array
    files: Array
    lines: Array

    def locate(self, rows: Any) -> tuple[Any, Any]:
        """The source and the line of each row."""
        runs = np.searchsorted(self.starts, rows, "right") - 1
        return self.files[runs], self.lines[runs] + (rows - self.starts[runs])

    def place(self, row: Any) -> str:
        file, line = self.locate(row)
        return self.sources[int(file)].place(line)

    @property
    def file_starts(self) -> Array:
        return np.asarray(self.starts[np.diff(self.files, prepend=-1) != 0])

    def of_rows(self, rows: Array) -> "Origins":
        """The origins of some rows, which are in order, when they are counted anew from 0."""
        is_start = np.ones(len(rows) + 1, bool)
        np.not_equal(rows[1:], rows[:-1] + 1, is_start[1:-1])
        is_start[np.searchsorted(rows, self.starts)] = True
        starts = np.flatnonzero(is_start[:-1])
        return Origins(self.sources, starts, *self.locate(rows[starts]))

    def merged(self) -> "Origins":
        """Without the runs that only carry on the one before."""
        is_new = np.ones(len(self.starts), bool)
        is_new[1:] = (np.diff(self.files) != 0) | (np.diff(self.lines - self.starts) != 0)
        return Origins(self.sources, self.starts[is_new], self.files[is_new], self.lines[is_new])
