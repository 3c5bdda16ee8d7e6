"""Buffers, and the planner that places them in one arena."""

import ctypes
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sprat.compiler.tensor import ALIGNMENT, round_up

_BYTE, _FLOAT = np.dtype(np.uint8), np.dtype(np.float32)
_word_at, _HEADER = ctypes.c_size_t.from_address, object.__basicsize__

_FAR = 1 << 62
_MOST_TRIALS, _MOST_PAIRS = 60, 10**6  # which keep `place_tightly` within a tenth of a second


@dataclass(eq=False)
class Buffer:
    """Memory of which each shard has its own copy."""

    size: int  # bytes from one shard's copy to the next
    shared: bool = False  # other shards, later rounds or the host look at it, so its place is never reused
    first_use: int = -1
    last_use: int = -1


@dataclass(eq=False)
class External:
    """An array that all shards see alike. Its owner keeps it alive and checks its shape."""

    address: int = 0
    keep: object = None


@dataclass(frozen=True)
class AllShards:
    """The copies of a shared buffer, one after the other."""

    buffer: Buffer


def aligned_zeros(shape: Sequence[int], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros that start on a cache line and have their last one to themselves."""
    block = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 2 * ALIGNMENT, _BYTE)
    return np.ndarray(shape, dtype, block, -address_of(block) % ALIGNMENT)


def several_aligned(shapes: Sequence[tuple[int, ...]]) -> list[NDArray[np.float32]]:
    """As `aligned_zeros` for each, from one allocation."""
    starts = [0, *itertools.accumulate([round_up(4 * math.prod(shape), ALIGNMENT) for shape in shapes])]
    block = aligned_zeros(starts[-1:], _BYTE)
    return [np.ndarray(shape, _FLOAT, block, start) for shape, start in zip(shapes, starts, strict=False)]


def aligned_copy(array: NDArray[Any]) -> NDArray[Any]:
    """For unpickled arrays, which may be read-only or lie in memory that others own."""
    copy = aligned_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy


def address_of(array: NDArray[Any]) -> int:
    """As `array.ctypes.data` in a tenth of the time: NumPy's C interface puts it first in the object."""
    return _word_at(id(array) + _HEADER).value


def place(buffers: Sequence[Buffer]) -> tuple[dict[Buffer, int], int]:
    """Offsets at which buffers that are alive together never overlap, and the bytes they span."""
    return _place_in_order(sorted(buffers, key=lambda buffer: -buffer.size))


def place_tightly(buffers: Sequence[Buffer]) -> tuple[dict[Buffer, int], int]:
    """As `place`, where each byte counts. Time and again, the buffer that ends highest is placed first."""
    order = sorted(buffers, key=lambda buffer: -buffer.size)
    trials = [_place_in_order(order)]
    changes = [(buffer.first_use, buffer.size) for buffer in order]
    changes += [(buffer.last_use + 1, -buffer.size) for buffer in order]
    most_alive = max(itertools.accumulate(change for _, change in sorted(changes)), default=0)
    for _ in range(min(_MOST_TRIALS, _MOST_PAIRS // len(order) ** 2) if order else 0):
        offsets, span = trials[-1]
        if span <= most_alive:  # no order can do better
            break
        order.sort(key=lambda buffer: offsets[buffer] + buffer.size < span)
        trials.append(_place_in_order(order))
    return min(trials, key=lambda trial: trial[1])


def _place_in_order(buffers: Sequence[Buffer]) -> tuple[dict[Buffer, int], int]:
    """Each goes into the lowest gap. A long formula has tens of thousands, so NumPy does the search."""
    offsets: dict[Buffer, int] = {}
    placed = np.empty((4, len(buffers) + 2), np.int64)  # by rising offset, between two that are always alive
    placed[:, 0], placed[:, 1] = (0, 0, -_FAR, _FAR), (_FAR, _FAR, -_FAR, _FAR)
    for count, buffer in enumerate(buffers, 2):
        starts, ends, first_uses, last_uses = placed[:, :count]
        is_rival = (first_uses <= buffer.last_use) & (buffer.first_use <= last_uses)
        free_from = np.maximum.accumulate(ends[is_rival])[:-1]
        fits = free_from + buffer.size <= starts[is_rival][1:]
        offset = offsets[buffer] = int(free_from[fits.argmax()])
        turn = starts.searchsorted(offset, "right")
        placed[:, turn + 1 : count + 1] = placed[:, turn:count]
        placed[:, turn] = offset, offset + buffer.size, buffer.first_use, buffer.last_use
    return offsets, max((offsets[buffer] + buffer.size for buffer in buffers), default=0)
