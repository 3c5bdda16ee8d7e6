"""Bicubic resizing of RGB bytes. One compiled kernel serves all sizes."""

from sprat.compiler import (
    F32,
    I32,
    I64,
    U8,
    Index,
    Tensor,
    Value,
    Var,
    constant,
    fma,
    loop,
    maximum,
    minimum,
    vector_width,
    where,
)

EIGHTHS = 8  # a JPEG that is decoded at a smaller scale may end inside a pixel


def resample_rows(
    y: Tensor, x: Tensor, line: Tensor, rows: Value, columns: Value, size: Value, extent: Value
) -> None:
    """From x of (rows, columns, 3), y of (columns, size, 3): a second call does the other axis.

    All three tensors are flat, and `line` holds one row of x as floats. The picture covers `extent`
    eighths of x's rows. When it shrinks, the filter widens, so that fine patterns do not alias.
    """
    length, width = columns * 3, vector_width()
    scale = extent.astype(F32) / (size * EIGHTHS).astype(F32)
    stretch = maximum(scale, 1.0)
    for out in loop(size):
        centre = (out.astype(F32) + 0.5) * scale
        first = maximum((centre - 2.0 * stretch + 0.5).astype(I64), 0)
        stop = minimum((centre + 2.0 * stretch + 0.5).astype(I64), rows)
        total = Var(constant(0.0))
        for tap in loop(stop - first):
            row = first + tap.astype()
            weight = _cubic((row.astype(F32) + 0.5 - centre) / stretch)
            total.value += weight
            for lanes, start, count in (
                (width, 0, length // width),
                (1, length - length % width, length % width),
            ):
                for k in loop(count):
                    run = (k * lanes + start).spread(lanes)
                    before = where(row > first, line[run], 0.0)
                    line[run] = fma(x[run + row * length].astype(F32), weight, before)
        factor = 1.0 / total.value
        for column in loop(columns):
            pixel = minimum(maximum(fma(line[(column * 3).spread(3)], factor, 0.5), 0.0), 255.0)
            y[((Index.of(column.astype() * size) + out) * 3).spread(3)] = pixel.astype(I32).astype(U8)


def _cubic(x: Value) -> Value:
    """Keys' kernel with a = -0.5."""
    x = minimum(abs(x), 2.0)
    return where(x < 1.0, (1.5 * x - 2.5) * x * x + 1.0, ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0)
