"""Gathering samples, transforming them and converting them to float, while each is in the nearest cache."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from sprat.compiler import (
    F32,
    U8,
    U64,
    DType,
    Index,
    Shape,
    Tensor,
    Value,
    blocks,
    constant,
    fma,
    grid,
    loop,
    merged,
    minimum,
    scratch,
    vector_width,
    where,
)
from sprat.kernels.batch import KEY, Batch, to_float
from sprat.kernels.copy import Convert, copy
from sprat.kernels.prefetch import prefetch
from sprat.kernels.random import mix

BY_POSITION = 1
"""The bit of an epoch's key that is set when rows repeat, so that each repeat gets draws of its own."""

_PREFETCHED_BYTES = 512  # more would stall the core; the hardware takes over inside longer rows
_UNROLLED = 4


class Transform(ABC):
    """A built-in transform of one sample. Subclasses are frozen dataclasses, and are compiled in."""

    keeps_dtype: ClassVar[bool] = False
    """Whether it only moves values. Any other transform gives float32."""

    def output_shape(self, shape: Shape) -> Shape:
        """The shape that a sample becomes. Raises ValueError for one that the transform cannot take."""
        return shape

    @abstractmethod
    def apply(self, y: Tensor, x: Tensor, convert: Convert, key: Value) -> None:
        """Trace y = transform(convert(x)) for dense tensors, drawing from a uint64 key."""


def output_shape(transforms: Sequence[Transform], shape: Shape) -> Shape:
    """What a list of transforms makes of a sample's shape, or a ValueError that says why it cannot."""
    for transform in transforms:
        shape = transform.output_shape(shape)
    return shape


def augment(
    x: Tensor,
    source: Tensor,
    order: Tensor | None,
    batch: Batch,
    divisor: float,
    transforms: tuple[Transform, ...],
) -> None:
    """x[sample] = transforms(source[order[position of the sample]] / divisor), for one shard."""
    key = batch.control[KEY]
    shape = output_shape(transforms, source.shape[1:])

    def row_at(position: Value) -> Value:
        return order[position] if order else position

    for sample in loop(x.shape[0]):
        prefetch(source.at(row_at(batch.position(sample + 1))), most_bytes=_PREFETCHED_BYTES)
        position = batch.position(sample)
        row = row_at(position)
        counter = where((key & BY_POSITION).differs(0), position, row)
        _transform(x.at(sample).reshape(*shape), source.at(row), divisor, transforms, key, counter)


def take_rows(
    y: Tensor,
    source: Tensor,
    rows: Tensor,
    counters: Tensor,
    count: Value,
    key: Value,
    divisor: float,
    transforms: tuple[Transform, ...],
) -> None:
    """y[i] = transforms(source[rows[i]] / divisor), with the draws that `counters[i]` names."""
    ahead = min(-(-4 * _PREFETCHED_BYTES // (source.at(0).size * source.dtype.itemsize)), 16)
    for i in loop(count):
        prefetch(source.at(rows[minimum(i.astype() + ahead, count - 1)]), most_bytes=_PREFETCHED_BYTES)
        _transform(y.at(i), source.at(rows[i]), divisor, transforms, key, counters[i])


def _transform(
    y: Tensor, x: Tensor, divisor: float, transforms: tuple[Transform, ...], key: Value, counter: Value
) -> None:
    """Values keep the source's type, which is often four times as small, until a step needs floats."""
    key = mix(key.astype(U64), counter.astype(U64))
    if transforms and not _is_dense(x):
        x, strided = scratch(*x.shape, dtype=x.dtype), x
        move(x, strided, unchanged)
    pending = _to_float(x.dtype, divisor) if y.dtype == F32 else unchanged
    for number, transform in enumerate(transforms):
        is_last = number == len(transforms) - 1
        converts = is_last or not transform.keeps_dtype
        if is_last and _is_dense(y):
            result = y
        else:
            result = scratch(*transform.output_shape(x.shape), dtype=y.dtype if converts else x.dtype)
        transform.apply(result, x, pending if converts else unchanged, subkey(key, number))
        x, pending = result, unchanged if converts else pending
    if x is not y:
        move(y, x, pending)


def _to_float(dtype: DType, divisor: float) -> Convert:
    """byte / 255 without a division: 1 / 255 in two parts gives the same bits for all 256 bytes."""
    if dtype != U8 or divisor != 255:
        return to_float(divisor)
    high = 257 / 2**16  # few enough bits that its multiples are exact
    return lambda value: fma(value.astype(F32), high, value.astype(F32) * (1 / 255 - high))


def subkey(key: Value, number: int) -> Value:
    return mix(key, constant(number, U64))


def unchanged(value: Value) -> Value:
    return value


def move(y: Tensor, x: Tensor, convert: Convert) -> None:
    """As `copy`, but with several whole vectors a turn, also of bytes."""
    y, x = merged(y, x)
    if y.strides[-1] != 1 or x.strides[-1] != 1 or vector_width() == 1:
        copy(y, x, convert)
        return
    for outer in grid(*y.shape[:-1]):
        for span in blocks(
            y.shape[-1], max(1, _UNROLLED * vector_width() * F32.itemsize // y.dtype.itemsize)
        ):
            run = Index.of(span.start).spread(span.length)
            y[*outer, run] = convert(x[*outer, run])


def _is_dense(x: Tensor) -> bool:
    return merged(x)[0].strides == (1,)
