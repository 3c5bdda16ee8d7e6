"""How each core adds up products of small integers. Every form gives the same sums.

A form takes `terms` neighbours of a sum at once, from weights that lie in the order of their use.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sprat.compiler import I32, Index, Tensor, Value, current, fma
from sprat.compiler.chips import PORTABLE, Chip
from sprat.compiler.ir import emit
from sprat.compiler.thumb.language import assembling, instruction, word, word_constant

Integers = NDArray[np.int64]
HOST = replace(PORTABLE, name="host")
"""Stands for this CPU, which runs an export to calibrate and to check it. It has no form in C."""


@dataclass(frozen=True)
class Dot:
    """One product at a time, in any C."""

    positions: int = 4  # of a tile
    channels: int = 2
    products_a_turn: int = 48  # of the innermost loop: more would cost flash and gain little
    terms: ClassVar[int] = 1
    width: ClassVar[int] = 1  # of a sum, in channels
    phases: ClassVar[int] = 1  # with two, inputs are widened first, and a word of weights serves twice
    extra_bits: ClassVar[int] = 0  # by which its sums are too large
    is_wordwise: ClassVar[bool] = False

    @property
    def loads_at_once(self) -> int:
        """Of inputs."""
        return 2 if _is_thumb_2() else 1

    def stored(self, w: Integers) -> Integers:
        """The bytes or halfwords for weights `[channel, word, tap, terms]`."""
        return w

    def starts(self, w: Integers) -> Integers | None:
        """What each channel's sum starts from, for weights `[channel, ..., terms]`."""
        return None

    def load(self, x: Tensor) -> Value:
        return word(x) if self.is_wordwise else x.value.astype(I32)

    def load_weights(self, w: Tensor) -> Value:
        """Those that one `add` takes, in all its phases."""
        return self.load(w.at(0))

    def widened(self, x: Value) -> tuple[Value, Value]:
        """A word of inputs, for each phase."""
        raise NotImplementedError

    def weight(self, w: Value, phase: int) -> Value:
        return w

    def add(self, total: Value | None, x: Value, w: Value) -> Value:
        return add_product(total, x, w)


def add_product(total: Value | None, x: Value, w: Value) -> Value:
    """Of two small integers, which on an AVR are always bytes."""
    if current().target.chip.word_bytes == 2:
        product = emit("byte_product", I32, 1, x, w)
        return product if total is None else total + product
    return x * w if total is None else multiply_add(x, w, total)


def _is_thumb_2() -> bool:
    chip = assembling()
    return chip is not None and chip.thumb == 2


def multiply_add(a: Value, b: Value, total: Value) -> Value:
    if _is_thumb_2() and a.width == 1:
        return instruction("mla {out}, {0}, {1}, {2}", a, b, total)
    return fma(a, b, total)


@dataclass(frozen=True)
class Pairs(Dot):
    """Without DSP instructions: the top half of (a + (b << 16)) * (d + (c << 16)) is a * c + b * d."""

    terms, phases, is_wordwise = 4, 2, True

    def stored(self, w: Integers) -> Integers:
        return w[..., [2, 3, 0, 1]] + 128

    def widened(self, x: Value) -> tuple[Value, Value]:
        unsigned = x ^ word_constant(0x80808080)  # which adds 128 to each byte
        return self.weight(unsigned, 0), self.weight(unsigned, 1)

    def weight(self, w: Value, phase: int) -> Value:
        return ((w >> 8 if phase else w) & 0x00FF00FF) - 0x00800080

    def add(self, total: Value | None, x: Value, w: Value) -> Value:
        """A negative lower half has borrowed from the top, and rounding gives that back."""
        if _is_thumb_2():
            both = instruction("mla {out}, {0}, {1}, {2}", x, w, 0x8000)
            return both >> 16 if total is None else instruction("add {out}, {0}, {1}, asr #16", total, both)
        if total is None:
            return ((x * w >> 15) + 1) >> 1
        return instruction("asrs {1}, {1}, #16; adcs {out}, {1}", total, x * w, in_place=True)


@dataclass(frozen=True)
class Halves(Dot):
    """Two products of halfwords in one instruction."""

    terms, is_wordwise = 2, True

    def add(self, total: Value | None, x: Value, w: Value) -> Value:
        if total is None:
            return instruction("smuad {out}, {0}, {1}", x, w)
        return instruction("smlad {out}, {0}, {1}, {2}", x, w, total)


@dataclass(frozen=True)
class Bytes(Halves):
    """The even bytes of a word as halfwords, and then the odd ones."""

    terms, phases = 4, 2

    def widened(self, x: Value) -> tuple[Value, Value]:
        return self.weight(x, 0), self.weight(x, 1)

    def weight(self, w: Value, phase: int) -> Value:
        return instruction("sxtb16 {out}, {0}" + ", ror #8" * phase, w)


@dataclass(frozen=True)
class FoldedBytes(Bytes):
    """Half of the weights need no widening, and so no register.

    With a = x1 - 127 and b = 256 x0 - a, the sum a (256 w1 + w0) + b w0 is 256 (x0 w0 + a w1).
    """

    extra_bits = 8

    def stored(self, w: Integers) -> Integers:
        return np.stack([w[..., 0], w[..., 1] - (w[..., 0] < 0), w[..., 2], w[..., 3] - (w[..., 2] < 0)], -1)

    def starts(self, w: Integers) -> Integers:
        odd: Integers = w[..., 1::2].reshape(len(w), -1).sum(1)
        return 256 * 127 * odd

    def widened(self, x: Value) -> tuple[Value, Value]:
        a = instruction("sxtab16 {out}, {0}, {1}, ror #8", 0xFF81FF81, x)
        raised = instruction("and {out}, {0}, {1}, lsl #8", 0xFF00FF00, x)  # 256 x0
        return a, instruction("ssub16 {out}, {0}, {1}", raised, a)

    def weight(self, w: Value, phase: int) -> Value:
        return instruction("sxtb16 {out}, {0}", w) if phase else w


@dataclass(frozen=True)
class Vectors(Dot):
    """Helium adds 16 products to a register with an even number."""

    terms, is_wordwise = 16, True

    def load(self, x: Tensor) -> Value:
        return emit("load", np.dtype(np.int8), 16, detail=(x.base, x.offset))

    def add(self, total: Value | None, x: Value, w: Value) -> Value:
        if total is None:
            return instruction("vmladav.s8 {out}, {0}, {1}", x, w, is_even=True)
        return instruction("vmladava.s8 {out}, {1}, {2}", total, x, w, in_place=True, is_even=True)


@dataclass(frozen=True)
class Lanes(Dot):
    """On the host, each of a tile's `channels` is a vector of neighbouring ones."""

    width = 16

    def stored(self, w: Integers) -> Integers:
        padded = np.pad(w[..., 0], [(0, -len(w) % self.width), (0, 0), (0, 0)])
        return np.moveaxis(padded.reshape(-1, self.width, *padded.shape[1:]), 1, -1)

    def load_weights(self, w: Tensor) -> Value:
        return w[Index().spread(self.width)].astype(I32)


def best_dot(chip: Chip, positions: int, reach: int) -> Dot:
    """For int8. `reach` is the greatest size that a sum can have."""
    is_single = positions == 1
    if chip == HOST:
        return Lanes(1, 4, 4) if is_single else Lanes(4, 2, 8)
    if chip.has_helium:
        return Vectors(1, 8, 128) if is_single else Vectors(4, 2, 128)
    if chip.has_dsp and reach < 2**23:
        return FoldedBytes(1, 8, 128) if is_single else FoldedBytes(4, 2, 192)
    if chip.has_dsp:
        return Bytes(1, 6, 96) if is_single else Bytes(3, 2, 192)
    if chip.thumb and not is_single:
        return Pairs(4, 1, 128 if chip.thumb == 2 else 64)
    return plain_dot(chip, positions)


def plain_dot(chip: Chip, positions: int) -> Dot:
    """As many sums as the registers hold."""
    sums = {"cortex-m0": 4, "rv32": 16, "avr": 2}.get(chip.name, 8)
    channels = sums if positions == 1 else max(sums // 4, 1)
    unroll = 1 if chip.name == "avr" else 6  # in C
    return Dot(sums // channels, channels, 128 if chip.thumb else unroll * sums)
