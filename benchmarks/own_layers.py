"""Layers and losses as users write them. Each is a formula over `xp`, so the peers compute the very same.

`xp` holds a library's functions, and names the axis of its channels and the axes of its positions.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np

from sprat import nn, ops


def channels_last(functions, x):
    return SimpleNamespace(**functions, channels=-1, positions=tuple(range(1, x.ndim - 1)))


def functions_of(arrays, networks):
    """What the formulas call, from a library's two modules."""
    plain = "exp", "log1p", "sin", "sqrt", "tanh", "where", "concatenate"
    return {name: getattr(arrays, name) for name in plain} | {
        name: getattr(networks, name) for name in ("sigmoid", "softmax", "log_softmax", "one_hot")
    }


FUNCTIONS = functions_of(np, ops)


class Formula(nn.Module):
    """`function(xp, x, *parts)`. A part is a chain of layers, or a weight for each channel."""

    def __init__(self, function, *parts):
        self.function, self.parts = function, list(parts)

    def call(self, x):
        return self.function(channels_last(FUNCTIONS, x), x, *self.parts)


def towers(xp, x, left, right):
    return xp.concatenate([left(x), right(x)], axis=xp.channels)


def gated(xp, x, value, gate):
    return value(x) * xp.sigmoid(gate(x))


def highway(xp, x, value, gate):
    return x + xp.sigmoid(gate(x)) * (value(x) - x)


def excited(xp, x, gate):
    return x * xp.sigmoid(gate(x.mean(xp.positions, keepdims=True)))


def attention_pool(xp, x, score):
    return (xp.softmax(score(x), 1) * x).sum(1)


def statistics_pool(xp, x):
    mean = x.mean(xp.positions, keepdims=True)
    spread = xp.sqrt(((x - mean) ** 2).mean(xp.positions) + 1e-5)
    return xp.concatenate([mean.sum(xp.positions), spread], axis=-1)


def snake(xp, x, rate):
    return x + xp.sin(rate * x) ** 2 / rate


def swish(xp, x, slope):
    return x * xp.sigmoid(slope * x)


def squashed(xp, x, gain):
    return gain * xp.tanh(0.5 * x)


def compressed(xp, x, gain):
    return gain * xp.where(x > 0, xp.log1p(abs(x)), 0.1 * x)


def unit_length(xp, x, gain):
    return gain * x / xp.sqrt((x * x).mean(xp.channels, keepdims=True) + 1e-5)


WITH_A_WEIGHT = snake, swish, squashed, compressed, unit_length


def focal(xp, logits, label):
    log_p = (xp.log_softmax(logits, -1) * xp.one_hot(label, logits.shape[-1])).sum(-1)
    return -((1 - xp.exp(log_p)) ** 2) * log_p


def brier(xp, logits, label):
    return ((xp.softmax(logits, -1) - xp.one_hot(label, logits.shape[-1])) ** 2).sum(-1)


def squared_hinge(xp, logits, label):
    short = 1 - logits * (2 * xp.one_hot(label, logits.shape[-1]) - 1)
    return xp.where(short > 0, short**2, 0.0)


def _in_sprat(formula, logits, label):
    return formula(SimpleNamespace(**FUNCTIONS), logits, label)


LOSSES = [partial(_in_sprat, formula) for formula in (focal, brier, squared_hinge)]


def in_peer(loss, functions):
    """One of `LOSSES`, in another library."""
    return partial(loss.args[0], SimpleNamespace(**functions))
