"""Input scaling as part of the model."""

from typing import Any

import numpy as np

from sprat.arrays import Array, as_float32, as_numbers
from sprat.graph.operations import norms
from sprat.nn.layer import Layer

_LARGEST = np.finfo(np.float32).max


class Standardize(Layer):
    """y = (clip(x, low, high) - mean) / std, with one fixed number for each channel or one for all.

    The limits are in the units of x. They keep a glitch from becoming a huge input, and a channel whose
    limits are equal has no effect.
    """

    low: Array | None = None
    high: Array | None = None
    _is_along_last_axis = True

    def __init__(self, mean: Any, std: Any, *, low: Any = None, high: Any = None) -> None:
        given = [mean, std]
        if low is not None or high is not None:
            given += -_LARGEST if low is None else low, _LARGEST if high is None else high
        arrays = [np.atleast_1d(as_numbers(values, "Each of mean and std").squeeze()) for values in given]
        lengths = {len(array) for array in arrays} - {1}
        if any(array.ndim != 1 for array in arrays) or len(lengths) > 1 or 0 in lengths:
            raise ValueError(
                f"mean, std and any limits need one number a channel, not {[a.shape for a in arrays]}."
            )
        mean, std, *limits = np.broadcast_arrays(*arrays)
        low, high = [limit.clip(-_LARGEST, _LARGEST).astype(np.float32) for limit in limits] or (None, None)
        self.mean, self.std, self.low, self.high = as_float32(mean), as_float32(std), low, high
        if limits and not (low <= high).all():
            raise ValueError(f"low must be at most high, but is not for channel {(low <= high).argmin()}.")
        if not (np.isfinite(self.mean).all() and np.isfinite(self.std).all()):
            raise ValueError("mean and std must be finite. Is there NaN in the data that they came from?")
        if (self.std <= 0).any():
            channel = self.std.argmin()
            raise ValueError(
                f"std is {self.std[channel]} for channel {channel}. Use 1 for a constant channel."
            )

    def settings(self) -> dict[str, Any]:
        """Limits are named only if there are any, so that a checkpoint from before them still matches."""
        arrays = {"mean": self.mean, "std": self.std, "low": self.low, "high": self.high}
        return {name: array.tolist() for name, array in arrays.items() if array is not None}

    def __repr__(self) -> str:
        shown = []
        for name, values in self.settings().items():
            text = np.array2string(np.array(values, np.float32), precision=4, separator=", ", threshold=8)
            shown.append(text if name in ("mean", "std") else f"{name}={text}")
        return f"Standardize({', '.join(shown)})"

    def call(self, x: Any) -> Any:
        arrays = (array for array in (self.mean, self.std, self.low, self.high) if array is not None)
        return x.through(norms.Standardize(), *arrays)
