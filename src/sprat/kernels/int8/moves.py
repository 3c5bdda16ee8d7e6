"""Copying and filling bytes, as many at once as the core can."""

from collections.abc import Iterator
from dataclasses import replace

from sprat.compiler import Index, Tensor, blocks, merged, unrolled
from sprat.compiler.thumb.language import (
    WORD,
    alignment,
    assembled,
    assembling,
    store_word,
    word,
    word_constant,
)

_MOVES_A_TURN, _VECTOR_BYTES = 8, 16


def move(y: Tensor, x: Tensor) -> None:
    """Both are `[..., run]`, with at most one axis besides."""
    assembled(_move, *_runs(y, x))


def clear(y: Tensor, number: int) -> None:
    if y.size:
        assembled(_clear, _runs(y)[0], number)


def _runs(*tensors: Tensor) -> list[Tensor]:
    joined = merged(*tensors)
    if any(x.strides[-1] != 1 for x in joined):
        joined = [replace(x, shape=(*x.shape, 1), strides=(*x.strides, 1)) for x in joined]
    return [x.at(*[None] * (2 - len(x.shape))) for x in joined]


def _pieces(*tensors: Tensor) -> Iterator[tuple[Index, Index, int]]:
    """Each run, a place in it, and the bytes to move from there."""
    chip, (count, length) = assembling(), tensors[0].shape
    is_aligned = all(alignment(x) == WORD and (count == 1 or x.strides[0] % WORD == 0) for x in tensors)
    if not chip or (chip.thumb == 1 and not is_aligned):
        sizes = [1]
    elif chip.has_helium:
        sizes = [_VECTOR_BYTES, 2 * WORD, WORD, 1]
    else:
        sizes = [2 * WORD, WORD, 1] if chip.thumb == 2 else [WORD, 1]
    most = _MOVES_A_TURN * sizes[0] if chip else 1
    for run in unrolled(count, max(1, min(4, most // length))):
        for span in blocks(length, most):
            done = 0
            while done < span.length:
                size = next(size for size in sizes if size <= span.length - done)
                yield run, Index.of(span.start) + done, size
                done += size


def _move(y: Tensor, x: Tensor) -> None:
    for run, start, size in _pieces(y, x):
        if size in (1, _VECTOR_BYTES):
            y[run, start.spread(size)] = x[run, start.spread(size)]
            continue
        words = [word(x.at(run, start + k)) for k in range(0, size, WORD)]
        for k, value in enumerate(words):
            store_word(y.at(run, start + k * WORD), value)


def _clear(y: Tensor, number: int) -> None:
    four = word_constant(number % 256 * 0x01010101)
    for run, start, size in _pieces(y):
        if size == 1:
            y[run, start] = number
        for k in range(0, size - 1, WORD):
            store_word(y.at(run, start + k), four)
