"""Walking over an activation a few rows at a time.

A kernel either takes all its turns, or is called once for each while other layers take theirs. Then an
activation may be a ring, which keeps only the rows that are still needed.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sprat.compiler import Index, Position, Span, Tensor, Value, blocks, loop, unrolled, when
from sprat.compiler.thumb.language import assembling
from sprat.kernels.int8.requantize import VECTOR


class Turns(NamedTuple):
    height: int
    rows: int  # in each turn
    number: Value | None = None  # of the one turn to take

    def spans(self) -> Iterator[Span]:
        if self.number is None:
            yield from blocks(self.height, self.rows)
            return
        whole, rest = divmod(self.height, self.rows)
        if whole and rest:
            with when(self.number < whole):
                yield Span(Index.of(unchecked(self.number)) * self.rows, self.rows)
            with when(self.number >= whole):
                yield Span(whole * self.rows, rest)
        else:
            yield Span(Index.of(self.number) * self.rows, rest or self.rows)

    def alike(self, *tensors: Tensor) -> Iterator[list[Tensor]]:
        """The same rows of each as `[position, channel]`, for a kernel that needs no neighbours."""
        for span in self.spans() if self.number is not None else [Span(0, self.height)]:
            yield [rows_of(x, span, self.height).reshape(-1, x.shape[-1]) for x in tensors]


def unchecked(position: Position) -> Value:
    """A position that only a branch keeps in range, which tracing cannot see."""
    value = Index.of(position).astype()
    return value + 0 if value.bounds else value


def rows_of(x: Tensor, span: Span, height: int) -> Tensor:
    """Rows that do not wrap around the ring."""
    if x.shape[0] >= height:
        return x.at(span)
    return x.at(Span(0 if x.shape[0] == span.length else place_in(x, span.start, height), span.length))


def place_in(x: Tensor, row: Position, height: int) -> Index:
    row = Index.of(row)
    if x.shape[0] >= height:
        return row
    return Index.of(row.astype() % x.shape[0]) if row.terms else Index(row.fixed % x.shape[0])


def vectors(count: int, width: int = VECTOR, times: int = 1) -> Iterator[Index]:
    """Channels, as many at once as the core has lanes for, and then the last few singly."""
    chip = assembling()
    width = width if chip and chip.has_helium else 1
    yield from ((k * width).spread(width) for k in unrolled(count // width, times))
    yield from (k + count // width * width for k in loop(count % width))
