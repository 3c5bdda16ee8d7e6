"""Transforms that move the pixels of `(height, width)` or `(height, width, channels)` samples."""

from dataclasses import dataclass
from typing import ClassVar

from sprat.arrays import real_number, whole_number
from sprat.compiler import (
    I64,
    U32,
    Index,
    Shape,
    Span,
    Tensor,
    Value,
    blocks,
    constant,
    loop,
    scratch,
    shuffle,
    vector_width,
    when,
)
from sprat.kernels.augment import Transform, move, subkey, unchanged
from sprat.kernels.copy import Convert, fill
from sprat.kernels.random import below, uniform

MOST_PADDING = 4096


def is_signal(shape: Shape) -> bool:
    """Whether two axes are `(time, channels)`, as they are far taller or narrower than a grey image's."""
    return len(shape) == 2 and shape[0] > (1.5 if shape[1] < 32 else 3) * shape[1]


class ImageTransform(Transform):
    keeps_dtype: ClassVar[bool] = True

    def _check(self, shape: Shape, window: tuple[int, int] = (1, 1), padding: int = 0) -> None:
        if len(shape) not in (2, 3):
            raise ValueError(
                f"{self} takes (height, width) or (height, width, channels) samples, not {shape}."
            )
        if is_signal(shape):
            self.check_signal(shape)
        if len(shape) == 3 and shape[0] in (1, 3) and min(shape[1:]) >= 16:
            raise ValueError(
                f"{self} has samples of shape {shape}, with the channels first. Channels come last."
            )
        if any(side + 2 * padding < needed for side, needed in zip(shape, window, strict=False)):
            raise ValueError(f"{self} does not fit in samples of shape {shape}. Channels come last.")

    def check_signal(self, shape: Shape) -> None:
        """Refuse `(time, channels)` samples if a channel could take another's place."""

    def _mixing(self, shape: Shape, remedy: str) -> ValueError:
        return ValueError(
            f"{self} would mix up the channels of (time, channels) samples of shape {shape}. {remedy}. "
            "If they are grey images, give them a channel axis, as in x[..., None]."
        )


@dataclass(frozen=True, init=False)
class RandomCrop(ImageTransform):
    """Pad each side with zeros, then cut out `size` (a side, or height and width) at a random place.

    A `(time, channels)` signal is padded and cut in time only, so `size` is `(steps, channels)`.
    """

    size: tuple[int, int]
    padding: int

    def __init__(self, size: int | tuple[int, int], padding: int = 0) -> None:
        if whole_number(padding, "padding", 0) > MOST_PADDING:
            raise ValueError(f"padding must be at most {MOST_PADDING}, not {padding}.")
        vars(self).update(size=_sides(size), padding=int(padding))

    def output_shape(self, shape: Shape) -> Shape:
        self._check(shape, self.size, self.padding)
        return *self.size, *shape[2:]

    def check_signal(self, shape: Shape) -> None:
        if self.size[1] != shape[1] or (self.padding and not is_signal(shape)):
            steps = min(self.size[0], shape[0])
            raise self._mixing(shape, f"RandomCrop(({steps}, {shape[1]})) cuts in time only")

    def apply(self, y: Tensor, x: Tensor, convert: Convert, key: Value) -> None:
        if pad := self.padding:
            height, width, *channels = x.shape
            side = 0 if is_signal(x.shape) else pad
            padded = scratch(height + 2 * pad, width + 2 * side, *channels, dtype=x.dtype)
            move(padded, padded, lambda value: constant(0, value.dtype))
            move(padded.at(Span(pad, height), Span(side, width)), x, unchanged)
            x = padded
        move(y, _random_window(x, self.size, key), convert)


@dataclass(frozen=True, init=False)
class RandomFlip(ImageTransform):
    """Mirror left and right with probability `p`."""

    p: float

    def __init__(self, p: float = 0.5) -> None:
        vars(self).update(p=real_number(p, "p", 0, 1))

    def output_shape(self, shape: Shape) -> Shape:
        self._check(shape)
        return shape

    def check_signal(self, shape: Shape) -> None:
        raise self._mixing(shape, "Use Jitter, RandomScale or RandomRotation")

    def apply(self, y: Tensor, x: Tensor, convert: Convert, key: Value) -> None:
        draw = uniform(key, constant(0, U32))
        with when(draw >= self.p):
            move(y, x, convert)
        with when(draw < self.p):
            for row in loop(x.shape[0]):
                _mirror(y.at(row).reshape(x.shape[1], -1), x.at(row).reshape(x.shape[1], -1), convert)


@dataclass(frozen=True, init=False)
class Cutout(ImageTransform):
    """Set a rectangle of `size` (a side, or height and width), anywhere inside the image, to zero."""

    size: tuple[int, int]

    def __init__(self, size: int | tuple[int, int]) -> None:
        vars(self).update(size=_sides(size))

    def output_shape(self, shape: Shape) -> Shape:
        self._check(shape, self.size)
        return shape

    def apply(self, y: Tensor, x: Tensor, convert: Convert, key: Value) -> None:
        move(y, x, convert)
        fill(_random_window(y, self.size, key))


def _sides(size: int | tuple[int, int]) -> tuple[int, int]:
    height, width = size if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
    return whole_number(height, "size"), whole_number(width, "size")


def _random_window(x: Tensor, size: tuple[int, int], key: Value) -> Tensor:
    starts = [below(subkey(key, axis), constant(x.shape[axis] - size[axis] + 1, I64)) for axis in (0, 1)]
    return x.at(*map(Span, starts, size))


def _mirror(y: Tensor, x: Tensor, convert: Convert) -> None:
    """y[i, c] = x[-1 - i, c]. Pixels of a few channels are reversed in registers, many at a time."""
    width, channels = x.shape
    if channels > 4 or vector_width() == 1:
        move(y, x.at(slice(None, None, -1)), convert)
        return
    y, x = y.reshape(-1), x.reshape(-1)
    for span in blocks(width, max(1, min(4 * vector_width() // x.dtype.itemsize, 32))):
        start, count = Index.of(span.start), span.length * channels
        pixels = x[((Index(width - span.length) - start) * channels).spread(count)]
        picks = [pixel * channels + c for pixel in reversed(range(span.length)) for c in range(channels)]
        y[(start * channels).spread(count)] = convert(shuffle(pixels, pixels, picks) if count > 1 else pixels)
