"""Asking the system for the rows of a memory map that a batch will need.

Left alone, it reads one fault at a time, and with each a wide stretch of neighbouring rows. In a
shuffled file that is larger than memory those are dropped before their turn comes.
"""

import mmap
from collections.abc import Callable

import numpy as np

from sprat.arrays import Array
from sprat.data.split import Indices

LEAST_ROW_BYTES = 16 << 10  # for shorter rows the system's wide reads fill the page cache sooner


def reader_ahead(array: Array) -> Callable[[Indices], None] | None:
    """A function to call with each batch's rows, if the array is mapped from a file and it can help."""
    mapping: object = array
    while isinstance(mapping, np.ndarray):
        mapping = mapping.base
    if not (isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_WILLNEED") and array.flags.c_contiguous):
        return None
    if (size := array[:1].nbytes) < LEAST_ROW_BYTES:
        return None
    import resource

    first = array.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
    last_seen = None

    def read_ahead(rows: Indices) -> None:
        nonlocal last_seen
        usage = resource.getrusage(resource.RUSAGE_SELF)
        before, last_seen = last_seen, (usage.ru_inblock, usage.ru_majflt)
        if before != last_seen:  # while nothing comes from the disk, asking would only halve the speed
            for start in (first + rows * size).tolist():
                lead = start % mmap.PAGESIZE
                mapping.madvise(mmap.MADV_WILLNEED, start - lead, size + lead)

    return read_ahead
