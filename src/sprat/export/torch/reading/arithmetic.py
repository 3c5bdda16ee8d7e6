"""The rules for elementwise functions, reductions and products."""

import math
import string
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sprat import nn, ops
from sprat.export.torch.reading.recorder import RULES, Recorder, rule
from sprat.export.torch.reading.views import MixesSamples, Unsupported, View, aligned, then


def _erf(x: Any) -> Any:
    """Within 2e-7."""
    sign = np.where(x < 0, -1.0, 1.0)
    t, series = 1 / (1 + 0.3275911 * sign * x), 0.0
    for factor in 1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592:
        series = (series + factor) * t
    return sign * (1 - series * np.exp(-x * x))


def mapped(r: Recorder, y: Any, function: Any, *arguments: Any) -> View:
    """A function of tensors that broadcast, and of numbers."""
    views = [r.view(x) for x in arguments if isinstance(x, torch.Tensor)]

    def with_numbers(*values: Any) -> Any:
        given = iter(values)
        return function(*[next(given) if isinstance(x, torch.Tensor) else x for x in arguments])

    action = function if len(views) == len(arguments) else with_numbers
    if len({(view.lengths, view.groups, view.batch, view.step.note.shape) for view in views}) == 1:
        lead = replace(views[0], channels_first=any(view.channels_first for view in views))
        return lead.mapped(action, *[view.step for view in views[1:]])
    lead, steps = aligned(views)
    return lead.after(then(action, *steps), y.shape, lead.order)


def _elementwise(function: Callable[..., Any]) -> Callable[..., View]:
    def apply(r: Recorder, y: Any, *arguments: Any, inplace: bool = False, **given: Any) -> View:
        def named(*values: Any) -> Any:
            return function(
                *values[: len(arguments)], **dict(zip(given, values[len(arguments) :], strict=True))
            )

        return mapped(r, y, named if given else function, *arguments, *given.values())

    return apply


def _layer(make: Callable[..., Any]) -> Callable[..., View]:
    """`make` gives a layer or a function, from the arguments after the first."""
    return lambda r, y, x, *settings, inplace=False, **given: r.view(x).mapped(make(*settings, **given))


def _gelu(approximate: str = "none") -> Any:
    return nn.GELU() if approximate == "tanh" else lambda x: x * (1 + _erf(x * math.sqrt(0.5))) * 0.5


def _hardtanh(min_val: float = -1.0, max_val: float = 1.0) -> Any:
    return nn.ReLU6() if (min_val, max_val) == (0, 6) else nn.Clip(min_val, max_val)


def _leaky_relu(negative_slope: float = 0.01) -> nn.Layer:
    return nn.LeakyReLU(negative_slope)


def _softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Any:
    return ops.softplus(x) if beta == 1 else ops.softplus(x * beta) / beta


def _dropout(p: float = 0.5, training: bool = True, train: bool = True) -> nn.Layer:
    return nn.Dropout(p)


_SAME_NAMES = (
    "abs absolute ceil cos cosh divide exp exp2 expm1 floor greater greater_equal less less_equal log log10 "
    "log1p log2 logical_and logical_not logical_or maximum minimum multiply negative not_equal positive "
    "reciprocal sign sin sinh sqrt square subtract trunc where add"
)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAMES.split()},
    **{"sub": np.subtract, "mul": np.multiply, "div": np.divide, "true_divide": np.divide, "pow": np.power},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal, "neg": np.negative, "erf": _erf, "detach": ops.stop_gradient},
    **{"and": np.logical_and, "or": np.logical_or, "invert": np.logical_not},
    "data": ops.stop_gradient,
    **dict.fromkeys(("clamp", "clip"), lambda x, min=None, max=None: np.clip(x, min, max)),
    "elu": lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0))),
    "hardsigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "log_sigmoid": lambda x: -ops.softplus(-x),
    "masked_fill": lambda x, mask, value: np.where(mask, value, x),
    "mish": lambda x: x * np.tanh(ops.softplus(x)),
    "softplus": _softplus,
    "rsub": lambda a, b: b - a,
    "rdiv": lambda a, b: b / a,
    "rpow": lambda a, b: np.exp(a * math.log(b)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
_LAYERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("dropout", "dropout1d", "dropout2d"), _dropout),
    **{"relu": nn.ReLU, "relu6": nn.ReLU6, "sigmoid": nn.Sigmoid, "silu": nn.SiLU, "tanh": nn.Tanh},
    **{"gelu": _gelu, "hardswish": nn.HardSwish, "hardtanh": _hardtanh, "leaky_relu": _leaky_relu},
}
RULES |= {name: _elementwise(function) for name, function in _FUNCTIONS.items()}
RULES |= {name: _layer(make) for name, make in _LAYERS.items()}
RULES["randn_like"] = lambda r, y, x, **_: r.view(x).mapped(ops.noise_like)


@rule("to type type_as float double half bfloat16 long int bool cpu cuda contiguous clone")
def _cast(r: Recorder, y: Any, x: Any, *_: Any, **__: Any) -> View:
    if y.dtype == torch.bool != x.dtype:
        return r.view(x).mapped(lambda x: x != 0)
    return r.view(x).mapped(np.trunc) if x.is_floating_point() > y.is_floating_point() else r.view(x)


def reduced(view: View, function: Any, dim: Any, shape: Any, **settings: Any) -> View:
    """Over all positions it is a layer, so that a chain stays one."""
    if dim is None and view.batch is not None:
        raise MixesSamples
    axes = [int(axis) % view.rank for axis in np.ravel(range(view.rank) if dim is None else dim)]
    kept, order = [1 if axis in axes else n for axis, n in enumerate(view.shape)], view.order
    pool = {np.mean: nn.GlobalAvgPool, np.max: nn.GlobalMaxPool}.get(function)
    if pool and view.batch is not None and sorted(axes) == sorted(order[1:-1]):
        return view.after(then(pool(), view.arranged(order)), kept, order).reshaped(shape)
    return view.along(axes, kept, lambda x, *own: function(x, axis=own, keepdims=True, **settings)).reshaped(
        shape
    )


def _reduction(function: Any) -> Callable[..., View]:
    def apply(r: Recorder, y: Any, x: Any, dim: Any = None, keepdim: bool = False, **names: Any) -> View:
        result = reduced(view := r.view(x), function, names.get("axis", dim), y.shape)
        if view.channels_first and isinstance(result.step.action, nn.GlobalAvgPool):
            r.expect_channels_first(view, view.rank - 2)  # it confirms a guess, as a pooling module would
        return result

    return apply


def _extreme(function: Any, of_two: Any) -> Callable[..., Any]:
    def apply(r: Recorder, y: Any, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
        if isinstance(dim, torch.Tensor):
            return mapped(r, y, of_two, x, dim)
        if dim is None:
            return reduced(r.view(x), function, None, ())
        return reduced(r.view(x), function, dim, y[0].shape), Unsupported("uses the indices of max or min.")

    return apply


def _spread(function: Any) -> Callable[..., View]:
    def apply(
        r: Recorder, y: Any, x: Any, dim: Any = None, unbiased: bool = True, *_: Any, **given: Any
    ) -> View:
        return reduced(r.view(x), function, dim, y.shape, ddof=given.get("correction", int(unbiased)))

    return apply


_REDUCTIONS = {"sum": np.sum, "mean": np.mean, "amax": np.max, "amin": np.min, "any": np.any, "all": np.all}
RULES |= {name: _reduction(function) for name, function in _REDUCTIONS.items()}
RULES |= {"max": _extreme(np.max, np.maximum), "min": _extreme(np.min, np.minimum)}
RULES |= {"var": _spread(np.var), "std": _spread(np.std)}
RULES["cumsum"] = lambda r, y, x, dim: r.view(x).along([dim], y.shape, np.cumsum)


@rule("norm linalg_norm linalg_vector_norm")
def _norm(r: Recorder, y: Any, x: Any, p: Any = None, dim: Any = None, *_: Any, **given: Any) -> View:
    if given.get("ord", p) not in (None, 2, "fro"):
        raise Unsupported("takes a norm other than the Euclidean one.")
    return reduced(r.view(x), np.linalg.norm, dim, y.shape)


def _over_classes(make: Callable[[], Any]) -> Callable[..., View]:
    def apply(r: Recorder, y: Any, x: Any, dim: Any = None, *_: Any, **__: Any) -> View:
        view = r.view(x)
        order = view.order_ending_in(int(x.dim() not in (1, 3)) if dim is None else dim)
        return view.after(then(make(), view.arranged(order)), y.shape, order)

    return apply


RULES |= {"softmax": _over_classes(nn.Softmax), "log_softmax": _over_classes(lambda: ops.log_softmax)}


def _einsum(r: Recorder, y: Any, equation: str, *operands: Any) -> View:
    views = [r.view(x) for x in (operands[0] if isinstance(operands[0], list | tuple) else operands)]
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    if not arrow:
        wanted = "..." + "".join(sorted(k for k in given if k.isalpha() and given.count(k) == 1))
    spare = [letter for letter in string.ascii_letters if letter not in equation]

    def spelled(subscripts: str, rank: int) -> str:
        return subscripts.replace("...", "".join(spare[: max(rank - len(subscripts) + 3, 0)][::-1]))

    letters = [spelled(own, view.rank) for own, view in zip(given.split(","), views, strict=True)]
    result, pairs = spelled(wanted, y.dim()), list(zip(letters, views, strict=True))
    batch = next((own[view.batch] for own, view in pairs if view.batch is not None), "?")
    pairs = [(own, view.for_one_sample(own.index(batch) if batch in own else None)) for own, view in pairs]
    order = sorted(range(len(result)), key=lambda axis: result[axis] != batch)
    ours = ",".join("".join(own[axis] for axis in view.order) for own, view in pairs)
    ours += "->" + "".join(result[axis] for axis in order)
    steps = [view.arranged(view.order) for _, view in pairs]
    return View.of(then(lambda *factors: np.einsum(ours, *factors), *steps), y.shape, order)


def _matmul(r: Recorder, y: Any, a: Any, b: Any) -> View:
    left, right = r.view(a), r.view(b)
    if right.batch is None and right.rank == 2:
        order = left.order_ending_in(-1)
        product = then(np.matmul, left.arranged(order), right.arranged((0, 1)))
        return View.of(product, y.shape, order, origin=left.origin)
    rows, columns = "i" * (left.rank > 1), "k" * (right.rank > 1)
    return _einsum(r, y, f"...{rows}j,...j{columns}->...{rows}{columns}", a, b)


RULES |= {"einsum": _einsum, "matmul": _matmul, "mm": _matmul, "bmm": _matmul}
