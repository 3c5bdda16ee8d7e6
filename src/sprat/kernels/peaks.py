"""Searching sound for its peaks, and for known patterns of signs after them."""

import numpy as np

from sprat.compiler import (
    U8,
    U32,
    Index,
    Tensor,
    Value,
    constant,
    lanes,
    loop,
    maximum,
    minimum,
    scratch,
)
from sprat.kernels.reduce import fold

TILE = 2048  # readings, which stay in the first cache
WORD_BITS = 32


def mark_peaks(is_peak: Tensor, x: Tensor, tiles: Value, span: int, share: float) -> None:
    """Whether `x[1 + at]` tops its neighbours in size, and has `share` of the greatest of `span` from it on.

    `span` is a power of two, and x goes on for so many readings after the last tile.
    """
    greatest = scratch(TILE + span - 1)
    for tile in loop(tiles):
        start = tile * TILE + 1
        for at in lanes(greatest.size):
            greatest[at] = abs(x[start + at])
        for step in (2**k for k in range(span.bit_length() - 1)):
            for at in lanes(TILE + span - 2 * step):
                greatest[at] = maximum(greatest[at], greatest[at + step])
        for at in lanes(TILE):
            before, size, after = (abs(x[start + at + k]) for k in (-1, 0, 1))
            least = maximum(maximum(before, after), share * greatest[at])
            is_peak[tile * TILE + at] = ((size >= least) & (size > 0.0)).astype(U8)


def least_differences(
    least: Tensor, signs: Tensor, starts: Tensor, count: Value, patterns: Tensor, offsets: tuple[int, ...]
) -> None:
    """For each start, the fewest bits in which the signs at `offsets` differ from a `[word, pattern]`."""
    for k in loop(count):
        start, words = Index.of(starts[k]), []
        for own in np.reshape(offsets, (-1, WORD_BITS)).tolist():
            bits = [signs[start + offset].astype(U32) << bit for bit, offset in enumerate(own)]
            words.append(sum(bits[1:], bits[0]))

        def differences(at: Index, words: list[Value] = words) -> Value:
            return _ones([patterns[w, at] ^ word for w, word in enumerate(words)])

        least[k] = fold(patterns.shape[1], differences, minimum, constant(len(offsets), U32))


def _ones(words: list[Value]) -> Value:
    """The bits that are set in up to three words."""
    pairs = [word - (word >> 1 & 0x55555555) for word in words]
    first, *rest = [(pair & 0x33333333) + (pair >> 2 & 0x33333333) for pair in pairs]
    nibbles = sum(rest, first)
    return ((nibbles & 0x0F0F0F0F) + (nibbles >> 4 & 0x0F0F0F0F)) * 0x01010101 >> 24
