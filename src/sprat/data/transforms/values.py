"""Transforms that compute new values, in float32. Channels are a sample's last axis."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sprat.arrays import as_numbers, real_number
from sprat.compiler import (
    I32,
    U32,
    Index,
    Operand,
    Shape,
    Tensor,
    Value,
    blocks,
    constant,
    fma,
    lanes,
    shuffle,
    sqrt,
    vector_width,
    where,
)
from sprat.kernels.augment import Transform, subkey
from sprat.kernels.copy import Convert
from sprat.kernels.maths import near_sin, polynomial
from sprat.kernels.random import normal, uniform

MOST_CHANNELS = 4096  # values for each channel are compiled in
_LARGEST = 1e30  # a setting and its reciprocal both fit a float32

PerChannel = float | Sequence[float]


@dataclass(frozen=True, init=False)
class Normalize(Transform):
    """(x - mean) / std, each one number or one a channel, in the units of `dataset[i]`.

    It is for feeding other frameworks. A Sprat model scales its own input, with `nn.Standardize`.
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __init__(self, mean: PerChannel, std: PerChannel) -> None:
        vars(self).update(mean=_numbers(mean, "mean", -_LARGEST), std=_numbers(std, "std", 1 / _LARGEST))

    def output_shape(self, shape: Shape) -> Shape:
        return _check_channels(self, shape, self.mean, self.std)

    def apply(self, y: Tensor, x: Tensor, convert: Convert, key: Value) -> None:
        y, x, scale = y.reshape(-1), x.reshape(-1), [1 / std for std in self.std]
        for run, channel in _runs(x.size, max(len(self.mean), len(scale))):
            centred = convert(x[run]) - _cycle(self.mean, channel, run.width)
            y[run] = centred * _cycle(scale, channel, run.width)


@dataclass(frozen=True, init=False)
class Jitter(Transform):
    """Add Gaussian noise to every value. `std` is one number or one a channel."""

    std: tuple[float, ...]

    def __init__(self, std: PerChannel) -> None:
        vars(self).update(std=_numbers(std, "std", 0))

    def output_shape(self, shape: Shape) -> Shape:
        return _check_channels(self, shape, self.std)

    def apply(self, y: Tensor, x: Tensor, convert: Convert, key: Value) -> None:
        y, x, keys = y.reshape(-1), x.reshape(-1), (subkey(key, 0), subkey(key, 1))
        for run, channel in _runs(x.size, len(self.std)):
            y[run] = fma(normal(keys, run.astype(U32)), _cycle(self.std, channel, run.width), convert(x[run]))


@dataclass(frozen=True, init=False)
class RandomScale(Transform):
    """Multiply a whole sample by one factor, drawn from a Gaussian around 1."""

    std: float

    def __init__(self, std: float) -> None:
        vars(self).update(std=real_number(std, "std", 0, _LARGEST))

    def apply(self, y: Tensor, x: Tensor, convert: Convert, key: Value) -> None:
        factor = fma(normal((subkey(key, 0), subkey(key, 1)), constant(0, U32)), self.std, 1.0)
        y, x = y.reshape(-1), x.reshape(-1)
        for run in lanes(x.size):
            y[run] = convert(x[run]) * factor


@dataclass(frozen=True, init=False)
class RandomRotation(Transform):
    """Turn every x, y, z triad of a sample's channels alike, as if the sensor were mounted askew.

    The axis is uniform on the sphere, and the angle uniform from 0 to `degrees`.
    """

    degrees: float

    def __init__(self, degrees: float) -> None:
        vars(self).update(degrees=real_number(degrees, "degrees", 0, 180))

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) not in (1, 2) or shape[-1] % 3:
            raise ValueError(
                f"{self} turns sensor axes, not images. It takes (time, channels) samples whose "
                f"channels are x, y, z triads, not the shape {shape}."
            )
        return shape

    def apply(self, y: Tensor, x: Tensor, convert: Convert, key: Value) -> None:
        y, x, matrix = y.reshape(-1), x.reshape(-1), self._matrix(key)
        width = 3 * min(vector_width(), x.size // 3)
        columns = [_cycle([row[k] for row in matrix], 0, width) for k in range(3)]
        for span in blocks(x.size, width):
            run = Index.of(span.start).spread(span.length)
            triads, turned = convert(x[run]), constant(0.0)
            for k, column in enumerate(columns):
                component = shuffle(triads, triads, [lane - lane % 3 + k for lane in range(run.width)])
                turned = fma(component, shuffle(column, column, range(run.width)), turned)
            y[run] = turned

    def _matrix(self, key: Value) -> list[list[Value]]:
        height, turn, side, angle = (uniform(key, constant(k, U32)) for k in range(4))
        height, turn = 2.0 * height - 1.0, (turn - 0.5) * math.pi
        radius = sqrt(1.0 - height * height) * where(side < 0.5, -1.0, 1.0)
        half = angle * math.radians(self.degrees / 2)
        w = _cos(half)
        i, j, k = (part * near_sin(half) for part in (radius * _cos(turn), radius * near_sin(turn), height))
        return [  # the rotation of the unit quaternion (w, i, j, k)
            [1.0 - 2.0 * (j * j + k * k), 2.0 * (i * j - k * w), 2.0 * (i * k + j * w)],
            [2.0 * (i * j + k * w), 1.0 - 2.0 * (i * i + k * k), 2.0 * (j * k - i * w)],
            [2.0 * (i * k - j * w), 2.0 * (j * k + i * w), 1.0 - 2.0 * (i * i + j * j)],
        ]


def _numbers(values: PerChannel, name: str, least: float) -> tuple[float, ...]:
    array = as_numbers(values, name)
    if not 1 <= array.size <= MOST_CHANNELS or array.size != (array.shape or (1,))[-1]:
        raise ValueError(
            f"{name} must be one number, or one for each of up to {MOST_CHANNELS} channels, "
            f"not of shape {array.shape}."
        )
    return tuple([real_number(value, name, least, _LARGEST) for value in array.ravel().tolist()])


def _check_channels(transform: Transform, shape: Shape, *settings: tuple[float, ...]) -> Shape:
    for values in settings:
        if len(values) not in (1, *shape[-1:]):
            raise ValueError(
                f"{type(transform).__name__} has values for {len(values)} channels, but samples have "
                f"the shape {shape}. Channels come last."
            )
    return shape


def _runs(size: int, channels: int) -> Iterator[tuple[Index, int]]:
    """Vectors that cover `size` values, each with the channel of its first lane."""
    width = vector_width()
    for span in blocks(size, math.lcm(channels, width) if channels < width else channels):
        for start in range(0, span.length, width):
            yield (Index.of(span.start) + start).spread(min(width, span.length - start)), start


def _cycle(values: Sequence[Operand], first: int, width: int) -> Value:
    """A vector of the values in turn, from number `first` on."""
    lane, vector = Index().spread(width).astype(I32) % len(values), constant(0.0)
    for k in range(min(len(values), width)):
        vector = where(lane.equals(k), values[(first + k) % len(values)], vector)
    return vector


def _cos(x: Value) -> Value:
    """For |x| up to pi / 2."""
    return polynomial(x * x, [(-1) ** k / math.factorial(2 * k) for k in range(7)])
