"""Indices, which arrive as floats: checking them, and the rows of a table that they pick."""

import numpy as np

from sprat.compiler import (
    I32,
    I64,
    U32,
    Index,
    Tensor,
    Value,
    Var,
    constant,
    each,
    grid,
    lanes,
    loop,
    when,
    where,
)
from sprat.kernels.batch import Batch
from sprat.kernels.copy import fill, interleave
from sprat.kernels.reduce import across_lanes

MOST_ROWS = 1 << 23  # float32 holds every index up to here, and `_is_valid` can round it


class BadIndex:
    """Where `check_indices` leaves what it has found: one word, so that shards cannot mix their findings."""

    def __init__(self, count: int, place: str) -> None:
        self.count, self.place = count, place
        self.word = np.full((), -1, np.int64)

    def take(self) -> tuple[int, float] | None:
        """The sample's position among all that were run, and its index."""
        word = int(self.word)
        self.word[...] = -1
        return None if word < 0 else (word >> 32, float(np.uint32(word & 0xFFFFFFFF).view(np.float32)))


def _is_valid(index: Value, count: int) -> Value:
    return (index >= 0.0) & (index < count) & index.equals(index + 2.0**23 - 2.0**23)


def check_indices(halt: Tensor, found: Tensor | None, indices: Tensor, batch: Batch, count: int) -> None:
    """Halts unless all of `indices[group, position, lane]` are whole numbers from 0 to count - 1."""
    flat, faults = indices.reshape(-1), Var(constant(0.0))
    for at in lanes(flat.size):
        faults.value += across_lanes(where(_is_valid(flat[at], count), 0.0, 1.0))
    with when(faults.value > 0.0):
        halt.value = 1
        if found:
            _note_bad_index(found, indices, batch, count)


def _note_bad_index(found: Tensor, indices: Tensor, batch: Batch, count: int) -> None:
    for g, p, lane in grid(*indices.shape):
        index = indices[g, p, lane]
        with when(_is_valid(index, count).equals(0)):
            sample = batch.position(g * indices.shape[2] + lane)
            found.value = (sample << 32) | index.view(U32).astype(I64)


def _row(table: Tensor, index: Value) -> Tensor:
    """A bad index halts the run only at the end of the phase, so here it picks row 0."""
    return table.at(Index.of(where(_is_valid(index, table.shape[0]), index, 0.0).astype(I32)))


def look_up(y: Tensor, indices: Tensor, table: Tensor) -> None:
    """y[row, feature, lane] = table[indices[row, lane], feature]."""
    for row in loop(y.shape[0]):
        interleave(y.at(row), [_row(table, indices[row, lane]) for lane in range(y.shape[2])])


def look_up_backward(dtable: Tensor, indices: Tensor, dy: Tensor) -> None:
    fill(dtable)
    for row, lane in grid(*indices.shape):
        own = _row(dtable, indices[row, lane])
        for (feature,) in each(own.shape):
            own[feature] += dy[row, feature, lane]
