"""A file's integers: the grids of its activations, and its weights."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from sprat import nn
from sprat.arrays import Array
from sprat.export.reading.files.tensors import Tensor
from sprat.export.reading.views import Unsupported, then


def limits_of(scale: Any, zero: Any, dtype: Any) -> tuple[float, float]:
    """The least and the greatest value that integers of this type stand for."""
    if np.size(scale) > 1:
        raise Unsupported("gives an activation a scale for each channel.")
    step, integers = float(np.float32(np.asarray(scale).item())), np.iinfo(dtype)
    low, high = ((end - int(np.asarray(zero).item())) * step for end in (integers.min, integers.max))
    if not (low <= 0 <= high and 0 < high - low < 1e38):
        raise Unsupported(f"has the scale {step} and the zero point {zero}, which hold no range round 0.")
    return low, high


def on_grid(x: Tensor, scale: Any, zero: Any, dtype: Any) -> Tensor:
    """What integers of this type can hold. That may do the work of the activation before."""
    low, high = limits = limits_of(scale, zero, dtype)
    if limits == x.limits:
        return x
    levels = 2 ** np.iinfo(dtype).bits
    step = (high - low) / (levels - 1)
    source, layer = x.view.step, nn.Clip(low, high, levels=levels)
    if _changes_nothing(source.action, low + step / 2, high - step / 2):
        source = source.inputs[0]
    return Tensor(replace(x.view, step=then(layer, source)), limits)


def _changes_nothing(action: Any, low: float, high: float) -> bool:
    """Of the values between these."""
    if isinstance(action, nn.ReLU6 | nn.Clip) and not getattr(action, "levels", None):
        clamp: Any = action.function
        return bool(clamp.low <= low and high <= clamp.high)
    return isinstance(action, nn.ReLU) and low >= 0


def dequantised(integers: Array, scale: Any, zero: Any, axis: int) -> Array:
    """With one scale, or one for each place on an axis."""
    if not np.isfinite(scale).all():
        raise Unsupported("has a scale that is not finite.")
    axis = normalize_axis_index(axis, integers.ndim) if np.size(scale) > 1 else 0

    def along(numbers: Any) -> Any:
        if np.size(numbers) == 1:
            return np.reshape(numbers, ())
        return np.reshape(numbers, (integers.shape[axis], *[1] * (integers.ndim - 1 - axis)))

    return np.asarray((integers.astype(np.float64) - along(zero)) * along(scale), np.float32)
