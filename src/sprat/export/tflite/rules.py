"""Each of TFLite's operators in terms of the shared ones. `o` gives an operator's options."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tflite

from sprat import nn
from sprat.export.reading.arithmetic import elu, gelu
from sprat.export.reading.files import arithmetic, layers, tensors
from sprat.export.reading.files.arithmetic import activated, clipped, mapped, reduced
from sprat.export.reading.files.layers import Window
from sprat.export.reading.files.loops import looped
from sprat.export.reading.files.operators import Call, Rule, activation, elementwise
from sprat.export.reading.files.tensors import Tensor, checked, known, numbers
from sprat.export.reading.views import Unsupported

_FIRST, _LAST = (0, 3, 1, 2), (0, 2, 3, 1)  # where the channels go


@functools.cache
def _names(enumeration: Any) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name[0].isupper()}


def name_in(enumeration: Any, number: int) -> str:
    return _names(enumeration).get(number, f"{enumeration.__name__} {number}")


def dtype_of(kind: int) -> np.dtype[Any]:
    name = name_in(tflite.TensorType, kind)
    if not name.startswith(("FLOAT", "INT", "UINT", "BOOL")) or name == "INT4":
        raise Unsupported(f"has a tensor of the type {name}.")
    return np.dtype(name.lower())


def _fused(rule: Rule) -> Rule:
    """With the activation that its options name."""

    def apply(o: Call, *inputs: Any) -> Any:
        y, name = rule(o, *inputs), name_in(tflite.ActivationFunctionType, o("FusedActivationFunction", 0))
        return y if name == "NONE" else RULES[name](o, y)

    return apply


def _reduction(function: Any) -> Rule:
    return lambda o, x, axes: reduced(x, function, numbers(axes), o("KeepDims"))


def _window(o: Call, x: Any, size: Sequence[int]) -> Window:
    stride, dilation = [o("StrideH"), o("StrideW")], [o("DilationHFactor", 1), o("DilationWFactor", 1)]
    if o("Padding") == tflite.Padding.SAME:
        return Window.same(x, size, stride, dilation)
    return Window(size, stride, dilation, [(0, 0), (0, 0)])


def _conv(o: Call, x: Any, w: Any, bias: Any = None) -> Any:
    """A depthwise weight is `(1, *kernel, out)`, and any other `(out, *kernel, in)`."""
    x, order = x.transpose(_FIRST), (1, 2, 3, 0) if o.operator.name == "CONV_2D" else (1, 2, 0, 3)
    weight = known(w, "its weights").transpose(order)
    return layers.convolved(x, weight, bias, _window(o, x, weight.shape[:2])).transpose(_LAST)


def _conv_transpose(o: Call, shape: Any, w: Any, x: Any, bias: Any = None) -> Any:
    x, weight = x.transpose(_FIRST), known(w, "its weights").transpose(1, 2, 3, 0)
    stride = [o("StrideH"), o("StrideW")]
    excess = np.subtract(x.shape[2:], 1) * stride + weight.shape[:2] - numbers(shape)[1:3]
    before = np.maximum(excess, 0) // 2 * (o("Padding") == tflite.Padding.SAME)
    window = Window(weight.shape[:2], stride, [1, 1], np.stack([before, excess - before], 1).tolist())
    return layers.deconvolved(x, weight, bias, window).transpose(_LAST)


def _pool(o: Call, x: Any) -> Any:
    x = x.transpose(_FIRST)
    window = _window(o, x, [o("FilterHeight"), o("FilterWidth")])
    return layers.pooled(x, window, greatest=o.operator.name == "MAX_POOL_2D").transpose(_LAST)


def _resize(o: Call, x: Any, size: Any) -> Any:
    is_linear = o.operator.name == "RESIZE_BILINEAR"
    half = 0.5 if o("HalfPixelCenters") else 0.0
    places = []
    for old, new in zip(x.shape[1:3], checked(numbers(size)), strict=True):
        corner = int(o("AlignCorners", 0) and new > 1)
        at = (np.arange(new) + half) * (old - corner) / (new - corner)
        places.append(at - half if is_linear else np.floor(at + 0.5 * corner))
    return layers.resized(x.transpose(_FIRST), places, is_linear=is_linear).transpose(_LAST)


def _fully_connected(o: Call, x: Any, w: Any, bias: Any = None) -> Any:
    if o("WeightsFormat"):
        raise Unsupported("has shuffled weights.")
    rows = x if o("KeepNumDims") else tensors.reshaped(x, [-1, w.shape[1]])
    return layers.matmul(rows, w.transpose((1, 0)), bias)


def _batch_matmul(o: Call, x: Any, y: Any) -> Any:
    def transposed(x: Any) -> Any:
        return x.transpose((*range(x.ndim - 2), -1, -2))

    return layers.matmul(transposed(x) if o("AdjX") else x, transposed(y) if o("AdjY") else y)


def _softmax(o: Call, x: Any) -> Any:
    return arithmetic.softmax(x if o("Beta", 1) == 1 else mapped(np.multiply, x, o("Beta")), -1)


def _normalised(o: Call, x: Any) -> Any:
    squares = reduced(mapped(np.square, x), np.sum, [-1], True)
    return mapped(lambda x, squares: x / np.maximum(np.sqrt(squares), 1e-6), x, squares)


def _gather(o: Call, x: Any, indices: Any) -> Any:
    if o("BatchDims"):
        raise Unsupported("picks other positions for each sample.")
    return layers.gathered(x, o("Axis", 0), indices)


def _pad(o: Call, x: Any, widths: Any, filling: Any = 0.0) -> Any:
    mode = ("reflect", "symmetric")[o("Mode", 0)] if o.operator.name == "MIRROR_PAD" else "constant"
    return tensors.padded(x, np.reshape(numbers(widths), (-1, 2)).tolist(), mode, filling)


def _slice(o: Call, x: Any, starts: Any, lengths: Any) -> Any:
    for axis, (start, count) in enumerate(zip(numbers(starts), numbers(lengths), strict=True)):
        x = tensors.sliced(x, axis, slice(start, None if count < 0 else start + count))
    return x


def _strided_slice(o: Call, x: Any, *bounds: Any) -> Any:
    keys, axis = list(zip(*map(numbers, bounds), strict=True)), 0
    for place, (start, stop, step) in enumerate(keys):
        masks = {
            name
            for name in ("Begin", "End", "Ellipsis", "NewAxis", "ShrinkAxis")
            if o(f"{name}Mask") >> place & 1
        }
        if "Ellipsis" in masks:
            axis = x.ndim - sum(not o("NewAxisMask") >> later & 1 for later in range(place + 1, len(keys)))
        elif "NewAxis" in masks:
            x, axis = tensors.unsqueezed(x, [axis]), axis + 1
        elif "ShrinkAxis" in masks:
            x = tensors.taken(x, axis, np.array(0 if "Begin" in masks else start))
        else:
            end = None if "End" in masks else stop + start * bool(o("Offset"))
            x, axis = tensors.sliced(x, axis, slice(None if "Begin" in masks else start, end, step)), axis + 1
    return x


def _split(o: Call, axis: Any, x: Any) -> list[Any]:
    count, (own,) = len(o.operator.outputs), numbers(axis)
    return tensors.split(x, own, [x.shape[own] // count] * count)


def _split_unevenly(o: Call, x: Any, lengths: Any, axis: Any) -> list[Any]:
    (own,), given = numbers(axis), known(lengths)
    return tensors.split(x, own, np.where(given < 0, x.shape[own] - given.sum() - 1, given).tolist())


def _unpack(o: Call, x: Any) -> list[Any]:
    return [tensors.taken(x, o("Axis", 0), np.array(k)) for k in range(len(o.operator.outputs))]


def _reverse(o: Call, x: Any, axes: Any) -> Any:
    return functools.reduce(lambda x, axis: tensors.sliced(x, axis, slice(None, None, -1)), numbers(axes), x)


def _lstm(o: Call, x: Any, *arrays: Any) -> Any:
    """It takes the gates' two weights, peepholes and biases, a projection, the states, and any norms."""
    extras = *arrays[8:11], *arrays[15:17], *arrays[19:]
    is_plain = all(extra is None for extra in extras) and arrays[0] is not None
    if not is_plain or o("FusedActivationFunction") != tflite.ActivationFunctionType.TANH:
        raise Unsupported(
            "has peepholes, a projection, norms, coupled gates or another activation than tanh."
        )
    if any(isinstance(state, Tensor) or state.any() for state in arrays[17:19]):
        raise Unsupported("starts from a given state, but Sprat's layer starts from zeros.")
    w, u, bias = (np.concatenate(list(map(known, arrays[k : k + 4]))).T for k in (0, 4, 11))
    layer = layers.recurrent_layer(nn.LSTM, range(4), [(w, u, bias, 0 * bias)])
    every, _ = layers.recurred(x.reshape((x.shape[0 if o("TimeMajor") else 1], x.shape[2])), layer)
    return every.reshape((*x.shape[:2], layer.hidden))


def _while(o: Call, *inputs: Any) -> list[Any]:
    def run(state: Sequence[Any]) -> list[Any]:
        while known(o.walk.run(o("Cond"), state)[0], "the end of its loop").item():
            state = o.walk.run(o("Body"), state)
        return list(state)

    return looped(run, inputs, o("Body"))


_SAME_NAMES = (
    "ABS ADD CEIL COS EQUAL EXP FLOOR GREATER GREATER_EQUAL LESS LESS_EQUAL LOG LOGICAL_AND LOGICAL_NOT "
    "LOGICAL_OR MAXIMUM MINIMUM NOT_EQUAL SIGN SIN SQRT SQUARE"
)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name.lower()) for name in _SAME_NAMES.split()},
    **{"MUL": np.multiply, "SUB": np.subtract, "NEG": np.negative, "POW": np.power, "ELU": elu},
    **{"FLOOR_DIV": np.floor_divide, "FLOOR_MOD": np.remainder, "SELECT": np.where, "SELECT_V2": np.where},
    "ADD_N": lambda *terms: sum(terms[1:], terms[0]),
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "SQUARED_DIFFERENCE": lambda a, b: np.square(a - b),
}
_ACTIVATIONS = {"RELU": nn.ReLU, "RELU6": nn.ReLU6, "LOGISTIC": nn.Sigmoid, "TANH": nn.Tanh}
_REDUCTIONS = {
    "MEAN": np.mean,
    "SUM": np.sum,
    "REDUCE_MAX": np.max,
    "REDUCE_MIN": np.min,
    "REDUCE_PROD": np.prod,
}
RULES: dict[str, Rule] = {
    **{name: _fused(elementwise(function)) for name, function in _FUNCTIONS.items()},
    **{name: activation(kind) for name, kind in _ACTIVATIONS.items()},
    **{name: _reduction(function) for name, function in _REDUCTIONS.items()},
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), _fused(_pool)),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), _fused(_conv)),
    **dict.fromkeys(("DEQUANTIZE", "QUANTIZE"), lambda o, x: x),  # the tensors have the grids
    **dict.fromkeys(("MIRROR_PAD", "PAD", "PADV2"), _pad),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), _resize),
    "BATCH_MATMUL": _batch_matmul,
    "BROADCAST_TO": lambda o, x, shape: tensors.expanded(x, numbers(shape)),
    "CAST": lambda o, x: arithmetic.cast(x, o("Type")),
    "CONCATENATION": _fused(lambda o, *parts: tensors.joined(parts, o("Axis", 0))),
    "DIV": _fused(lambda o, a, b: arithmetic.divided(a, b)),
    "EMBEDDING_LOOKUP": lambda o, indices, table: layers.gathered(table, 0, indices),
    "EXPAND_DIMS": lambda o, x, axis: tensors.unsqueezed(x, numbers(axis)),
    "FILL": lambda o, shape, value: tensors.filled(shape, value),
    "FULLY_CONNECTED": _fused(_fully_connected),
    "GATHER": _gather,
    "GELU": lambda o, x: activated(x, nn.GELU) if o("Approximate") else mapped(gelu, x),
    "HARD_SWISH": activation(nn.HardSwish),
    "L2_NORMALIZATION": _fused(_normalised),
    "LEAKY_RELU": lambda o, x: activated(x, nn.LeakyReLU, o("Alpha")),
    "LOG_SOFTMAX": lambda o, x: arithmetic.softmax(x, -1, is_log=True),
    "PACK": lambda o, *parts: tensors.stacked(parts, o("Axis", 0)),
    "PRELU": lambda o, x, slope: arithmetic.prelu(x, slope),
    "RANGE": lambda o, *ends: tensors.counted(*ends),
    "RELU_0_TO_1": lambda o, x: clipped(x, 0, 1),
    "RELU_N1_TO_1": lambda o, x: clipped(x, -1, 1),
    "RESHAPE": lambda o, x, shape=None: tensors.reshaped(
        x, numbers(o("NewShape") if shape is None else shape), o.walk.batch
    ),
    "REVERSE_V2": _reverse,
    "SHAPE": lambda o, x: np.array(x.shape, np.int32),
    "SLICE": _slice,
    "SOFTMAX": _softmax,
    "SPLIT": _split,
    "SPLIT_V": _split_unevenly,
    "SQUEEZE": lambda o, x: tensors.squeezed(x, numbers(o("SqueezeDims", ()))),
    "STRIDED_SLICE": _strided_slice,
    "TILE": lambda o, x, counts: tensors.tiled(x, numbers(counts)),
    "TRANSPOSE": lambda o, x, order: x.transpose(numbers(order)),
    "TRANSPOSE_CONV": _fused(_conv_transpose),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    "UNPACK": _unpack,
    "WHILE": _while,
    "ZEROS_LIKE": lambda o, x: np.zeros(x.shape, getattr(x, "dtype", np.float32)),
}
