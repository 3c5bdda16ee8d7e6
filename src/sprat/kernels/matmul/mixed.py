"""Floats times int8 weights, as on a chip that keeps only its weights in 8 bits.

A weight that serves several rows becomes a float as it is loaded. For a single row that would double the
instructions, so the row becomes 16-bit integers instead, scaled by its own peak.
"""

import numpy as np

from sprat.compiler import F32, U32, Tensor, Value, Var, constant, fma, grid, maximum, scratch

_LEAST_TERMS, _MOST_TERMS = 8, 4096  # a shorter sum gains nothing, and a longer leaves the row under 13 bits
_LEAST_SUMS = 8  # that repay the two passes over the row
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits, and a NaN does no harm there


def pays_in_integers(row: Tensor, weights: Tensor, out: Tensor) -> bool:
    """The tensors have every axis of the product, with stride 0 along those that they lack."""
    is_single = not any(a and b for a, b in zip(row.strides, out.strides, strict=True))
    terms = np.prod([extent for extent, stride in zip(out.shape, out.strides, strict=True) if not stride])
    is_worth_it = _LEAST_TERMS <= terms <= _MOST_TERMS and out.size >= _LEAST_SUMS * terms
    return bool(row.dtype == F32 and weights.dtype.kind == "i" and is_single and is_worth_it)


def as_integers(row: Tensor) -> tuple[Tensor, Value]:
    """The integers, and what 1 stands for. That is not finite if a value is not."""
    own = row.at(*[slice(None) if stride else slice(1) for stride in row.strides])
    most = min(2**15 - 1, (2**31 - 1) // (127 * own.size))
    bits = Var(constant(np.float32(1e-30).view(np.uint32).item(), U32))
    for at in grid(*own.shape):  # as bits, NaN is the greatest of all
        bits.value = maximum(bits.value, own[at].view(U32) & 0x7FFFFFFF)
    peak, integers = bits.value.view(F32), scratch(*own.shape, dtype=np.dtype(np.int16))
    gain = most / peak
    for at in grid(*own.shape):
        integers[at] = fma(own[at], gain, _ROUNDER).view(U32).astype(integers.dtype)
    return integers.broadcast(row.shape), peak * (1 / most)
