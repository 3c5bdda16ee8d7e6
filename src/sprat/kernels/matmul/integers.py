"""The matmul's tile for integer weights that never change, and so can lie in the order of their use.

Dense layers, convolutions and Winograd's form call it, on every core: a `Dot` says what differs.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sprat.compiler import I32, Index, Span, Tensor, Value, Var, constant, even_size, loop, unrolled
from sprat.compiler.thumb.language import assembling
from sprat.kernels.matmul.dots import Dot, Integers

_MOST_TILES_A_TURN = 4
T = TypeVar("T")
Sums = dict[tuple[int, int], Value]  # by position and channel


@dataclass(frozen=True)
class Reading:
    """Where a tile finds its inputs. Each tap has a run of `words`, and a word has a dot's terms."""

    places: tuple[tuple[int, ...], ...]  # of the first word, for each tap and position
    words: int
    pitch: int  # from a word to the next
    phase_pitch: int = 0

    @property
    def positions(self) -> int:
        return len(self.places[0])

    @property
    def extent(self) -> int:
        return max(map(max, self.places)) + self.words * self.pitch


def in_words(w: Integers, dot: Dot) -> Integers:
    """Weights `[channel, tap, run]` as `[channel, word, tap, terms]`. Zeros fill the last word."""
    padded = np.pad(w, [(0, 0), (0, 0), (0, -w.shape[2] % dot.terms)])
    return padded.reshape(*w.shape[:2], -1, dot.terms).transpose(0, 2, 1, 3)


def in_reading_order(w: Integers, dot: Dot, dtype: Any) -> NDArray[Any]:
    """Weights `[channel, tap, run]`, a tile's channels after the other."""
    stored = dot.stored(in_words(w, dot))
    firsts = range(0, len(stored), dot.channels)
    tiles = [np.moveaxis(stored[c : c + dot.channels], 0, 2).ravel() for c in firsts]
    ordered = np.concatenate(tiles).astype(np.dtype(dtype).newbyteorder("<"))
    return ordered.view("<i4").astype(np.int32) if dot.is_wordwise else ordered.astype(dtype)


def tiles(
    channels: int, x: Tensor, w: Tensor, reading: Reading, dot: Dot, start: Callable[[Index], Value | None]
) -> Iterator[tuple[Index, Sums]]:
    """Each tile's first channel, and its sums. x and w have one axis."""
    weights = w.reshape(channels, -1)  # a tile's are mixed, but take the place of its channels'

    def tile(first: Index, count: int) -> tuple[Index, Sums]:
        own = weights.at(Span(first, count)).reshape(reading.words, len(reading.places), count, -1)
        return first, _sums(x, own, reading, dot, [start(first + c) for c in range(count)])

    whole, rest = divmod(channels, dot.channels)
    fitting = dot.products_a_turn // (reading.words * _products_a_word(reading, dot, dot.channels))
    for number in unrolled(whole, even_size(whole, min(fitting, _MOST_TILES_A_TURN)) if assembling() else 1):
        yield tile(number * dot.channels, dot.channels)
    if rest:
        yield tile(Index(channels - rest), rest)


def _products_a_word(reading: Reading, dot: Dot, channels: int) -> int:
    return reading.positions * channels * len(reading.places) * dot.phases


def _sums(x: Tensor, w: Tensor, reading: Reading, dot: Dot, starts: list[Value | None]) -> Sums:
    """The words that fill no whole turn of the loop come first, so that they start the sums."""
    sums: dict[tuple[int, int], Any] = {
        (p, c): s for p in range(reading.positions) for c, s in enumerate(starts)
    }
    unroll = even_size(reading.words, dot.products_a_turn // _products_a_word(reading, dot, len(starts)))
    turns = reading.words // unroll if reading.words >= 2 * unroll else 0
    ahead = reading.words - turns * unroll
    for k in range(ahead):
        for cell, x_value, w_value in _products(x, w, reading, dot, Index(k)):
            sums[cell] = dot.add(sums[cell], x_value, w_value)
    if not turns:
        return sums
    zero = constant(0, I32, dot.width)
    variables = {cell: Var(zero if total is None else total) for cell, total in sums.items()}
    for turn in loop(turns):
        for k in range(unroll):
            for cell, x_value, w_value in _products(x, w, reading, dot, turn * unroll + ahead + k):
                variables[cell].value = dot.add(variables[cell].value, x_value, w_value)
    return {cell: variable.value for cell, variable in variables.items()}


def _products(
    x: Tensor, w: Tensor, reading: Reading, dot: Dot, word: Index
) -> Iterator[tuple[tuple[int, int], Value, Value]]:
    """Loads come in twos, which one instruction can do, and as late as possible."""
    for tap, places in enumerate(reading.places):
        cells = [
            [x.at(word * reading.pitch + phase * reading.phase_pitch + place) for place in places]
            for phase in range(dot.phases)
        ]
        is_single = len(places) == 1
        inputs = {(phase, 0): dot.load(row[0]) for phase, row in enumerate(cells) if is_single}
        for channels in _chunks(range(w.shape[2]), dot.loads_at_once if is_single else 2):
            stored = [dot.load_weights(w.at(word, tap, c)) for c in channels]
            for phase in range(dot.phases):
                weights = [dot.weight(value, phase) for value in stored]
                for positions in _chunks(range(len(places)), dot.loads_at_once):
                    inputs |= {
                        (phase, p): dot.load(cells[phase][p]) for p in positions if (phase, p) not in inputs
                    }
                    for p, (c, weight) in itertools.product(positions, zip(channels, weights, strict=True)):
                        yield (p, c), inputs[phase, p], weight


def _chunks(items: Sequence[T], count: int) -> list[Sequence[T]]:
    return [items[k : k + count] for k in range(0, len(items), count)]
