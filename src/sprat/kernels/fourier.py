"""The Fourier transform of real numbers, of any length.

A length is a product of radices. Each pass joins the spectra of interleaved parts of the signal with small
transforms that stay in registers. Only half of each spectrum is kept, since the other half mirrors it.
"""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sprat.arrays import Array
from sprat.compiler import I32, Index, Tensor, Value, Var, constant, fma, grid, loop, scratch, where

LONGEST_UNROLLED = 32  # real numbers, or a prime number of complex ones
_MOST_COMPLEX = 16  # which fill 32 registers


@dataclass(frozen=True)
class Complex:
    """None is a part that is known to be zero."""

    re: Value | None
    im: Value | None = None

    def __add__(self, other: Complex) -> Complex:
        return _weighted((1, self), (1, other))

    def __sub__(self, other: Complex) -> Complex:
        return _weighted((1, self), (-1, other))

    def conjugate(self) -> Complex:
        return Complex(self.re, None if self.im is None else -self.im)

    def parts(self) -> tuple[Value, Value]:
        return constant(0.0) if self.re is None else self.re, constant(0.0) if self.im is None else self.im


Load = Callable[[Index], Value]
Store = Callable[[Index, Complex], None]


def _sum(terms: Sequence[tuple[float, Value | None]]) -> Value | None:
    """Factors of 0, 1 and -1 cost no multiplication."""
    total = None
    known = [(round(factor, 12), value) for factor, value in terms if value is not None]
    for factor, value in sorted(known, key=lambda term: (term[0] != 1, term[0] != -1)):
        if factor == 0:
            continue
        if total is None:
            total = value if factor == 1 else -value if factor == -1 else value * factor
        elif abs(factor) == 1:
            total = total + value if factor == 1 else total - value
        else:
            total = fma(value, factor, total)
    return total


def _weighted(*terms: tuple[complex, Complex]) -> Complex:
    return Complex(
        _sum([term for w, z in terms for term in ((w.real, z.re), (-w.imag, z.im))]),
        _sum([term for w, z in terms for term in ((w.real, z.im), (w.imag, z.re))]),
    )


def _root(k: int, n: int) -> complex:
    return cmath.exp(-2j * math.pi * k / n)


def _least_factor(n: int) -> int:
    return next((p for p in range(2, math.isqrt(n) + 1) if n % p == 0), n)


def _of_prime_length(z: Sequence[Complex]) -> list[Complex]:
    n = len(z)
    if n < 3:
        return [z[0] + z[1], z[0] - z[1]] if n == 2 else list(z)
    pairs = [(j, z[j] + z[n - j], z[j] - z[n - j]) for j in range(1, n // 2 + 1)]
    result = [_weighted((1, z[0]), *[(1, both) for _, both, _ in pairs])] * n
    for k in range(1, n // 2 + 1):
        even = _weighted((1, z[0]), *[(_root(j * k, n).real, both) for j, both, _ in pairs])
        odd = _weighted(*[(1j * _root(j * k, n).imag, apart) for j, _, apart in pairs])
        result[k], result[n - k] = even + odd, even - odd
    return result


def _unrolled(z: Callable[[int], Complex], places: range, is_real: bool) -> Iterator[tuple[int, Complex]]:
    """Each bin, or each of the first half if the numbers are real.

    Numbers are loaded late and bins given early, so that few are alive at a time.
    """
    n = len(places)
    radix = 4 if n % 4 == 0 and n > 4 else _least_factor(n)
    if radix == n:
        yield from enumerate(_of_prime_length([z(j) for j in places])[: n // 2 + 1 if is_real else n])
        return
    parts = [dict(_unrolled(z, places[j::radix], is_real)) for j in range(radix)]
    for k in parts[0]:
        turned = [_weighted((_root(j * k, n), part[k])) for j, part in enumerate(parts)]
        bins = {k + q * n // radix: y for q, y in _unrolled(turned.__getitem__, range(radix), False)}
        for place, y in bins.items():
            if not is_real or 2 * place <= n:
                yield place, y
            elif n - place not in bins:
                yield n - place, y.conjugate()


@functools.lru_cache
def radices(n: int) -> tuple[int, ...]:
    """The fewest passes. The first takes all primes that are too large to unroll."""
    rough = n
    for p in range(2, LONGEST_UNROLLED):
        while rough % p == 0:
            rough //= p
    firsts = [rough] if rough > 1 else [p for p in range(1, LONGEST_UNROLLED + 1) if n % p == 0]
    return min([(p, *_later_radices(n // p)) for p in reversed(firsts)], key=_cost)


@functools.lru_cache
def _later_radices(n: int) -> tuple[int, ...]:
    fitting = [p for p in range(LONGEST_UNROLLED, 1, -1) if p <= _MOST_COMPLEX or _least_factor(p) == p]
    return min([(p, *_later_radices(n // p)) for p in fitting if n % p == 0], key=_cost, default=())


def _cost(passes: tuple[int, ...]) -> tuple[int, int]:
    return len(passes), sum(passes)


def operations(n: int) -> int:
    """About how many additions and multiplications a transform takes."""
    first = radices(n)[0]
    direct = first if first > LONGEST_UNROLLED else 0
    return round(n * (2.5 * math.log2(n) + direct))


def twiddles(n: int) -> Array:
    """The roots of unity that the passes read, one after the other, as `[root, 2]`."""
    length, *later = radices(n)
    turns = [np.arange(length if length > LONGEST_UNROLLED else 1) / length]
    for radix in later:
        turns.append(np.outer(np.arange(length // 2 + 1), np.arange(1, radix)).ravel() / (length * radix))
        length *= radix
    angles = -2 * np.pi * np.concatenate(turns)
    return np.stack([np.cos(angles), np.sin(angles)], 1, dtype=np.float32)


def real_fft(store: Store, load: Load, n: int, roots: Tensor, width: int) -> None:
    """Stores bins 0 to n // 2, some of them twice, of `width` signals side by side."""
    passes, lane = radices(n), Index().spread(width)
    lengths = [math.prod(passes[: k + 1]) for k in range(len(passes))]
    shapes = [(n // length, length // 2 + 1, 2) for length in lengths[:-1]]
    turns = [scratch(max(map(math.prod, shapes[k::2])), width) for k in range(min(2, len(shapes)))]
    halves = [
        turns[k % 2].at(slice(math.prod(shape)), lane).reshape(*shape) for k, shape in enumerate(shapes)
    ]

    def into(number: int, part: Index) -> Store:
        def keep(k: Index, y: Complex) -> None:
            halves[number][part, k, 0], halves[number][part, k, 1] = y.parts()

        return keep if number < len(halves) else store

    parts = n // passes[0]
    used = passes[0] if passes[0] > LONGEST_UNROLLED else 1  # the roots of the passes so far
    for part in loop(parts):
        _first_pass(into(0, part), load, part, range(0, n, parts), roots, width)
    for number, radix in enumerate(passes[1:]):
        source = halves[number].reshape(radix, -1, *shapes[number][1:])
        parts //= radix
        count = source.shape[2] * (radix - 1)
        own = roots.at(slice(used, used + count)).reshape(-1, radix - 1, 2)
        used += count
        for k, part in grid(source.shape[2], parts):
            _join(into(number + 1, part), source.at(slice(None), part, k), own.at(k), k, lengths[number])


def _first_pass(store: Store, load: Load, start: Index, places: range, roots: Tensor, width: int) -> None:
    n = len(places)
    if n <= LONGEST_UNROLLED:
        for number, y in _unrolled(lambda j: Complex(load(start + j)), places, True):
            store(Index(number), y)
        return
    for k in loop(n // 2 + 1):
        re, im, turn = Var(constant(0.0, width=width)), Var(constant(0.0, width=width)), Var(constant(0, I32))
        for j in loop(n):
            x, at = load(start + j * places.step), turn.value
            re.value, im.value = fma(x, roots[at, 0], re.value), fma(x, roots[at, 1], im.value)
            following = at + k.astype(I32)
            turn.value = where(following >= n, following - n, following)
        store(k, Complex(re.value, im.value))


def _join(store: Store, parts: Tensor, roots: Tensor, k: Index, length: int) -> None:
    """From bin k of several spectra of `length`, the bins of the whole that it decides."""

    def turned(j: int) -> Complex:
        re, im = parts[j, 0], parts[j, 1]
        if j == 0:
            return Complex(re, im)
        cos, sin = roots[j - 1, 0], roots[j - 1, 1]
        return Complex(fma(-im, sin, re * cos), fma(im, cos, re * sin))

    radix = parts.shape[0]
    for q, y in _unrolled(turned, range(radix), False):
        if 2 * q < radix:
            store(k + q * length, y)
        else:
            store(k * -1 + (radix - q) * length, y.conjugate())
