"""Moving numbers between layouts and types."""

from collections.abc import Callable, Sequence

from sprat.compiler import (
    Index,
    Span,
    Tensor,
    Value,
    blocks,
    each,
    grid,
    loop,
    merged,
    shuffle,
    vector_width,
)
from sprat.compiler.ir import conform

Convert = Callable[[Value], Value]


def fill(y: Tensor, number: float = 0.0) -> None:
    (y,) = merged(*_in_memory_order(y))
    for at in each(y.shape):
        y[at] = number


def copy(y: Tensor, x: Tensor, convert: Convert | None = None) -> None:
    """y = x in y's dtype, or y = convert(x), for any strides. Transposes go through registers."""
    y, x = merged(*_in_memory_order(y, x))
    if vector_width() >= 4 and x.strides[-1] > 1 and 1 in x.strides and y.shape[-1] > 1:
        along = x.strides.index(1)
        if x.shape[along] >= 4:
            y, x = y.move(along, -2), x.move(along, -2)
            for outer in grid(*y.shape[:-2]):
                for span in blocks(y.shape[-1], vector_width()):
                    rows = x.at(*outer, ..., span)
                    interleave(
                        y.at(*outer, ..., span), [rows.at(..., k) for k in range(span.length)], convert
                    )
            return
    for at in each(y.shape):
        y[at] = convert(x[at]) if convert else x[at].astype(y.dtype)


def add(y: Tensor, a: Tensor, b: Tensor) -> None:
    y, a, b = merged(y, a, b)
    for at in each(y.shape):
        y[at] = a[at] + b[at]


def interleave(y: Tensor, rows: Sequence[Tensor], convert: Convert | None = None) -> None:
    """y[..., k] = rows[k], for at most a vector of rows that may lie anywhere."""
    _, *runs = merged(y.at(..., 0), *rows)
    length = runs[0].shape[-1]
    if len(rows) == 1 or length < 4:
        for k, row in enumerate(rows):
            copy(y.at(..., k), row, convert)
        return
    y = y.reshape(*runs[0].shape, len(rows))

    def move(outer: tuple[Index, ...], start: Index) -> None:
        columns = _transposed([run.at(*outer, Span(start, 4)) for run in runs])
        for k, column in enumerate(columns):
            value = convert(column) if convert else column.astype(y.dtype)
            y[*outer, start + k, Index().spread(len(rows))] = value

    for outer in grid(*y.shape[:-2]):
        for block in loop(length // 4):
            move(outer, block * 4)
        if length % 4:
            move(outer, Index(length - 4))


def _transposed(rows: list[Tensor]) -> list[Value]:
    """The four columns of rows of four.

    Rows 0, 4, 8 and so on are joined as they are loaded, which leaves only the shuffles inside
    groups of four lanes that every CPU does quickly.
    """
    width = max(4, 1 << (len(rows) - 1).bit_length())
    loaded = [conform(row[Index().spread(4)], row.dtype, 4) for row in rows]  # a stride of 0 loads one value
    loaded += loaded[-1:] * (width - len(rows))
    a, b, c, d = (_joined(loaded[k::4]) for k in range(4))

    def mix(first: Value, second: Value, picks: tuple[int, ...], count: int = width) -> Value:
        chosen = [group + pick % 4 + pick // 4 * width for group in range(0, width, 4) for pick in picks]
        return shuffle(first, second, chosen[:count])

    halves = [(mix(a, b, picks), mix(c, d, picks)) for picks in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mix(ab, cd, picks, len(rows)) for ab, cd in halves for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]


def _joined(parts: list[Value]) -> Value:
    while len(parts) > 1:
        parts = [shuffle(a, b, range(2 * a.width)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _in_memory_order(*tensors: Tensor) -> list[Tensor]:
    """The first tensor's closest axis goes last. The others follow the last tensor's order."""
    first, last = tensors[0], tensors[-1]
    axes = range(len(first.shape))
    closest = min(axes, key=lambda k: (first.shape[k] == 1, abs(first.strides[k])), default=None)
    order = sorted(axes, key=lambda k: (k == closest, -abs(last.strides[k])))
    return [tensor.transpose(*order) for tensor in tensors]
