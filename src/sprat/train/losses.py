"""The built-in losses that are formulas. Each gives a loss for every output, as a user's own may."""

from typing import Any

import numpy as np

from sprat import ops


def mse(output: Any, target: Any) -> Any:
    return np.square(output - target)


def mae(output: Any, target: Any) -> Any:
    return abs(output - target)


def huber(output: Any, target: Any) -> Any:
    """Half the square up to an error of 1, and a straight line beyond."""
    error = output - target
    near = ops.stop_gradient(np.clip(error, -1, 1))  # which is also the slope
    return near * (error - near * 0.5)


def poisson(output: Any, target: Any) -> Any:
    """Half the deviance of a count from the rate exp(output)."""
    loss = np.exp(output) - target + target * (np.log(np.maximum(target, 1e-30)) - output)
    return loss + _nan_unless(target >= 0)


def binary_cross_entropy(logit: Any, target: Any, smoothing: float = 0.0, weights: Any = None) -> Any:
    kept, added = np.array([1 - smoothing, smoothing / 2])[:, None]  # as arrays, they are not compiled in
    wanted = target * kept + added if smoothing else target
    loss = ops.softplus(logit) - logit * wanted + _nan_unless((target >= 0) & (target <= 1))
    if weights is None:
        return loss
    first, second = np.array(weights)[:, None]
    return loss * (first + (second - first) * target)


def _nan_unless(is_valid: Any) -> Any:
    """A target that is out of range spoils the loss, which halts the step."""
    return np.where(is_valid, 0, np.nan)
