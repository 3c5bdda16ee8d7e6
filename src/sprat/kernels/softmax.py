"""Softmax and argmax over the middle axis of `[row, class, lane]`."""

import math
from collections.abc import Iterator

from sprat.compiler import I32, Index, Tensor, Value, constant, lanes, loop, maximum, minimum, where
from sprat.kernels.dense import by_row
from sprat.kernels.maths import exp
from sprat.kernels.reduce import fold, greatest, total


def vectors(*tensors: Tensor) -> Iterator[list[Tensor]]:
    """Each sample's last-axis vectors, a register of samples at a time where there are lanes."""
    rows = [by_row(tensor) for tensor in tensors]
    for r in loop(rows[0].shape[0]):
        for lane in lanes(rows[0].shape[2]):
            yield [tensor.at(r, slice(None), lane) for tensor in rows]


def softmax(y: Tensor, x: Tensor, scale: float = 1.0, masked: bool = False) -> None:
    """y = softmax(scale * x). It may work in place. If `masked`, an x of -inf gives exactly 0."""
    for out, z in vectors(y, x):
        _softmax(out, z, scale, masked)


def _softmax(y: Tensor, x: Tensor, scale: float, masked: bool) -> None:
    top = greatest(x.size, x.__getitem__)

    def power(c: Index) -> Value:
        value = exp(x[c] - top if scale == 1 else (x[c] - top) * scale)
        value = y[c] = where(x[c].equals(-math.inf), 0.0, value) if masked else value
        return value

    norm = total(x.size, power)
    share = 1.0 / (maximum(norm, 1.0) if masked else norm)  # it is below 1 only where all is masked
    for c in lanes(x.size):
        y[c] *= share


def softmax_backward(dy: Tensor, y: Tensor) -> None:
    """Turns dy into dx in place."""
    for d, p in vectors(dy, y):
        _softmax_backward(d, p)


def _softmax_backward(dy: Tensor, y: Tensor) -> None:
    mean = total(y.size, lambda c: dy[c] * y[c])
    for c in lanes(y.size):
        dy[c] = (dy[c] - mean) * y[c]


def argmax(labels: Tensor, x: Tensor) -> None:
    """The first greatest class. `labels` has one class's place."""
    for label, z in vectors(labels, x):
        label[0] = _first_greatest(z)


def _first_greatest(z: Tensor) -> Value:
    top, last = greatest(z.size, z.__getitem__, z.dtype), z.size - 1
    return fold(z.size, lambda c: where(z[c] < top, last, c.astype(I32)), minimum, constant(last, I32))


def threshold(labels: Tensor, logits: Tensor) -> None:
    labels, logits = labels.reshape(-1), logits.reshape(-1)
    for at in lanes(labels.size):
        labels[at] = (logits[at] > 0.0).astype(I32)
