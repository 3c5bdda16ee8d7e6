"""Between Arrow's arrays and NumPy's.

PyArrow's own conversions import pandas where it is installed, which takes longer than reading most files.
"""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sprat.arrays import Array


class _Compute:
    """pyarrow.compute, imported on first use. That takes 45 ms, and a plain file does not need it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("pyarrow.compute"), name)


compute = _Compute()


def from_bytes(content: bytes, offsets: Array) -> pa.Array:
    """The strings between the offsets, without a copy."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def from_texts(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    return from_bytes(b"".join(encoded), np.cumsum([0, *map(len, encoded)]))


def from_numbers(values: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def take(cells: pa.Array, rows: Array) -> pa.Array:
    return cells.take(from_numbers(rows.astype(np.int64, copy=False)))


def filled(strings: pa.Array) -> pa.Array:
    """With '' for null."""
    return strings.fill_null(from_texts([""])[0]) if strings.null_count else strings


def to_floats(cells: pa.Array) -> Array:
    """With NaN for null."""
    if cells.type not in (pa.float64(), pa.int64()):  # a cast would import pyarrow.compute
        cells = cells.cast(pa.float64(), safe=False)
    batch = pa.RecordBatch.from_arrays([cells], [""])
    return np.asarray(batch.to_tensor(null_to_nan=True)).ravel()


def to_mask(flags: pa.Array) -> Array:
    return np.from_dlpack(flags.cast(pa.uint8())).view(bool)


def matches(cells: pa.Array, pattern: str) -> Array:
    """Whether each string has the pattern, which is in RE2's syntax."""
    return to_mask(compute.match_substring_regex(cells, pattern))


def to_codes(cells: pa.Array) -> tuple[Array, pa.Array]:
    """For each cell an index into the distinct values, which come second."""
    encoded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode("encode")
    return np.from_dlpack(encoded.indices), encoded.dictionary


def joined(column: pa.ChunkedArray) -> pa.Array:
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)])
