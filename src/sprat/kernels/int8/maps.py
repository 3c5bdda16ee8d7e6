"""Kernels that need no neighbours, and sums over all positions."""

import contextlib

from sprat.compiler import I32, Index, Tensor, Value, Var, loop, unrolled, when
from sprat.compiler.ir import conform
from sprat.compiler.thumb.language import assembled, assembling
from sprat.kernels.int8 import LEAST
from sprat.kernels.int8.requantize import Rounding, greater, numbers
from sprat.kernels.int8.turns import Turns, vectors
from sprat.kernels.matmul.dots import multiply_add


def _unroll() -> int:
    return 8 if assembling() else 2


def mix(
    y: Tensor,
    x: tuple[Tensor, ...],
    weights: tuple[int, ...],
    scale: Tensor,
    rounding: Rounding,
    turns: Turns,
) -> None:
    """The end of a residual block or, with one term, a new scale and offset for each channel."""
    for rows in turns.alike(y, *x):
        out, *terms = (part.reshape(-1, scale.size // 2) for part in rows)
        assembled(_mix, out, tuple(terms), weights, scale, rounding)


def _mix(
    y: Tensor, x: tuple[Tensor, ...], weights: tuple[int, ...], scale: Tensor, rounding: Rounding
) -> None:
    for c in vectors(y.shape[1]):
        own = numbers(scale, c)
        for p in unrolled(y.shape[0], _unroll()):
            total = x[0][p, c].astype(I32)
            total = total if weights[0] == 1 else total * weights[0]
            for term, weight in zip(x[1:], weights[1:], strict=True):
                total = multiply_add(term[p, c].astype(I32), conform(weight, I32, c.width), total)
            rounding.store(y.at(p, c), total, *own)


def multiply(
    y: Tensor, a: Tensor, b: Tensor, zeros: tuple[int, int], scale: Tensor, rounding: Rounding, turns: Turns
) -> None:
    """A gate for each value."""
    for out, values, gates in turns.alike(y, a, b):
        assembled(_multiply, out, values, gates, zeros, scale, rounding)


def multiply_channels(
    y: Tensor, a: Tensor, b: Tensor, zeros: tuple[int, int], scale: Tensor, rounding: Rounding, turns: Turns
) -> None:
    """A gate for each channel, as in squeeze-and-excite."""
    for out, values in turns.alike(y, a):
        assembled(_multiply, out, values, b.reshape(1, -1), zeros, scale, rounding)


def _multiply(
    y: Tensor, a: Tensor, b: Tensor, zeros: tuple[int, int], scale: Tensor, rounding: Rounding
) -> None:
    def centred(x: Value, zero: int) -> Value:
        return x.astype(I32) + conform(-zero, I32, x.width)

    for c in vectors(y.shape[1]):
        own = numbers(scale, c)
        shared = centred(b[0, c], zeros[1]) if b.shape[0] == 1 else None
        for p in unrolled(y.shape[0], _unroll()):
            gate = centred(b[p, c], zeros[1]) if shared is None else shared
            rounding.store(y.at(p, c), centred(a[p, c], zeros[0]) * gate, *own)


def look_up(y: Tensor, x: Tensor, table: Tensor, turns: Turns) -> None:
    """Any activation function, from its value at each of the 256 inputs."""
    for out, inputs in turns.alike(y, x):
        for at in unrolled(out.size, 4):
            out.reshape(-1)[at] = table[Index.of(inputs.reshape(-1)[at]) - LEAST]


def total(y: Tensor, x: Tensor, greatest: bool, turns: Turns) -> None:
    """Each channel's sum or maximum, as int32."""
    y = y.reshape(-1)
    with contextlib.nullcontext() if turns.number is None else when(turns.number.equals(0)):
        for c in loop(y.size):
            y[c] = LEAST if greatest else 0
    for (rows,) in turns.alike(x):
        assembled(_total, y, rows, greatest)


def _total(y: Tensor, x: Tensor, greatest: bool) -> None:
    for c in vectors(y.size):
        result = Var(y[c])
        for p in unrolled(x.shape[0], _unroll()):
            value = x[p, c].astype(I32)
            result.value = greater(result.value, value) if greatest else result.value + value
        y[c] = result.value
