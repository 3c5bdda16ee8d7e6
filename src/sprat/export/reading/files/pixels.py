"""The numbers that a model takes for black and white, which a file does not state."""

from collections.abc import Sequence

import numpy as np

from sprat import nn
from sprat.export.reading.steps import Step

_USUAL = [0, 1], [-1, 1], [0, 255], [-128, 127]
_NEAR = 0.02  # of a range: an int8 grid must hold 0, which moves its ends
_SMALL_GAIN = 0.1  # a trained layer's outputs are near 1, and so is its gain on inputs near 1


def shown_pixels(steps: Sequence[Step]) -> list[int] | None:
    """An int8 input's range shows them, and so do first layers that shrink their input a lot.

    Weights cannot tell 0 to 1 from -1 to 1, or from pixels that were standardised.
    """
    gain = 1.0
    for layer in (step.action for step in steps):
        if isinstance(layer, nn.Clip) and layer.levels:
            own = layer.low, layer.high
            return next((ends for ends in _USUAL if np.allclose(ends, own, 0, _NEAR * np.ptp(ends))), None)
        if isinstance(layer, nn.Standardize):
            gain /= layer.std.mean()
        if isinstance(layer, nn.Dense | nn.Conv1D | nn.Conv2D):
            gain *= np.sqrt(np.square(layer.weight).sum() / layer.weight.shape[-1])
            break
    return [0, 255] if gain < _SMALL_GAIN else None
