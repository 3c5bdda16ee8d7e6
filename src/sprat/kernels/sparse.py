"""A dense layer on some rows of a compressed sparse matrix."""

from collections.abc import Iterator

from sprat.compiler import (
    ALL,
    ANY,
    F32,
    I32,
    I64,
    Index,
    Tensor,
    Value,
    Var,
    blocks,
    constant,
    current,
    fma,
    lanes,
    loop,
    minimum,
    scratch,
)
from sprat.compiler.runtime import follow
from sprat.kernels.copy import copy, fill
from sprat.kernels.prefetch import prefetch

STARTS, COLUMNS, VALUES, LAST = range(4)  # a matrix's words: three addresses, and the place of its last value
MATRIX_WORDS = 4
ROW_BASE = 1 << 16  # a row's number arrives as two digits, since a float32 could not hold it
_VALUES_AHEAD = 12


class _Matrix:
    """Its arrays are found at run time, so one program serves all matrices of a width."""

    def __init__(self, words: Tensor) -> None:
        self.starts, self.columns = follow(words.at(STARTS), I64), follow(words.at(COLUMNS), I32)
        self.values, self.last = follow(words.at(VALUES), F32), words[LAST]

    def terms(self, digits: Tensor, w: Tensor) -> Iterator[tuple[Value, Tensor]]:
        """Each value of a row, with the row of w that it multiplies."""
        row = digits[0].astype(I64) * ROW_BASE + digits[1].astype(I64)
        start = self.starts[row]
        for turn in loop(self.starts[row + 1] - start):
            place = start + turn.astype()
            if w.size * w.dtype.itemsize > current().target.cache_bytes:
                prefetch(self._row_at(minimum(place + _VALUES_AHEAD, self.last), w), most_bytes=ANY)
            yield self.values[place], self._row_at(place, w)

    def _row_at(self, place: Value, w: Tensor) -> Tensor:
        return w.at(Index.of(self.columns[place].astype(I64)))


def sparse_dense(y: Tensor, rows: Tensor, words: Tensor, w: Tensor, b: Tensor | None) -> None:
    """y[g, :, lane] = matrix[rows[g, :, lane]] @ w + b."""
    matrix, target, (groups, outputs, width) = _Matrix(words), current().target, y.shape
    by_sample = scratch(width, outputs)
    for g in loop(groups):
        for lane in loop(width):
            for span in blocks(outputs, target.lanes * target.registers // 2):
                terms = matrix.terms(rows.at(g, ALL, lane), w.at(ALL, span))
                _add_up(by_sample.at(lane, span), terms, b and b.at(span))
        copy(y.at(g), by_sample.transpose(1, 0))


def _add_up(y: Tensor, terms: Iterator[tuple[Value, Tensor]], b: Tensor | None) -> None:
    """The sums stay in registers."""
    step = current().target.lanes
    places = [Index(start).spread(min(step, y.size - start)) for start in range(0, y.size, step)]
    sums = [Var(b[at] if b else constant(0.0, width=at.width)) for at in places]
    for value, weights in terms:
        for total, at in zip(sums, places, strict=True):
            total.value = fma(weights[at], value, total.value)
    for total, at in zip(sums, places, strict=True):
        y[at] = total.value


def sparse_weight_gradient(dw: Tensor, rows: Tensor, words: Tensor, dy: Tensor) -> None:
    matrix, (groups, outputs, width) = _Matrix(words), dy.shape
    by_sample = scratch(width, outputs)
    fill(dw)
    for g in loop(groups):
        copy(by_sample.transpose(1, 0), dy.at(g))
        for lane in loop(width):
            for value, own in matrix.terms(rows.at(g, ALL, lane), dw):
                for at in lanes(outputs):
                    own[at] = fma(by_sample[lane, at], value, own[at])
