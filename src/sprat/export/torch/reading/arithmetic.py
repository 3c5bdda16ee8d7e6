"""The rules for elementwise functions, reductions and products."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from sprat import nn, ops
from sprat.export.reading.arithmetic import (
    combined,
    contracted,
    elu,
    erf,
    gelu,
    matmul_equation,
    mish,
    over,
    reduced,
    spelled,
)
from sprat.export.reading.views import Unsupported, View, then
from sprat.export.torch.reading.recorder import RULES, Recorder, rule


def mapped(r: Recorder, y: Any, function: Any, *arguments: Any) -> View:
    """A function of tensors that broadcast, and of numbers."""
    views = [r.view(x) for x in arguments if isinstance(x, torch.Tensor)]

    def with_numbers(*values: Any) -> Any:
        given = iter(values)
        return function(*[next(given) if isinstance(x, torch.Tensor) else x for x in arguments])

    return combined(function if len(views) == len(arguments) else with_numbers, views, y.shape)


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
    return nn.GELU() if approximate == "tanh" else gelu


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
    **{"eq": np.equal, "ne": np.not_equal, "neg": np.negative, "erf": erf, "detach": ops.stop_gradient},
    **{"and": np.logical_and, "or": np.logical_or, "invert": np.logical_not},
    "data": ops.stop_gradient,
    **dict.fromkeys(("clamp", "clip"), lambda x, min=None, max=None: np.clip(x, min, max)),
    "elu": elu,
    "hardsigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "log_sigmoid": lambda x: -ops.softplus(-x),
    "masked_fill": lambda x, mask, value: np.where(mask, value, x),
    "mish": mish,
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
    if y.dtype == torch.bool and x.dtype != torch.bool:
        return r.view(x).mapped(lambda x: x != 0)
    is_cut = x.is_floating_point() and not y.is_floating_point()
    return r.view(x).mapped(np.trunc) if is_cut else r.view(x)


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
        return over(r.view(x), int(x.dim() not in (1, 3)) if dim is None else dim, make())

    return apply


RULES |= {"softmax": _over_classes(nn.Softmax), "log_softmax": _over_classes(lambda: ops.log_softmax)}


def _einsum(r: Recorder, y: Any, equation: str, *operands: Any) -> View:
    views = [r.view(x) for x in (operands[0] if isinstance(operands[0], list | tuple) else operands)]
    return contracted(*spelled(equation, [view.rank for view in views]), views, y.shape)


def _matmul(r: Recorder, y: Any, a: Any, b: Any) -> View:
    left, right = r.view(a), r.view(b)
    if right.batch is None and right.rank == 2:
        order = left.order_ending_in(-1)
        product = then(np.matmul, left.arranged(order), right.arranged((0, 1)))
        return View.of(product, y.shape, order, origin=left.origin)
    return _einsum(r, y, matmul_equation(left.rank, right.rank), a, b)


RULES |= {"einsum": _einsum, "matmul": _matmul, "mm": _matmul, "bmm": _matmul}
