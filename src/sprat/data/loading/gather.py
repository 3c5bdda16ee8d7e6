"""Whole batches out of arrays."""

import functools
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from sprat.arrays import Array, Field
from sprat.compiler import ANY, F32, I64, U8, DType, Routine, Shape, integer, slot
from sprat.compiler.cpus import usable_cpus
from sprat.compiler.tensor import ALIGNMENT
from sprat.data.loading.pool import Pool
from sprat.data.loading.prefetch import prefetched
from sprat.data.loading.readahead import reader_ahead
from sprat.data.split import Indices
from sprat.kernels.augment import Transform, output_shape, take_rows

CHUNK_BYTES, CHUNK_BATCHES = 4 << 20, 32
"""Small batches are gathered several at a time, up to both limits, and handed out as views."""

THREADED_BYTES = 1 << 20
"""A smaller chunk is gathered in less time than it takes to hand it to another thread."""

MEMCPY_BYTES = 16 << 10
"""The C library copies longer rows faster than a kernel does, as it need not read what it overwrites."""


class Gather:
    """Takes rows of a field through built-in transforms. The caller vouches for the rows."""

    def __init__(self, field: Field, transforms: tuple[Transform, ...], pool: Pool) -> None:
        array = field.array
        self.field, self.transforms, self.pool = field, transforms, pool
        self.shape = output_shape(transforms, array.shape[1:])
        keeps_dtype = field.divisor == 1 and all(transform.keeps_dtype for transform in transforms)
        self.dtype: DType = array.dtype if keeps_dtype else F32
        self.row_bytes = math.prod(self.shape) * self.dtype.itemsize
        self._routine, self._read_ahead = None, reader_ahead(array)
        if transforms and (array.dtype.kind not in "fiub" or not self.row_bytes):
            raise TypeError(
                f"{transforms[0]} needs numbers, not {array.dtype} samples of shape {self.shape}."
            )
        is_copy = field.is_native and field.divisor == 1 and not transforms and array.flags.c_contiguous
        self._uses_memcpy = is_copy and self.row_bytes >= MEMCPY_BYTES
        if field.is_native and not self._uses_memcpy and (transforms or self.row_bytes >= ALIGNMENT):
            source = field.slot()
            result = U8 if self.dtype == bool else self.dtype
            self._routine = _routine(
                result, source.dtype, source.shape, source.strides, field.divisor, transforms
            )

    def __call__(self, rows: Indices, counters: Indices, key: int) -> Array:
        if self._read_ahead:
            self._read_ahead(rows)
        if not (self._routine or self._uses_memcpy):
            values: Array = self.field.take(rows)
            return transformed(values, self.transforms, counters, key) if self.transforms else values
        result = self.pool.empty((len(rows), *self.shape), self.dtype)
        if self._routine:
            self._routine(result, self.field.array, rows, counters, len(rows), key)
        else:
            self.field.array.take(rows, 0, result, "clip")  # the default mode would copy twice
        return result


def transformed(batch: Array, transforms: tuple[Transform, ...], counters: Indices, key: int) -> Array:
    """A new batch, of samples that have been through built-in transforms."""
    if batch.shape[:1] != counters.shape:
        raise ValueError(
            f"{transforms[0]} needs a batch of {len(counters)} samples, not the shape {batch.shape}."
        )
    dtype = batch.dtype
    if dtype.kind in "fiub" and not Field(batch).is_native:
        readable = F32 if dtype.char in "eg" else dtype.newbyteorder("=")
        result = transformed(batch.astype(readable), transforms, counters, key)
        return result.astype(dtype) if all(transform.keeps_dtype for transform in transforms) else result
    return Gather(Field(batch), transforms, Pool())(np.arange(len(batch), dtype=np.int64), counters, key)


def gathered_batches(
    gathers: list[Gather], rows: Indices, counters: Indices, key: int, bounds: Indices, threads: int | None
) -> Iterator[Iterator[tuple[Any, ...]]]:
    """Runs of batches, each gathered at once."""
    if len(bounds) < 2:
        return iter(())
    size = int(bounds[1] - bounds[0])
    batch_bytes = size * sum(gather.row_bytes for gather in gathers)
    step = max(1, min(CHUNK_BYTES // max(1, batch_bytes), CHUNK_BATCHES))

    def gather_chunk(first: int) -> Iterator[tuple[Any, ...]]:
        edges = bounds[first : first + step + 1].tolist()
        start, stop = edges[0], edges[-1]
        taken, named = rows[start:stop], counters[start:stop]
        arrays = [gather(taken, named, key) for gather in gathers]
        if len(edges) == 2:
            return iter([tuple(arrays)])
        if first + step + 2 < len(bounds):  # only the last two batches may be short
            return zip(*[array.reshape(step, size, *array.shape[1:]) for array in arrays], strict=True)
        return (tuple([array[a - start : b - start] for array in arrays]) for a, b in pairwise(edges))

    firsts = range(0, len(bounds) - 1, step)
    threads = threads or min(usable_cpus(), 4)
    if step * batch_bytes < THREADED_BYTES or min(threads, len(firsts)) == 1:
        return map(gather_chunk, firsts)
    return prefetched(gather_chunk, firsts, threads, helping=True)


@functools.lru_cache(256)
def _routine(
    result: DType,
    dtype: DType,
    shape: Shape,
    strides: Shape,
    divisor: float,
    transforms: tuple[Transform, ...],
) -> Routine:
    y, indices = slot((ANY, *output_shape(transforms, shape[1:])), result), slot((ANY,), I64)
    source = slot(shape, dtype, strides)
    return Routine(take_rows, y, source, indices, indices, integer(0), integer(0), divisor, transforms)
