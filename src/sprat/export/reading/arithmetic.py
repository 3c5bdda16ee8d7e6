"""Elementwise functions, reductions and products of views."""

import math
import string
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sprat import nn, ops
from sprat.export.reading.views import MixesSamples, View, aligned, then


def erf(x: Any) -> Any:
    """Within 2e-7."""
    sign = np.where(x < 0, -1.0, 1.0)
    t, series = 1 / (1 + 0.3275911 * sign * x), 0.0
    for factor in 1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592:
        series = (series + factor) * t
    return sign * (1 - series * np.exp(-x * x))


def gelu(x: Any) -> Any:
    """The exact form. The layer has the one with tanh."""
    return x * (1 + erf(x * math.sqrt(0.5))) * 0.5


def elu(x: Any, alpha: float = 1.0) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def mish(x: Any) -> Any:
    return x * np.tanh(ops.softplus(x))


def combined(action: Any, views: Sequence[View], shape: Sequence[int]) -> View:
    """A function of single values, of views that broadcast to this shape."""
    if len({(view.lengths, view.groups, view.batch, view.step.note.shape) for view in views}) == 1:
        lead = replace(views[0], channels_first=any(view.channels_first for view in views))
        return lead.mapped(action, *[view.step for view in views[1:]])
    lead, steps = aligned(views)
    return lead.after(then(action, *steps), shape, lead.order)


def reduced(view: View, function: Any, dim: Any, shape: Any, **settings: Any) -> View:
    """Over all positions it is a layer, so that a chain stays one."""
    if dim is None and view.batch is not None:
        raise MixesSamples
    axes = [int(axis) % view.rank for axis in np.ravel(range(view.rank) if dim is None else dim)]
    kept, order = [1 if axis in axes else n for axis, n in enumerate(view.shape)], view.order
    pool = {np.mean: nn.GlobalAvgPool, np.max: nn.GlobalMaxPool}.get(function)
    if pool and view.batch is not None and sorted(axes) == sorted(order[1:-1]):
        return view.after(then(pool(), view.arranged(order)), kept, order).reshaped(shape)
    result = view.along(axes, kept, lambda x, *own: function(x, axis=own, keepdims=True, **settings))
    return result.reshaped(shape)


def over(view: View, axis: int, action: Any) -> View:
    """`action` works on the last axis, as a softmax does."""
    order = view.order_ending_in(axis)
    return view.after(then(action, view.arranged(order)), view.shape, order)


def spelled(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """The letters of each factor of an einsum and of its result, without an ellipsis."""
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    if not arrow:
        wanted = "..." + "".join(sorted(k for k in given if k.isalpha() and given.count(k) == 1))
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    pairs = [(own, rank - len(own) + 3) for own, rank in zip(given.split(","), ranks, strict=True)]
    most = max((count for own, count in pairs if "..." in own), default=0)
    letters = [own.replace("...", spare[: max(count, 0)][::-1]) for own, count in pairs]
    return letters, wanted.replace("...", spare[: max(most, 0)][::-1])


def matmul_equation(left_rank: int, right_rank: int) -> str:
    rows = "i" if left_rank > 1 else ""
    columns = "k" if right_rank > 1 else ""
    return f"...{rows}j,...j{columns}->...{rows}{columns}"


def contracted(letters: Sequence[str], result: str, views: Sequence[View], shape: Sequence[int]) -> View:
    pairs = list(zip(letters, views, strict=True))
    batch = next((own[view.batch] for own, view in pairs if view.batch is not None), "?")
    pairs = [(own, view.for_one_sample(own.index(batch) if batch in own else None)) for own, view in pairs]
    order = sorted(range(len(result)), key=lambda axis: result[axis] != batch)
    ours = ",".join("".join(own[axis] for axis in view.order) for own, view in pairs)
    ours += "->" + "".join(result[axis] for axis in order)
    steps = [view.arranged(view.order) for _, view in pairs]
    return View.of(then(lambda *factors: np.einsum(ours, *factors), *steps), shape, order)
