"""Learning a normal in Python, with the kernels and the state that a chip has."""

import copy
import functools
import math
import struct
from typing import Any, Self

import numpy as np

from sprat.arrays import Array
from sprat.compiler import ANY, Routine, integer, slot
from sprat.files import PathLike, as_path
from sprat.kernels import normal as kernels
from sprat.nn import Module, Sequential
from sprat.nn.detector import NORMAL, Detector
from sprat.nn.layers.anomaly import Modes

FORMAT = int.from_bytes(b"SPN1", "little")  # the last character is the version
HEAD = struct.Struct("<II")  # the format and the model's fingerprint
_ROWS_AT_ONCE = 4096  # between which Ctrl-C is answered


@functools.lru_cache(16)
def _learn(modes: int, traits: int) -> Routine:
    state = kernels.State(*map(slot, kernels.shapes(modes, traits).values()))
    usual, least, pooled = (slot((traits,)) for _ in range(3))
    return Routine(kernels.learn, state, slot((ANY, traits)), integer(0), usual, least, pooled)


@functools.cache
def _note() -> Routine:
    return Routine(kernels.note, slot((kernels.BINS,)), slot((ANY,)), integer(0))


@functools.cache
def _set_threshold(trims: bool) -> Routine:
    return Routine(kernels.set_threshold, slot((2,)), slot((kernels.BINS,)), slot((1,)), trims)


def _limits(histogram: Array, false_alarms: float, trims: bool = True) -> Array:
    limits = np.zeros(2, np.float32)
    _set_threshold(trims)(limits, histogram, np.array([false_alarms], np.float32))
    return limits


def limits_of(distances: Array, false_alarms: float) -> Array:
    """For held-out distances: the threshold of them all, and the distance at which outliers begin."""
    histogram, distances = np.zeros(kernels.BINS, np.float32), np.ascontiguousarray(distances, np.float32)
    _note()(histogram, distances, distances.size)
    return _limits(histogram, false_alarms, False)


class Learner:
    """A state, as `block` and by name, that learns from traits."""

    def __init__(self, modes: Modes) -> None:
        self._modes, shapes = modes, kernels.shapes(modes.modes, modes.traits)
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
        self.block, self.pooled = np.zeros(ends[-1], np.float32), np.array(modes.usual)
        parts = zip(shapes.items(), np.split(self.block, ends[:-1]), strict=True)
        self.arrays = {name: part.reshape(shape) for (name, shape), part in parts}

    def learn(self, traits: Array) -> Self:
        modes, learn = self._modes, _learn(self._modes.modes, self._modes.traits)
        traits = np.ascontiguousarray(traits, np.float32).reshape(len(traits), modes.traits)
        if not np.isfinite(traits).all():
            raise ValueError("The samples are too large for the model, which leaves it without numbers.")
        for start in range(0, len(traits), _ROWS_AT_ONCE):
            rows = traits[start : start + _ROWS_AT_ONCE]
            learn(*self.arrays.values(), rows, len(rows), modes.usual, modes.least, self.pooled)
        self.arrays["threshold"][0] = _limits(self.arrays["histogram"], modes.false_alarms)[0]
        return self

    def put_into(self, modes: Modes) -> None:
        for name in NORMAL:
            setattr(modes, name, self.arrays[name])


class Normal:
    """A new normal for an anomaly model, learned as `NAME_learn` learns it on a chip.

    It starts empty, or from the `state` of a device: its `NAME_normal`, as bytes or as a file.
    `bytes(normal)` is such a state.
    """

    def __init__(self, model: Module, state: bytes | PathLike | None = None) -> None:
        self._detector = Detector(copy.deepcopy(model))
        self._learner = Learner(self._detector.modes)
        if state is not None:
            self._learner.block[:] = self._stored(state)

    def _stored(self, state: bytes | PathLike) -> Array:
        size = len(bytes(self))
        if isinstance(state, bytes | bytearray | memoryview):
            content = bytes(state)
        else:
            with as_path(state).open("rb") as file:  # it may be a dump of a whole flash, or a device
                content = file.read(size)
        if len(content) < HEAD.size or HEAD.unpack_from(content)[0] != FORMAT:
            raise ValueError("This is not a normal that a device has learned. Save its NAME_normal.")
        if HEAD.unpack_from(content)[1] != self._detector.fingerprint:
            raise ValueError("The normal comes from another model. Use the one that was exported.")
        if len(content) < size:
            raise ValueError(f"The normal is cut short: it has {len(content):,} bytes of {size:,}.")
        block = np.frombuffer(content, "<f4", self._learner.block.size, HEAD.size)
        if not np.isfinite(block).all():
            raise ValueError("The normal is damaged: it has numbers that are not finite.")
        return block

    def learn(self, samples: Any) -> Self:
        """From normal samples in their order, in any form that `model.predict` takes."""
        self._learner.learn(self._detector.extractor.predict(samples))
        return self

    @property
    def needed(self) -> int:
        """The samples that it still lacks to be of use. More than that make it better."""
        return max(kernels.FEWEST - int(self._learner.arrays["counts"].sum()), 0)

    def model(self) -> Sequential:
        """A copy of the model with this normal, to use, save or export."""
        if self.needed:
            raise ValueError(f"A normal needs {kernels.FEWEST} samples. Learn {self.needed} more.")
        model = copy.deepcopy(self._detector.model)
        self._learner.put_into(model[-1])
        return model

    def __bytes__(self) -> bytes:
        return HEAD.pack(FORMAT, self._detector.fingerprint) + self._learner.block.astype("<f4").tobytes()
