"""A transform of log spectra, which are much smaller than the sound that they come from."""

import itertools
from dataclasses import dataclass

from sprat.compiler import (
    F32,
    I64,
    U32,
    Index,
    Shape,
    Tensor,
    Value,
    constant,
    fma,
    lanes,
    loop,
    maximum,
    minimum,
    scratch,
    where,
)
from sprat.kernels.augment import Transform, subkey
from sprat.kernels.copy import Convert
from sprat.kernels.maths import exp, log, polynomial
from sprat.kernels.random import uniform
from sprat.kernels.reduce import greatest

_NOISE = 5.0, 16.0  # how far below the peak it lies


@dataclass(frozen=True)
class Rerecorded(Transform):
    """`(frames, bands)` of log(power + floor), as another voice, microphone and room might give them.

    Levels are natural logarithms of power, of which 1 is 4.3 dB.
    """

    floor: float
    pitch: float = 0.03
    """The share of the bands by which all move up or down."""
    gain: float = 4.0
    colour: float = 1.5
    """The most by which a slope, a bow and a wave across the bands each change the level."""
    mask: float = 0.2
    """The most of the frames, and of the bands, that are hidden."""

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) != 2:
            raise ValueError(f"{self} takes (frames, bands) samples, not the shape {shape}.")
        return shape

    def apply(self, y: Tensor, x: Tensor, convert: Convert, key: Value) -> None:
        frames, bands = x.shape
        draws = (uniform(key, constant(k, U32)) for k in itertools.count())

        def between(low: float, high: float) -> Value:
            return fma(next(draws), high - low, low)

        def curve(level: Value) -> Tensor:
            slope, bow, wave = (between(-self.colour, self.colour) for _ in range(3))
            factors = scratch(bands)
            for band in lanes(bands):
                u = fma(band.astype(F32), 2 / bands, 1 / bands - 1)
                shape = slope * u + bow * polynomial(u, (-1, 0, 2)) + wave * polynomial(u, (0, -3, 0, 4))
                factors[band] = exp(level + shape)
            return factors

        def hidden(count: int) -> tuple[Value, Value]:
            return between(0, count), between(0, self.mask * count / 2)

        flat, gain = x.reshape(-1), between(-self.gain, self.gain)
        peak = greatest(flat.size, lambda at: convert(flat[at]))
        gains, noises = curve(gain), curve(peak + gain - between(*_NOISE))
        (frame_middle, frame_reach), (band_middle, band_reach) = hidden(frames), hidden(bands)
        margin, cells = int(self.pitch * bands) + 1, subkey(key, 0)
        offset = margin + between(-self.pitch * bands, self.pitch * bands)
        whole = offset.astype(I64)
        start, share = Index.of(whole), offset - whole.astype(F32)
        row = scratch(bands + 2 * margin + 1)
        for t in loop(frames):
            for band in lanes(bands):
                row[band + margin] = convert(x[t, band])
            for k in range(margin + 1):
                row[k], row[bands + margin + k] = row[margin], row[bands + margin - 1]
            is_hidden = abs(t.astype(F32) - frame_middle) < frame_reach
            for band in lanes(bands):
                moved = fma(row[start + band + 1] - row[start + band], share, row[start + band])
                power = maximum(exp(minimum(moved, 60.0)) - self.floor, 0.0) * gains[band]
                power = where(is_hidden | (abs(band.astype(F32) - band_middle) < band_reach), 0.0, power)
                noise = noises[band] * 2.0 * uniform(cells, (t * bands + band).astype(U32))
                y[t, band] = log(power + noise + self.floor)
