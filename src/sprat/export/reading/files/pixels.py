"""The numbers that a model takes for black and white, which a file does not state."""

from collections.abc import Sequence

import numpy as np

from sprat import nn
from sprat.export.reading.steps import Step

_USUAL = [0, 1], [-1, 1], [0, 255], [-128, 127]
_SMALL_GAIN = 0.1  # a trained layer's outputs are near 1, and so is its gain on inputs near 1


def likely_pixels(steps: Sequence[Step]) -> list[int]:
    """By the range of an int8 input, or else by how much the first layers shrink their input."""
    gain = 1.0
    for layer in (step.action for step in steps):
        if isinstance(layer, nn.Clip) and layer.levels:
            return min(_USUAL, key=lambda ends: abs(ends[0] - layer.low) + abs(ends[1] - layer.high))
        if isinstance(layer, nn.Standardize):
            gain /= layer.std.mean()
        if isinstance(layer, nn.Dense | nn.Conv2D):
            gain *= np.sqrt(np.square(layer.weight).sum() / layer.weight.shape[-1])
            break
    return [0, 255] if gain < _SMALL_GAIN else [0, 1]
