"""Spectra of sound and vibration. Where there are several channels, the channel changes fastest."""

import math
from typing import Any

from sprat.arrays import real_number, whole_number
from sprat.graph.node import MOST_VALUES, ShapeError
from sprat.graph.operations import spectrum
from sprat.graph.operations.spectrum import EqualBands, MelBands, Spectrum
from sprat.nn.layer import Layer

_FRAME_SECONDS, _HOP_SECONDS = 0.032, 0.02


def _count(number: int, name: str, least: int = 1) -> int:
    if (number := whole_number(number, name, least)) > MOST_VALUES:
        raise ValueError(f"{name} must be at most {MOST_VALUES:,}, not {number:,}.")
    return number


def _with_channels(x: Any) -> Any:
    return x[..., None] if x.ndim == 2 else x


class Spectrogram(Layer):
    """The power of each frame's FFT under a periodic Hann window, with no padding.

    `(time, channels)` becomes `(frames, bins * channels)`, with `frame // 2 + 1` bins.
    """

    def __init__(self, frame: int, hop: int) -> None:
        self.frame, self.hop = _count(frame, "frame", 2), _count(hop, "hop")

    def call(self, x: Any) -> Any:
        return _with_channels(x).through(Spectrum(self.frame, self.hop))


class LogMel(Layer):
    """log(mel + 1e-6) of a `Spectrogram`: `(time, channels)` becomes `(frames, bands * channels)`.

    The bands are triangles of height 1 on HTK's mel scale, from `low` to `high` Hz, or to half of `rate`.
    `frame` defaults to the power of two that is nearest to 32 ms, and `hop` to 20 ms.
    """

    def __init__(
        self,
        rate: float,
        bands: int = 40,
        frame: int | None = None,
        hop: int | None = None,
        *,
        low: float = 20,
        high: float | None = None,
    ) -> None:
        if not 0 < rate < math.inf:
            raise ValueError(f"rate is the readings in a second, so it must be above 0, not {rate!r}.")
        self.rate, self.bands = int(rate) if rate == int(rate) else float(rate), _count(bands, "bands")
        if frame is None:
            frame = 2 ** max(round(math.log2(rate * _FRAME_SECONDS)), 4)
        self.frame = _count(frame, "frame", 2)
        self.hop = min(max(round(rate * _HOP_SECONDS), 1), self.frame) if hop is None else _count(hop, "hop")
        self.low, self.high = float(low), None if high is None else float(high)
        if not 0 <= low < (rate / 2 if high is None else high) <= rate / 2:
            raise ValueError(
                f"The bands need 0 <= low < high <= {rate / 2:g} Hz, which is half the rate, "
                f"but low is {low} and high is {high}."
            )

    @property
    def mel_bands(self) -> MelBands:
        return MelBands(self.bands, self.rate, self.low, self.high or self.rate / 2)

    def call(self, x: Any) -> Any:
        return _with_channels(x).through(Spectrum(self.frame, self.hop, self.mel_bands))


class MFCC(LogMel):
    """The first `coefficients` of the orthonormal DCT-II of each frame of a `LogMel`."""

    def __init__(
        self,
        rate: float,
        coefficients: int = 13,
        bands: int = 40,
        frame: int | None = None,
        hop: int | None = None,
        *,
        low: float = 20,
        high: float | None = None,
    ) -> None:
        super().__init__(rate, bands, frame, hop, low=low, high=high)
        self.coefficients = _count(coefficients, "coefficients")
        if coefficients > bands:
            raise ValueError(f"{bands} bands give at most {bands} coefficients, not {coefficients}.")

    def call(self, x: Any) -> Any:
        return _with_channels(x).through(Spectrum(self.frame, self.hop, self.mel_bands, self.coefficients))


class RelativeLevel(Layer):
    """Log spectra without their loudness: y = max(x - max(peak, least_peak) + span, 0).

    The peak is a whole sample's. It becomes `span`, and all that is further below it becomes 0, as silence
    does. A sample that is quieter than `least_peak` is not raised all the way.
    """

    def __init__(self, span: float = 11.0, least_peak: float = -5.0) -> None:
        self.span = real_number(span, "span", 0, 1000)
        self.least_peak = real_number(least_peak, "least_peak", -1000, 1000)

    def call(self, x: Any) -> Any:
        return x.through(spectrum.RelativeLevel(self.span, self.least_peak))


class BandPower(Layer):
    """The log power of a whole window in equal bands: `(time, channels)` becomes `(bands * channels,)`.

    Each channel loses its mean, so that gravity or an offset hides nothing, and is one frame of a
    `Spectrogram`. Bins 1 to `time // 2` are cut into `bands` runs, and each gives log(mean + 1e-12).
    """

    def __init__(self, bands: int = 16) -> None:
        self.bands = _count(bands, "bands")

    def call(self, x: Any) -> Any:
        x = _with_channels(x)
        if x.ndim != 3 or x.shape[1] < 2 * self.bands:
            raise ShapeError(
                f"needs samples of (time, channels) with at least {2 * self.bands} readings for its "
                f"{self.bands} bands, but receives the shape {x.shape[1:]}."
            )
        whole = Spectrum(x.shape[1], x.shape[1], EqualBands(self.bands))
        return (x - x.mean(1, keepdims=True)).through(whole)[:, 0]
