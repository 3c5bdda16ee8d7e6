"""Counter-based random numbers: a draw is a hash of where it is used, so no generator has state."""

import math
from typing import TypeVar

from sprat.compiler import ANY, F32, F64, I32, I64, U32, U64, Span, Tensor, Value, loop, sqrt
from sprat.kernels.maths import log, near_sin

Word = TypeVar("Word", int, Value)

_MASK = (1 << 64) - 1


def mix(key: Word, counter: Word) -> Word:
    """A new 64-bit key for each counter (SplitMix64), for Python integers and traced uint64 alike."""
    x = (key + (counter + 1) * 0x9E3779B97F4A7C15) & _MASK
    x = ((x ^ (x >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    x = ((x ^ (x >> 27)) * 0x94D049BB133111EB) & _MASK
    return x ^ (x >> 31)


def uniform(key: Value, element: Value) -> Value:
    """Floats in [0, 1) from a uint64 key and a vector of uint32 counters."""
    x = element * 0x9E3779B9 + key.astype(U32)
    x = ((x ^ (x >> 16)) * 0x21F0AAAD) ^ (key >> 32).astype(U32)
    x = (x ^ (x >> 15)) * 0x735A2D97
    return ((x ^ (x >> 15)) >> 8).astype(I32).astype(F32) * 2.0**-24


def normal(keys: tuple[Value, Value], element: Value) -> Value:
    """Standard Gaussian draws (Box-Muller)."""
    radius = sqrt(abs(log(1.0 - uniform(keys[0], element)) * 2.0))
    return radius * near_sin((uniform(keys[1], element) - 0.5) * math.pi)


def below(key: Value, limit: Value) -> Value:
    """An int64 in [0, limit) from a uint64 key."""
    return ((key >> 11).astype(I64).astype(F64) * 2.0**-53 * limit.astype(F64)).astype(I64)


def permute(order: Tensor, count: Value, key: Value) -> None:
    """Fill `order` with 0 to count - 1, each arrangement equally likely (Fisher-Yates, inside out)."""
    for i in loop(count):
        place = below(mix(key.astype(U64), i.astype(U64)), i.astype() + 1)
        order[i] = order[place]
        order[place] = i.astype()


def permute_rows(orders: Tensor, rows: Value, pitch: Value, count: Value, key: Value, first: Value) -> None:
    """Row k has the key `mix(key, first + k) >> 1`. The rest of a row is left as it is."""
    for k in loop(rows):
        own = mix(key.astype(U64), (first + k.astype()).astype(U64)) >> 1
        permute(orders.at(Span(k.astype() * pitch, ANY)), count, own)
