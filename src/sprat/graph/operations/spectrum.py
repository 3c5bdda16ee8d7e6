"""Spectra of the frames of a signal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.compiler import ALL, Shape, Tensor, wrap
from sprat.graph.lowering.builder import Builder
from sprat.graph.node import Lowered, Node, Op, ShapeError, Tensors, Wanted, check_size
from sprat.kernels.fourier import operations, twiddles
from sprat.kernels.spectrum import Sparse, Tables, spectrum, spectrum_backward

LONGEST_FRAME = 1 << 16
_MOST_WEIGHTS = 1 << 23  # bands times bins


@dataclass(frozen=True)
class MelBands:
    """Triangles of height 1, evenly spaced on HTK's mel scale."""

    count: int
    rate: float
    low: float
    high: float
    floor = 1e-6

    def edges(self) -> Array:
        """In Hz. Band k rises from edge k, peaks at the next and ends at the one after."""
        return np.geomspace(700 + self.low, 700 + self.high, self.count + 2) - 700

    def matrix(self, frame: int) -> Array:
        hertz, edges = np.fft.rfftfreq(frame, 1 / self.rate), self.edges()
        return np.array([np.interp(hertz, edges[k : k + 3], [0, 1, 0]) for k in range(self.count)])


@dataclass(frozen=True)
class EqualBands:
    """The means of runs of bins, from bin 1 on."""

    count: int
    floor = 1e-12

    def edges(self, frame: int) -> Array:
        """Band k has the bins from edge k up to, but without, the next."""
        return 1 + np.arange(self.count + 1) * (frame // 2) // self.count

    def matrix(self, frame: int) -> Array:
        bins, edges = np.arange(frame // 2 + 1), self.edges(frame)[:, None]
        weights: Array = ((edges[:-1] <= bins) & (bins < edges[1:])) / np.diff(edges, axis=0)
        return weights


@dataclass(frozen=True)
class Spectrum(Op):
    """`(time, channels)` to `(frames, features * channels)`. Each frame depends on its own readings alone.

    The features are the power in each bin, or the logarithms of its bands, or their cosine transform.
    """

    frame: int
    hop: int
    bands: MelBands | EqualBands | None = None
    coefficients: int = 0
    needs_batch = is_shared = stays_in_float = True

    @property
    def features(self) -> int:
        return self.coefficients or (self.bands.count if self.bands else self.frame // 2 + 1)

    @property
    def floor(self) -> float:
        """What is added to a band's power before the logarithm."""
        return self.bands.floor if self.bands else 0.0

    def window(self) -> Array:
        return np.sin(np.pi * np.arange(self.frame) / self.frame) ** 2

    def matrices(self) -> list[Array]:
        """Those before and after the logarithm, as far as there are any. Each is `[out, in]`."""
        if not self.bands:
            return []
        if not self.coefficients:
            return [self.bands.matrix(self.frame)]
        count, k = self.bands.count, np.arange(self.coefficients)[:, None]
        cosines = np.cos(np.pi * k * (np.arange(count) + 0.5) / count) * np.sqrt(np.where(k, 2, 1) / count)
        return [self.bands.matrix(self.frame), cosines]

    def shape(self, x: Node) -> Shape:
        if len(x.shape) != 2:
            raise ShapeError(f"takes samples of (time, channels) but receives the shape {x.shape}.")
        if self.frame > LONGEST_FRAME:
            raise ShapeError(f"takes frames of at most {LONGEST_FRAME:,} readings, not {self.frame:,}.")
        if x.shape[0] < self.frame:
            raise ShapeError(
                f"has frames of {self.frame} readings but receives samples of the shape {x.shape}, which is "
                "(time, channels). Use longer samples or shorter frames."
            )
        if self.bands:
            inputs = max(self.frame // 2 + 1, self.coefficients)
            check_size((self.bands.count, inputs), "has bands", _MOST_WEIGHTS)
        return (x.shape[0] - self.frame) // self.hop + 1, self.features * x.shape[1]

    def multiply_adds(self, node: Node) -> int:
        return node.size // self.features * operations(self.frame)

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        (x,), y = inputs, builder.empty(node.shape)
        window, roots = wrap(self.window().astype(np.float32)), wrap(twiddles(self.frame))
        tables = Tables(window, roots, *map(_sparse, self.matrices()))
        split = *y.shape[:2], self.features, *x.shape[2:]
        is_single = y.shape[0] == 1  # helpers then share its frames, and else the samples
        for part in builder.program.helped(y.shape[1] if is_single else y.shape[0]):
            if is_single:
                readings = slice(part.start * self.hop, (part.stop - 1) * self.hop + self.frame)
                own, source = y.reshape(*split).at(ALL, part), x.at(ALL, readings)
            else:
                own, source = y.reshape(*split).at(part), x.at(part)
            builder.call(spectrum, own, source, tables, self.hop, self.floor)

        def backward(dy: Tensor) -> list[Tensor]:
            dx = builder.like(x)
            builder.call(spectrum_backward, dx, dy.reshape(*split), x, tables, self.hop, self.floor)
            return [dx]

        return y, backward


@dataclass(frozen=True)
class RelativeLevel(Op):
    """An operation of its own, so that int8 spends its steps on the span alone."""

    span: float
    least_peak: float
    needs_batch = stays_in_float = True

    def formula(self, x: Any) -> Any:
        peak = np.maximum(x.max(tuple(range(1, x.ndim)), keepdims=True), self.least_peak)
        return np.maximum(x - (peak - self.span), 0)


def _sparse(matrix: Array) -> Sparse:
    runs = [np.trim_zeros(row) for row in matrix]
    counts = np.array([len(run) for run in runs])
    table = np.column_stack([(matrix != 0).argmax(1), counts, counts.cumsum() - counts])
    weights = np.concatenate([*runs, [0]])  # C has no empty arrays
    return Sparse(wrap(table.astype(np.int32)), wrap(weights.astype(np.float32)))
