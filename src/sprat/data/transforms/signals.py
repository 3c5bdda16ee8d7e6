"""Transforms that move the rows of `(time,)` or `(time, channels)` samples."""

from dataclasses import dataclass
from typing import ClassVar

from sprat.arrays import real_number
from sprat.compiler import F64, I64, U32, Shape, Tensor, Value, constant, loop, maximum, minimum, when
from sprat.kernels.augment import Transform, move
from sprat.kernels.copy import Convert
from sprat.kernels.random import uniform


@dataclass(frozen=True, init=False)
class TimeWarp(Transform):
    """With probability `p`, play a signal a little earlier or later, and faster or slower.

    Row t becomes the row nearest to `middle + (t - middle) * speed + offset * length`, where the speed is
    uniform within 1 ± `stretch` and the offset within ± `shift`. All channels move alike, and the first and
    last rows repeat where the signal runs out. Rows are not interpolated, which would blur spikes.
    """

    keeps_dtype: ClassVar[bool] = True

    shift: float
    stretch: float
    p: float

    def __init__(self, shift: float = 0.05, stretch: float = 0.1, p: float = 0.5) -> None:
        vars(self).update(
            shift=real_number(shift, "shift, a share of the length,", 0, 1),
            stretch=real_number(stretch, "stretch, a share of the speed,", 0, 1),
            p=real_number(p, "p", 0, 1),
        )

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) not in (1, 2):
            raise ValueError(f"{self} takes (time,) or (time, channels) samples, not the shape {shape}.")
        return shape

    def apply(self, y: Tensor, x: Tensor, convert: Convert, key: Value) -> None:
        chance, pace, place = (uniform(key, constant(k, U32)) for k in range(3))
        with when(chance >= self.p):
            move(y, x, convert)
        with when(chance < self.p):
            length = x.shape[0]
            y, x, middle = y.reshape(length, -1), x.reshape(length, -1), (length - 1) / 2
            speed = 1.0 + (2.0 * pace.astype(F64) - 1.0) * self.stretch
            offset = (2.0 * place.astype(F64) - 1.0) * self.shift
            start = middle - middle * speed + offset * length + 0.5  # the half rounds to the nearest row
            for t in loop(length):
                row = (start + t.astype(F64) * speed).astype(I64)
                move(y.at(t), x.at(minimum(maximum(row, 0), length - 1)), convert)
