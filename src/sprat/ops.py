"""What formulas need and NumPy lacks. On plain arrays, each gives the same in their own precision."""

from typing import Any

import numpy as np

from sprat.arrays import whole_number
from sprat.graph.operations.elementwise import Activate, Map
from sprat.graph.operations.random import Noise
from sprat.graph.operations.reduce import Softmax
from sprat.graph.tracing.arranging import sample_axis
from sprat.graph.tracing.indexing import checked_indices
from sprat.graph.tracing.symbol import operate, symbol, tracing
from sprat.kernels.activation import Logistic, Softplus

__all__ = ["log_softmax", "noise_like", "one_hot", "sigmoid", "softmax", "softplus", "stop_gradient"]


def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x))."""
    return operate(Activate(Logistic()), x) if tracing.get() else np.exp(-softplus(np.negative(x)))


def softplus(x: Any) -> Any:
    """log(1 + exp(x)), for any x."""
    return operate(Activate(Softplus()), x) if tracing.get() else np.logaddexp(x, 0)


def softmax(x: Any, axis: int = -1) -> Any:
    """exp(x) / sum(exp(x)) along an axis."""
    if not tracing.get() or isinstance(axis, tuple):
        return np.exp(log_softmax(x, axis))
    sample_axis(traced := symbol(x), axis, "A softmax over axis 0")
    return traced.swapaxes(axis, -1).through(Softmax()).swapaxes(axis, -1)


def log_softmax(x: Any, axis: int = -1) -> Any:
    """x - log(sum(exp(x))) along an axis, for any x."""
    shifted = x - stop_gradient(np.max(x, axis, keepdims=True))
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def one_hot(indices: Any, count: int) -> Any:
    """A new last axis of `count` values, with 1 at each index. An index out of range is an error."""
    numbers = np.arange(whole_number(count, "count"))
    if tracing.get():
        return checked_indices(indices, count)[..., None] == numbers
    if not np.isin(indices, numbers).all():
        raise IndexError(f"one_hot takes whole numbers from 0 to {count - 1}.")
    return (np.asarray(indices)[..., None] == numbers).astype(np.float64)


def stop_gradient(x: Any) -> Any:
    """x, as a constant for the gradient."""
    return operate(Map("stop_gradient"), x) if tracing.get() else np.asarray(x)


def noise_like(x: Any) -> Any:
    """Standard Gaussian draws of x's shape in training, and zeros otherwise."""
    if not tracing.get():
        return np.zeros_like(x)
    like = symbol(x)
    whole = like.unfolded().node
    return operate(Noise(whole.shape, whole.batched)).reshape(like.shape)
