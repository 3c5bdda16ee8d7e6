"""The stream of NumPy's `default_rng(key)`, which takes longer to seed than a small layer takes to train."""

import itertools
from collections.abc import Callable

from sprat.compiler import F32, I32, U32, U64, Tensor, Value, Var, constant, loop, when

Wide = tuple[Value, Value]  # the high and the low word of 128 bits

_LOW_HALF = (1 << 32) - 1
_MULTIPLIER = 2549297995355413924, 4865540595714422341


def _hasher(factor: int, growth: int) -> Callable[[Value], Value]:
    def hashed(word: Value) -> Value:
        nonlocal factor
        word ^= factor
        factor = factor * growth & _LOW_HALF
        word *= factor
        return word ^ (word >> 16)

    return hashed


def _seed_sequence(key: Value) -> list[Value]:
    """Four words of 64 bits."""
    hashed = _hasher(0x43B0D7E5, 0x931E8875)
    pool = [hashed(word) for word in (key.astype(U32), (key >> 32).astype(U32), *[constant(0, U32)] * 2)]
    for source, place in itertools.permutations(range(4), 2):
        mixed = pool[place] * 0xCA01F9DD - hashed(pool[source]) * 0x4973F715
        pool[place] = mixed ^ (mixed >> 16)
    hashed = _hasher(0x8B51F9DD, 0x58F38DED)
    halves = [hashed(word).astype(U64) for word in pool * 2]
    return [halves[k] | halves[k + 1] << 32 for k in range(0, 8, 2)]


def _sum(a: Wide, b: Wide) -> Wide:
    low = a[1] + b[1]
    return a[0] + b[0] + (low < b[1]).astype(U64), low


def _advanced(state: Wide, increment: Wide) -> Wide:
    (high, low), (upper, lower) = state, _MULTIPLIER
    a, b, c, d = low >> 32, low & _LOW_HALF, lower >> 32, lower & _LOW_HALF
    middle = a * d + (b * d >> 32)
    carried = a * c + (middle >> 32) + (b * c + (middle & _LOW_HALF) >> 32)
    return _sum((high * lower + low * upper + carried, low * lower), increment)


def centred_uniform(y: Tensor, count: Value, key: Value) -> None:
    """y = default_rng(key).random(count, float32) * 2 - 1, by PCG64."""
    first, second, third, fourth = _seed_sequence(key.astype(U64))
    increment = third << 1 | fourth >> 63, fourth << 1 | 1
    high, low = map(Var, _advanced(_sum(increment, (first, second)), increment))
    for pair in loop((count + 1) // 2):
        high.value, low.value = _advanced((high.value, low.value), increment)
        folded, turn = high.value ^ low.value, high.value >> 58
        bits = folded >> turn | folded << (64 - turn & 63)
        for half in range(2):
            with when(2 * pair.astype() + half < count):
                draw = (bits >> 32 * half + 8 & (1 << 24) - 1).astype(I32).astype(F32)
                y[2 * pair + half] = draw * 2.0**-23 - 1.0
