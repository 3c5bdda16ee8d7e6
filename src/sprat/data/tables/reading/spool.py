"""Arrays of a length that is not known in advance, and that may not fit in memory."""

import contextlib
import mmap
import tempfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from sprat.arrays import Array

MOST_IN_MEMORY = 1 << 26
BLOCK_BYTES = 1 << 21


class Spool:
    """Grows at its end. A large one moves to a nameless file, whose pages the system may take back."""

    def __init__(self, dtype: Any, *row_shape: int) -> None:
        self.dtype, self.row_shape = np.dtype(dtype), row_shape
        self.count, self._size = 0, 0
        self._memory = np.empty(0, np.uint8)
        self._file: IO[bytes] | None = None

    def append(self, rows: Array) -> None:
        data = np.ascontiguousarray(rows, self.dtype).reshape(-1).view(np.uint8)
        end = self._size + len(data)
        if end > MOST_IN_MEMORY:
            self._write(data)
        else:
            if end > len(self._memory):  # room costs nothing until it is used, and NumPy asks for huge pages
                self._memory, old = np.empty(min(8 * end, MOST_IN_MEMORY), np.uint8), self._memory
                self._memory[: self._size] = old[: self._size]
            self._memory[self._size : end] = data
        self.count, self._size = self.count + len(rows), end

    def _write(self, data: Array) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by finish)
                self._file.write(self._memory[: self._size].data)
                self._memory = np.empty(0, np.uint8)
            self._file.write(data.data)
            self._file.flush()
        except OSError as error:
            if self._file is not None:
                with contextlib.suppress(OSError):  # it tries again to write what it holds
                    self._file.close()
            cause = f"{error.strerror}. Large data is kept in the temporary folder; make room or set TMPDIR"
            raise OSError(error.errno, cause, tempfile.gettempdir()) from None

    def finish(self) -> Array:
        """The rows, read-only."""
        buffer: Any = self._memory
        if self._file is not None:
            with self._file as file:
                buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        array = np.ndarray((self.count, *self.row_shape), self.dtype, buffer)
        array.flags.writeable = False
        return array


def mapping_of(array: Array) -> mmap.mmap | None:
    """The mapped file that an array is a view of."""
    owner: Any = array
    while hasattr(owner, "base"):
        owner = owner.base
    return owner if isinstance(owner, mmap.mmap) else None


def release(*arrays: Array) -> None:
    """Give back the pages of read-only maps. They return when they are next read.

    A map that can be written may be a private one, whose edits are nowhere else.
    """
    for mapping in map(mapping_of, arrays):
        if mapping is not None and memoryview(mapping).readonly and hasattr(mmap, "MADV_DONTNEED"):
            mapping.madvise(mmap.MADV_DONTNEED)


def sweep(*arrays: Array, row_bytes: int = 0) -> Iterator[slice]:
    """Slices for one pass over arrays of equal length that leaves little of them in memory."""
    count = len(arrays[0])
    step = max(BLOCK_BYTES // max(row_bytes, sum(array[:1].nbytes for array in arrays), 8), 1)
    for start in range(0, count, step):
        yield slice(start, min(start + step, count))
        release(*arrays)


def gather(array: Array, rows: Array, columns: Array | None = None) -> Array:
    """Rows from all over a spooled array. Each brings the pages around it, so a few are taken at once."""
    parts = []
    for own in np.array_split(rows, len(array) * abs(array.strides[0]) // MOST_IN_MEMORY + 1):
        parts.append(array[own] if columns is None else array[np.ix_(own, columns)])
        release(array)
    return np.concatenate(parts)


def recode(codes: Array, table: Array) -> Array:
    """`table[codes]`, spooled."""
    spool = Spool(table.dtype)
    for rows in sweep(codes):
        spool.append(table.take(codes[rows]))
    return spool.finish()


def changes(codes: Array) -> Array:
    """The rows that differ from the row before."""
    found = [np.zeros(0, np.int64)]
    for rows in sweep(codes[1:]):
        found.append(np.flatnonzero(codes[1:][rows] != codes[:-1][rows]) + rows.start + 1)
    return np.concatenate(found)
