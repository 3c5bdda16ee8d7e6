"""Asking for memory before it is needed."""

from sprat.compiler import Tensor, current, loop, merged

_LINE = 64


def prefetch(row: Tensor, most_bytes: int) -> None:
    """Request the first cache lines of a sample. The CPU's own prefetcher takes over from there."""
    (row,) = merged(row)
    if row.strides == (1,) and current().target.lanes > 1:
        for line in loop(-(-min(row.size * row.dtype.itemsize, most_bytes) // _LINE)):
            row.at(line * (_LINE // row.dtype.itemsize)).prefetch()
