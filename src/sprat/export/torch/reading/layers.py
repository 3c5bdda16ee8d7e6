"""The rules for functions with weights or windows, each of which becomes a built-in layer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from sprat import nn
from sprat.export.reading.arithmetic import reduced
from sprat.export.reading.layers import convolved, dense, normed, spatial
from sprat.export.reading.steps import inputs_first, outputs_first
from sprat.export.reading.views import Unsupported, View, then
from sprat.export.torch.reading.recorder import RULES, Entangled, Recorder, rule


@rule("linear")
def _linear(r: Recorder, y: Any, input: Any, weight: Any, bias: Any = None) -> View:
    layer = nn.Dense(*weight.shape[::-1], bias=bias is not None)
    return dense(r.view(input), partial(r.filled, layer, {"weight": (weight, (1, 0)), "bias": (bias, (0,))}))


@rule("embedding")
def _embedding(r: Recorder, y: Any, x: Any, weight: Any, padding_idx: Any = None, **settings: Any) -> View:
    if settings.get("max_norm") is not None:
        raise Unsupported("has a max_norm, which Sprat's layer lacks.")
    view = r.view(x)
    if view.step.action is np.trunc and view.step.inputs[0] in r.inputs:  # whole numbers that came as floats
        view = replace(view, step=view.step.inputs[0])
    indices, order = view.arranged(view.order), (*view.order, *range(view.rank, y.dim()))
    try:
        layer = r.filled(nn.Embedding(len(weight), weight[0].numel()), {"weight": (weight, (0, 1))})
        step = then(layer, indices)
    except Entangled:
        step = then(lambda table, at: table[at], r.view(weight).arranged(range(weight.dim())), indices)
    return View.of(step, y.shape, order, origin=view.origin)


def _normed(r: Recorder, x: Any, axis: int, layer: nn.Layer, **tensors: Any) -> View:
    return normed(r.view(x), axis, partial(r.filled, layer, {name: (t, (0,)) for name, t in tensors.items()}))


@rule("batch_norm")
def _batch_norm(r: Recorder, y: Any, x: Any, mean: Any, var: Any, **given: Any) -> View:
    if mean is None:
        raise Unsupported("has track_running_stats=False, but Sprat's layer predicts with those statistics.")
    layer = nn.BatchNorm(x.shape[1], momentum=given["momentum"] or 0.1, eps=given["eps"])
    weights = {"weight": given["weight"], "bias": given["bias"], "running_mean": mean, "running_var": var}
    view = _normed(r, x, 1, layer, **weights)
    return replace(view, channels_first=x.dim() > 2 and r.view(x).order[-1] == 1)


@rule("layer_norm")
def _layer_norm(r: Recorder, y: Any, x: Any, shape: Any, *, weight: Any, bias: Any, eps: float) -> View:
    if len(shape) > 1:
        raise Unsupported("normalises over several axes.")
    return _normed(r, x, -1, nn.LayerNorm(shape[0], eps=eps), weight=weight, bias=bias)


@rule("rms_norm")
def _rms_norm(r: Recorder, y: Any, x: Any, shape: Any, weight: Any = None, eps: Any = None) -> View:
    if len(shape) > 1:
        raise Unsupported("normalises over several axes.")
    return _normed(r, x, -1, nn.RMSNorm(shape[0], **{} if eps is None else {"eps": eps}), weight=weight)


def _each(setting: Any, axes: int) -> tuple[int, ...]:
    return tuple(np.broadcast_to(setting, axes).tolist())


def _conv(
    r: Recorder, y: Any, input: Any, weight: Any, bias: Any = None, *settings: Any, **given: Any
) -> View:
    given = dict(zip(("stride", "padding", "dilation", "groups"), settings, strict=False)) | given
    view, axes, padding = r.view(input), weight.dim() - 2, given.pop("padding", 0)

    def conv(padding: Any) -> Any:
        sizes = input.shape[1], len(weight), tuple(weight.shape[2:])
        return (nn.Conv1D, nn.Conv2D)[axes - 1](*sizes, padding=padding, bias=bias is not None, **given)

    weights = {"weight": (weight, outputs_first(axes + 2)), "bias": (bias, (0,))}
    return convolved(view, conv, padding, partial(r.filled, weights=weights))


def _conv_transpose(
    r: Recorder, y: Any, input: Any, weight: Any, bias: Any = None, *settings: Any, **given: Any
) -> View:
    given = (
        dict(zip(("stride", "padding", "output_padding", "groups", "dilation"), settings, strict=False))
        | given
    )
    if given.pop("groups", 1) != 1 or np.max(given.pop("dilation", 1)) != 1:
        raise Unsupported("has groups or a dilation, which Sprat's transposed convolution lacks.")
    kind = (nn.ConvTranspose1D, nn.ConvTranspose2D)[weight.dim() - 3]
    layer = kind(weight.shape[0], weight.shape[1], tuple(weight.shape[2:]), bias=bias is not None, **given)
    layer = r.filled(layer, {"weight": (weight, inputs_first(weight.dim())), "bias": (bias, (0,))})
    return spatial(r.view(input), layer)


def _pool(kinds: Any, names: str, mode: str) -> Callable[..., View]:
    """`names` are those of the settings after the padding. Repeating the edges changes no maximum."""
    usual: dict[str, Any] = {
        "dilation": 1,
        "ceil_mode": False,
        "count_include_pad": True,
        "divisor_override": None,
    }

    def apply(r: Recorder, y: Any, x: Any, *settings: Any, **given: Any) -> View:
        given = dict(zip(f"kernel_size stride padding {names}".split(), settings, strict=False)) | given
        view, padding = r.view(x), _each(given.get("padding", 0), x.dim() - 2)
        for name, value in usual.items():
            is_moot = name == "count_include_pad" and not any(padding)
            if set(np.ravel(given.get(name, value))) != {value} and not is_moot:
                raise Unsupported(
                    f"has {name}={given[name]!r}, but Sprat's layer is that with {name}={value}."
                )
        if any(padding):
            wider = torch.nn.functional.pad(x, pad := np.repeat(padding[::-1], 2).tolist())
            view = RULES["pad"](r, wider, x, pad, mode)
        return spatial(view, kinds[x.dim() - 3](given["kernel_size"], given.get("stride") or None))

    return apply


def _adaptive_pool(function: Any, kinds: Any) -> Callable[..., View]:
    def apply(r: Recorder, y: Any, x: Any, *_: Any, **__: Any) -> View:
        if y[0, 0].numel() == 1:
            return reduced(replace(r.view(x), channels_first=True), function, range(2, x.dim()), y.shape)
        sizes, rest = np.divmod(x.shape[2:], y.shape[2:])
        if rest.any():
            raise Unsupported(
                f"pools {tuple(x.shape[2:])} to {tuple(y.shape[2:])}, which does not divide it."
            )
        return spatial(r.view(x), kinds[x.dim() - 3](sizes.tolist()))

    return apply


@rule("interpolate")
def _interpolate(r: Recorder, y: Any, x: Any, *, mode: str, **_: Any) -> View:
    factors, rest = np.divmod(y.shape[2:], x.shape[2:])
    if mode not in ("nearest", "nearest-exact") or rest.any():
        raise Unsupported(
            'resizes in another way than Sprat\'s layer: by whole factors, with mode="nearest".'
        )
    return spatial(r.view(x), nn.Upsample(factors.tolist() if np.ptp(factors) else int(factors[0])))


_MAX, _AVERAGE = (nn.MaxPool1D, nn.MaxPool2D), (nn.AvgPool1D, nn.AvgPool2D)
_SPATIAL = {
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "max_pool": _pool(_MAX, "dilation ceil_mode", "replicate"),
    "avg_pool": _pool(_AVERAGE, "ceil_mode count_include_pad divisor_override", "constant"),
    "adaptive_max_pool": _adaptive_pool(np.max, _MAX),
    "adaptive_avg_pool": _adaptive_pool(np.mean, _AVERAGE),
}
POSITIONS = {f"{name}{axes}d": axes for name in _SPATIAL for axes in (1, 2)}
"""For each function that takes the channels first, the number of axes after them."""
RULES |= {name: _SPATIAL[name[:-2]] for name in POSITIONS}
