"""The layers of an anomaly model. Nothing in them learns by gradients: see `sprat.Normal`."""

from typing import Any

import numpy as np

from sprat.arrays import real_number, whole_number
from sprat.graph.node import ShapeError
from sprat.graph.operations.spectrum import EqualBands, Spectrum
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter, Weight, ones, zeros

MOST_MODES = 32


def _fixed(initialiser: Any, **shapes: tuple[int, ...]) -> dict[str, Parameter]:
    return {name: Parameter(shape, initialiser, learned=False) for name, shape in shapes.items()}


class Traits(Layer):
    """`(time, channels)` as one vector, in which the channel changes fastest.

    It has each channel's level, which is its mean, then the logarithms of its swing and its peak, which are
    its mean and its greatest squared distance from that level, and of its power in equal bands. That is
    a mean over frames, which varies less than one FFT of the whole window. Each power gains that of the
    channel's `noise`, a variance, so that the last digit of a quiet sensor counts for little.
    """

    noise = Weight()

    def __init__(self, channels: int, bands: int = 0, frame: int = 0) -> None:
        self.channels, self.bands = whole_number(channels, "channels"), whole_number(bands, "bands", 0)
        self.frame = whole_number(frame, "frame", 2 * self.bands)
        self._declared = _fixed(ones, noise=(self.channels,))

    def call(self, x: Any) -> Any:
        if x.ndim != 3 or x.shape[2] != self.channels:
            raise ShapeError(f"takes samples of (time, {self.channels}) but receives {x.shape[1:]}.")
        level = x.mean(1, keepdims=True)
        squares = np.square(centred := x - level)
        powers = squares.mean(1, keepdims=True), squares.max(1, keepdims=True)
        traits = [level, *[np.log(power + self.noise) for power in powers]]
        if self.bands:
            rest = max(x.shape[1] - self.frame, 1)
            hop = rest // -(-2 * rest // self.frame)  # the frames overlap by half, or a little more
            frames = np.exp(centred.through(Spectrum(self.frame, hop, EqualBands(self.bands))))
            bands = frames.mean(1).reshape(-1, self.bands, self.channels)
            traits.append(np.log(bands + self.noise * (3 / 8 * self.frame)))  # Hann's gain
        return np.concatenate(traits, 1).reshape(x.shape[0], -1)


class Relations(Layer):
    """Adds, for each of the first `channels` traits, what is left of it once the others have predicted it."""

    weight = Weight()

    def __init__(self, channels: int) -> None:
        self.channels = whole_number(channels, "channels")
        self._declared = _fixed(zeros, weight=(self.channels, self.channels))

    def call(self, x: Any) -> Any:
        return np.concatenate([x, x[:, : self.channels] @ self.weight], 1)


class Modes(Layer):
    """The distance from the nearest mode of normal, over the threshold.

    A distance is the root mean square of the traits' deviations, each in spreads of that mode. `usual` and
    `least` are variances that learning starts from and stays above, and `false_alarms` is its aim.
    """

    mean, scale, absent, threshold, usual, least = (Weight() for _ in range(6))

    def __init__(self, traits: int, modes: int = 8, false_alarms: float = 0.01) -> None:
        self.traits, self.modes = whole_number(traits, "traits"), whole_number(modes, "modes")
        self.false_alarms = real_number(false_alarms, "false_alarms", 1e-9, 0.5)
        if self.modes > MOST_MODES:
            raise ValueError(f"modes must be at most {MOST_MODES}, not {modes}.")
        table, row = (self.modes, self.traits), (self.traits,)
        self._declared = _fixed(zeros, mean=table, absent=(self.modes,))
        self._declared |= _fixed(ones, scale=table, threshold=(1,), usual=row, least=row)

    def deviations(self, x: Any) -> tuple[Any, Any]:
        """From each mode: that of each trait, and the squared distance."""
        if x.shape[1:] != (self.traits,):
            raise ShapeError(f"takes {self.traits} traits but receives the shape {x.shape[1:]}.")
        deviations = (x[:, None] - self.mean) * self.scale
        return deviations, np.square(deviations).mean(2) + self.absent

    def score(self, squared: Any) -> Any:
        return np.sqrt(squared.min(1, keepdims=True)) / self.threshold

    def call(self, x: Any) -> Any:
        return self.score(self.deviations(x)[1])
