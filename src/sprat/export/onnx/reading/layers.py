"""The rules for ONNX's operators with weights or windows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sprat import nn
from sprat.export.reading.files import layers
from sprat.export.reading.files.arithmetic import mapped, standardised
from sprat.export.reading.files.layers import Window
from sprat.export.reading.files.operators import Call, Rule
from sprat.export.reading.files.tensors import Tensor, checked, known, numbers, sliced
from sprat.export.reading.steps import inputs_first, outputs_first
from sprat.export.reading.views import Unsupported

_CELLS = {  # the layer, PyTorch's gates among ONNX's, and the activations
    "GRU": (nn.GRU, (1, 0, 2), ["Sigmoid", "Tanh"]),
    "LSTM": (nn.LSTM, (0, 2, 3, 1), ["Sigmoid", "Tanh", "Tanh"]),
}


def _window(o: Call, x: Any, size: Sequence[int]) -> Window:
    stride, dilation = (numbers(o(name, [1] * len(size))) for name in ("strides", "dilations"))
    if o("auto_pad", "").startswith("SAME"):
        return Window.same(x, numbers(size), stride, dilation, lower=o("auto_pad") == "SAME_LOWER")
    margins = np.reshape(numbers(o("pads", [0, 0] * len(size))), (2, -1)).T.tolist()
    return Window(numbers(size), stride, dilation, margins)


def _conv(o: Call, x: Any, w: Any, bias: Any = None) -> Any:
    weight = known(w, "its weights").transpose(outputs_first(w.ndim))
    return layers.convolved(x, weight, bias, _window(o, x, w.shape[2:]))


def _conv_transpose(o: Call, x: Any, w: Any, bias: Any = None) -> Any:
    window, extra = _window(o, x, w.shape[2:]), numbers(o("output_padding", [0] * (w.ndim - 2)))
    before, after = np.transpose(window.margins)
    if o("output_shape") or o("auto_pad", "").startswith("SAME"):
        wanted = o("output_shape", np.multiply(x.shape[2:], window.stride))[2 - w.ndim :]
        excess = np.subtract(x.shape[2:], 1) * window.stride + window.size + extra - wanted
        before = np.maximum(excess + (o("auto_pad") != "SAME_UPPER"), 0) // 2
        after = excess - before
    if o("group", 1) != 1:
        raise Unsupported("has groups, which Sprat's transposed convolution lacks.")
    window = window._replace(margins=np.stack([before, after - extra], 1).tolist())
    return layers.deconvolved(x, known(w, "its weights").transpose(inputs_first(w.ndim)), bias, window)


def _pool(o: Call, x: Any) -> Any:
    window = _window(o, x, o("kernel_shape"))
    margins, counted = np.array(window.margins), window.margins if o("count_include_pad") else None
    if o("ceil_mode"):  # one more window, if it starts before the input ends
        span = x.shape[2:] + margins.sum(1) - window.size
        extra = -span % window.stride
        margins[:, 1] += extra * (span + extra < x.shape[2:] + margins[:, 0])
    window = window._replace(margins=margins.tolist())
    y = layers.pooled(x, window, greatest=o.operator.name == "MaxPool", counted=counted)
    return [y, Unsupported("uses the indices of a MaxPool.")]


def _batch_norm(o: Call, x: Any, weight: Any, bias: Any, mean: Any, variance: Any) -> Any:
    if o("training_mode"):
        raise Unsupported("takes the statistics of each batch. Export the model in eval mode.")
    layer = nn.BatchNorm(weight.size, momentum=round(1 - o("momentum", 0.9), 6), eps=o("epsilon", 1e-5))
    return layers.normed(x, 1, layer, weight=weight, bias=bias, running_mean=mean, running_var=variance)


def _layer_norm(o: Call, x: Any, weight: Any, bias: Any = None) -> Any:
    axes, eps = range(o("axis", -1) % x.ndim, x.ndim), o("epsilon", 1e-5)
    bias = np.zeros(weight.shape, np.float32) if bias is None else bias
    if len(axes) == 1 and weight.shape == bias.shape == x.shape[-1:]:
        return layers.normed(x, -1, nn.LayerNorm(weight.size, eps=eps), weight=weight, bias=bias)
    return mapped(np.add, mapped(np.multiply, standardised(x, axes, eps), weight), bias)


def _rms_norm(o: Call, x: Any, weight: Any) -> Any:
    if o("axis", -1) % x.ndim != x.ndim - 1:
        raise Unsupported("normalises over several axes.")
    return layers.normed(x, -1, nn.RMSNorm(weight.size, eps=o("epsilon", 1e-5)), weight=weight)


def _instance_norm(o: Call, x: Any, *weights: Any) -> Any:
    weight, bias = (known(each).reshape(-1, *[1] * (x.ndim - 2)) for each in weights)
    y = standardised(x, range(2, x.ndim), o("epsilon", 1e-5))
    return mapped(np.add, mapped(np.multiply, y, weight), bias)


def _resize(o: Call, x: Any, roi: Any = None, scales: Any = None, sizes: Any = None) -> Any:
    scales, mode = roi if o("opset") < 11 else scales, o("mode", "nearest")
    if mode not in ("nearest", "linear") or o("antialias") or o("axes"):
        raise Unsupported('resizes in another way than "nearest" or "linear" on all axes, without antialias.')
    factors = known(scales).astype(float) if sizes is None else np.divide([1, *numbers(sizes)[1:]], x.shape)
    lengths = checked(
        np.multiply(x.shape, factors, dtype=np.float32) if sizes is None else [1, *numbers(sizes)[1:]]
    )
    if lengths[:2] != x.shape[:2]:
        raise Unsupported("resizes other axes than those of positions.")
    places = []
    for old, new, factor in zip(x.shape[2:], lengths[2:], factors[2:], strict=True):
        k = np.arange(new)
        ways = {
            "half_pixel": (k + 0.5) / factor - 0.5,
            "pytorch_half_pixel": ((k + 0.5) / factor - 0.5) * (new > 1),
            "tf_half_pixel_for_nn": (k + 0.5) / factor,
            "align_corners": k * (old - 1) / max(new - 1, 1),
            "asymmetric": k / factor,
        }
        at = ways[o("coordinate_transformation_mode", "asymmetric" if o("opset") < 11 else "half_pixel")]
        rounded = {"floor": np.floor(at), "ceil": np.ceil(at)}
        rounded |= {"round_prefer_floor": np.ceil(at - 0.5), "round_prefer_ceil": np.floor(at + 0.5)}
        nearest = rounded[o("nearest_mode", "floor" if o("opset") < 11 else "round_prefer_floor")]
        places.append(at if mode == "linear" else nearest)
    return layers.resized(x, places, is_linear=mode == "linear")


def _recurrent(o: Call, x: Any, w: Any, u: Any, bias: Any = None, lengths: Any = None, *states: Any) -> Any:
    (kind, order, activations), direction = _CELLS[o.operator.name], o("direction", "forward")
    x = x.transpose((1, 0, 2)) if o("layout") else x
    (steps, _, features), count = x.shape, 1 + (direction == "bidirectional")
    if any(isinstance(state, Tensor) or np.any(state) for state in states):
        raise Unsupported("starts from a given state or has peepholes, but Sprat's layer starts from zeros.")
    if lengths is not None and (known(lengths, "the lengths of its sequences") != steps).any():
        raise Unsupported("stops before the end of its sequences.")
    if o("activations", activations * count) != activations * count or o("clip") or o("input_forget"):
        raise Unsupported("has other activations than sigmoid and tanh, a clip, or coupled gates.")
    if kind is nn.GRU and not o("linear_before_reset"):
        raise Unsupported(
            "has linear_before_reset=0, which is reset_after=False in Keras. Sprat's GRU has not."
        )
    w, u = known(w, "its weights"), known(u, "its weights")
    bias = np.zeros((count, 2 * u.shape[1])) if bias is None else known(bias, "its weights")
    layer = layers.recurrent_layer(
        kind, order, [(w[k].T, u[k].T, *np.split(bias[k], 2)) for k in range(count)]
    )
    in_order = slice(None, None, -1 if direction == "reverse" else 1)
    every, last = layers.recurred(sliced(x.reshape((steps, features)), 0, in_order), layer)
    before, after = ((1,), ()) if o("layout") else ((), (1,))  # the axis of the batch
    return [
        sliced(every, 0, in_order).reshape((*before, steps, count, *after, layer.hidden)),
        last.reshape((*before, count, *after, layer.hidden)),
        Unsupported("uses an LSTM's last cell state, which Sprat's layer does not give."),
    ]


RULES: dict[str, Rule] = {
    **dict.fromkeys(("AveragePool", "MaxPool"), _pool),
    **dict.fromkeys(_CELLS, _recurrent),
    "BatchNormalization": _batch_norm,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "Resize": _resize,
    "RMSNormalization": _rms_norm,
}
