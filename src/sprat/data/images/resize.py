"""Bicubic resizing of RGB bytes. One compiled kernel serves all sizes."""

from sprat.compiler import (
    ANY,
    F32,
    I32,
    I64,
    U8,
    Index,
    Span,
    Tensor,
    Value,
    Var,
    constant,
    fma,
    loop,
    maximum,
    minimum,
    scratch,
    where,
)

EIGHTHS = 8  # a JPEG that is decoded at a smaller scale may end inside a pixel
_RUN = 32  # bytes a turn: enough independent sums to hide the latency of each
LEAST_SIDE, MOST_SIDE = _RUN // 3 + 1, 8192


def resize(
    y: Tensor, x: Tensor, rows: Value, columns: Value, size: Value, height: Value, width: Value
) -> None:
    """x is (rows, columns, 3), and its picture covers height x width eighths of a pixel.

    y receives (size, size, 3), and has room for (columns, size, 3) behind that. Both are flat, and
    all sides lie from LEAST_SIDE to MOST_SIDE.
    """
    between = y.at(Span(size * size * 3, ANY))
    weights, line = scratch(MOST_SIDE), scratch(MOST_SIDE * 3 + 1, dtype=U8)
    _resample_rows(between, x, weights, line, rows, columns, size, height)
    _resample_rows(y, between, weights, line, columns, size, size, width)


def _resample_rows(
    y: Tensor,
    x: Tensor,
    weights: Tensor,
    line: Tensor,
    rows: Value,
    columns: Value,
    size: Value,
    extent: Value,
) -> None:
    """y of (columns, size, 3). When the picture shrinks the filter widens, so that patterns do not alias."""
    length = columns * 3
    scale = extent.astype(F32) / (size * EIGHTHS).astype(F32)
    stretch = maximum(scale, 1.0)
    for out in loop(size):
        centre = (out.astype(F32) + 0.5) * scale
        first = maximum((centre - 2.0 * stretch + 0.5).astype(I64), 0)
        taps = minimum((centre + 2.0 * stretch + 0.5).astype(I64), rows) - first
        total = Var(constant(0.0))
        for tap in loop(taps):
            weights[tap] = _cubic(((tap + first).astype(F32) + 0.5 - centre) / stretch)
            total.value += weights[tap]
        factor = 1.0 / total.value
        for turn in loop((length + _RUN - 1) // _RUN):  # the last turn overlaps the one before
            run = Index.of(minimum(turn.astype() * _RUN, length - _RUN)).spread(_RUN)
            sums = Var(constant(0.0, F32, _RUN))
            for tap in loop(taps):
                sums.value = fma(
                    x[run + (tap + first).astype() * length].astype(F32), weights[tap], sums.value
                )
            line[run] = minimum(maximum(fma(sums.value, factor, 0.5).astype(I32), 0), 255).astype(U8)
        # Four bytes move in one instruction, and the next row mends the fourth. The last has no next.
        for count, applies in (4, out.astype() < size - 1), (3, out.astype().equals(size - 1)):
            for column in loop(where(applies, columns, 0)):
                y[((out + column.astype() * size) * 3).spread(count)] = line[(column * 3).spread(count)]


def _cubic(x: Value) -> Value:
    """Keys' kernel with a = -0.5."""
    x = minimum(abs(x), 2.0)
    return where(x < 1.0, (1.5 * x - 2.5) * x * x + 1.0, ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0)
