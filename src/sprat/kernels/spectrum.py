"""Power spectra of frames, and the logarithms of their bands. Signals are `[group, time, channel, lane]`."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from sprat.compiler import (
    ALL,
    Index,
    Span,
    Tensor,
    Value,
    Var,
    constant,
    fma,
    grid,
    lanes,
    loop,
    minimum,
    scratch,
    vector_width,
)
from sprat.kernels.copy import copy, fill, interleave
from sprat.kernels.fourier import Complex, real_fft
from sprat.kernels.maths import log


class Sparse(NamedTuple):
    """A matrix that keeps one run of each row."""

    runs: Tensor  # [row, 3]: the first column, the count, and the first place in `weights`
    weights: Tensor

    def rows(self, x: Tensor) -> Iterator[tuple[Index, Value]]:
        """Each row, and its product with x."""
        for row in loop(self.runs.shape[0]):
            first, count, start = (Index.of(self.runs[row, k]) for k in range(3))
            total = Var(constant(0.0, width=x.offset.width))
            for k in loop(count.astype()):
                total.value = fma(x[first + k], self.weights[start + k], total.value)
            yield row, total.value

    def add_transposed(self, dx: Tensor, dy: Callable[[Index], Value]) -> None:
        for row in loop(self.runs.shape[0]):
            first, count, start = (Index.of(self.runs[row, k]) for k in range(3))
            share = dy(row)
            for k in loop(count.astype()):
                dx[first + k] = fma(share, self.weights[start + k], dx[first + k])


class Tables(NamedTuple):
    window: Tensor
    roots: Tensor
    bands: Sparse | None = None
    cosines: Sparse | None = None


def _vectors(width: int, *shape: int) -> Tensor:
    return scratch(*shape, width).at(..., Index().spread(width))


def spectrum(y: Tensor, x: Tensor, tables: Tables, hop: int, floor: float) -> None:
    """y is `[group, frame, feature, channel, lane]`. The lanes hold samples or, failing that, frames."""
    frames = x.windows(1, tables.window.size, hop)
    groups, count, size, channels, samples = frames.shape
    width = min(vector_width(), groups * count)
    if samples > 1 or width == 1:
        for g, t, c in grid(groups, count, channels):
            for lane in lanes(samples):
                _of_frame(y.at(g, t, ALL, c, lane), frames.at(g, t, ALL, c, lane), tables, floor)
        return
    rows, lane = y.reshape(groups * count, -1, channels), Index().spread(width)
    for block, c in grid(-(-groups * count // width), channels):
        start = minimum((block * width).astype(), groups * count - width)  # the last block overlaps
        gathered, results = scratch(size, width), scratch(rows.shape[1], width)
        places = [start + k for k in range(width)]
        interleave(gathered, [frames.at(place // count, place % count, ALL, c, 0) for place in places])
        _of_frame(results.at(ALL, lane), gathered.at(ALL, lane), tables, floor)
        copy(rows.at(Span(start, width), ALL, c), results.transpose(1, 0))


def _power(y: Complex) -> Value:
    re, im = y.parts()
    return fma(re, re, im * im)


def _of_frame(y: Tensor, x: Tensor, tables: Tables, floor: float) -> None:
    (window, roots, bands, cosines), width = tables, x.offset.width
    power = _vectors(width, x.size // 2 + 1) if bands else y

    def keep(k: Index, z: Complex) -> None:
        power[k] = _power(z)

    real_fft(keep, lambda t: x[t] * window[t], x.size, roots, width)
    if not bands:
        return
    logs = _vectors(width, bands.runs.shape[0]) if cosines else y
    for band, total in bands.rows(power):
        logs[band] = log(total + floor)
    if cosines:
        for coefficient, total in cosines.rows(logs):
            y[coefficient] = total


def spectrum_backward(dx: Tensor, dy: Tensor, x: Tensor, tables: Tables, hop: int, floor: float) -> None:
    """Each frame's spectrum is computed again, so the forward pass keeps nothing."""
    fill(dx)
    frames, shares = (signal.windows(1, tables.window.size, hop) for signal in (x, dx))
    for g, t, c in grid(*dy.shape[:2], dy.shape[3]):
        for lane in lanes(dy.shape[4]):
            at = g, t, ALL, c, lane
            _frame_backward(shares.at(*at), dy.at(*at), frames.at(*at), tables, floor)


def _zeros(width: int, count: int) -> Tensor:
    zeros = _vectors(width, count)
    for k in loop(count):
        zeros[k] = 0.0
    return zeros


def _frame_backward(dx: Tensor, dy: Tensor, x: Tensor, tables: Tables, floor: float) -> None:
    (window, roots, bands, cosines), width, n = tables, x.offset.width, x.size
    power, bins = _vectors(width, n // 2 + 1), _vectors(width, n // 2 + 1, 2)

    def keep(k: Index, z: Complex) -> None:
        power[k] = _power(z)
        bins[k, 0], bins[k, 1] = z.parts()

    real_fft(keep, lambda t: x[t] * window[t], n, roots, width)
    if bands and cosines:
        dlogs = _zeros(width, bands.runs.shape[0])
        cosines.add_transposed(dlogs, dy.__getitem__)
        dy = dlogs
    if bands:
        slopes = _vectors(width, dy.size)
        for band, total in bands.rows(power):
            slopes[band] = dy[band] / (total + floor)
        dy = _zeros(width, power.size)
        bands.add_transposed(dy, slopes.__getitem__)
    # Hartley's transform, the real less the imaginary part, is its own inverse. Place n stands for 0.
    hartley, back = _zeros(width, n + 1), _vectors(width, n + 1)
    for k in loop(power.size):
        hartley[k] += dy[k] * (bins[k, 0] - bins[k, 1])
        hartley[k * -1 + n] += dy[k] * (bins[k, 0] + bins[k, 1])
    hartley[0] += hartley[n]

    def unfold(t: Index, z: Complex) -> None:
        re, im = z.parts()
        back[t], back[t * -1 + n] = re - im, re + im

    real_fft(unfold, hartley.__getitem__, n, roots, width)
    for t in loop(n):
        dx[t] = fma(back[t], window[t], dx[t])
