"""Each of ONNX's operators in terms of the shared ones. `o` gives an operator's attributes."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from sprat import nn, ops
from sprat.export.onnx.reading import layers
from sprat.export.reading.arithmetic import elu, erf, gelu, mish
from sprat.export.reading.files import arithmetic, tensors
from sprat.export.reading.files.arithmetic import activated, mapped, reduced
from sprat.export.reading.files.layers import gathered, matmul
from sprat.export.reading.files.loops import looped
from sprat.export.reading.files.operators import Call, Rule, activation, elementwise
from sprat.export.reading.files.quantised import dequantised, limits_of, on_grid
from sprat.export.reading.files.tensors import Tensor, known, numbers
from sprat.export.reading.views import Unsupported

_QUANTISED = np.int8, np.uint8, np.int16, np.uint16


def dtype_of(kind: int) -> Any:
    """Floats of any width become float32."""
    name = onnx.TensorProto.DataType.Name(kind)
    if name in ("FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16"):
        return np.float32
    if not re.fullmatch("BOOL|U?INT(8|16|32|64)", name):
        raise Unsupported(f"has a tensor of the type {name}.")
    return np.dtype(name.lower())


def _given(o: Call, name: str, value: Any) -> list[int]:
    """Later opsets have made inputs of attributes."""
    return numbers(o(name, ()) if value is None else value)


def _of_several(function: Callable[..., Any]) -> Rule:
    return lambda o, *inputs: functools.reduce(functools.partial(mapped, function), inputs)


def _reduction(function: Any, before: Any = None, after: Any = None) -> Rule:
    def apply(o: Call, x: Any, axes: Any = None) -> Any:
        own = _given(o, "axes", axes) or ([] if o("noop_with_empty_axes") else range(x.ndim))
        y = reduced(mapped(before, x) if before else x, function, own, o("keepdims", 1))
        return mapped(after, y) if after else y

    return apply


def _softmax(o: Call, x: Any) -> Any:
    """Before opset 13 it spans all axes from the given one on."""
    is_log, axis = o.operator.name == "LogSoftmax", o("axis", -1 if o("opset") >= 13 else 1)
    if o("opset") >= 13:
        return arithmetic.softmax(x, axis, is_log=is_log)
    rows = x.reshape((*x.shape[:axis], math.prod(x.shape[axis:])))
    return arithmetic.softmax(rows, -1, is_log=is_log).reshape(x.shape)


def _gemm(o: Call, a: Any, b: Any, c: Any = None) -> Any:
    a, b = (x.transpose((1, 0)) if o(name) else x for x, name in ((a, "transA"), (b, "transB")))
    if o("alpha", 1) != 1:
        b = mapped(np.multiply, b, o("alpha"))
    if c is not None and o("beta", 1) != 1:
        c = mapped(np.multiply, c, o("beta"))
    return matmul(a, b, c)


def _reshape(o: Call, x: Any, shape: Any) -> Any:
    lengths = [n if n or o("allowzero") else x.shape[axis] for axis, n in enumerate(numbers(shape))]
    return tensors.reshaped(x, lengths, o.walk.batch)


def _slice(o: Call, x: Any, starts: Any = None, ends: Any = None, axes: Any = None, steps: Any = None) -> Any:
    firsts = _given(o, "starts", starts)
    keys = map(slice, firsts, _given(o, "ends", ends), _given(o, "steps", steps) or itertools.repeat(1))
    for axis, key in zip(_given(o, "axes", axes) or range(len(firsts)), keys, strict=True):
        x = tensors.sliced(x, axis, key)
    return x


def _split(o: Call, x: Any, lengths: Any = None) -> list[Any]:
    count, whole = len(o.operator.outputs), x.shape[o("axis", 0)]
    each = -(-whole // count)
    even = [min(each, whole - k * each) for k in range(count)]
    return tensors.split(x, o("axis", 0), o("split", even) if lengths is None else known(lengths).tolist())


def _pad(o: Call, x: Any, pads: Any = None, filling: Any = None, axes: Any = None) -> Any:
    own = [axis % x.ndim for axis in _given(o, "axes", axes) or range(x.ndim)]
    pairs = dict(zip(own, np.reshape(_given(o, "pads", pads), (2, -1)).T.tolist(), strict=True))
    widths = [pairs.get(axis, (0, 0)) for axis in range(x.ndim)]
    return tensors.padded(x, widths, o("mode", "constant"), o("value", 0) if filling is None else filling)


def _quantise(o: Call, x: Any, scale: Any, zero: Any = None) -> Any:
    """A tensor keeps its real values, within the range of its integers. An array becomes those."""
    zero = (
        np.zeros((), dtype_of(o("output_dtype") or onnx.TensorProto.UINT8)) if zero is None else known(zero)
    )
    if isinstance(x, Tensor):
        return on_grid(x, known(scale), zero, zero.dtype)
    steps = np.rint(x / dequantised(np.ones_like(x), known(scale), 0, o("axis", 1)))
    integers = dequantised(steps, np.ones_like(scale), -zero.astype(int), o("axis", 1))
    return integers.clip(np.iinfo(zero.dtype).min, np.iinfo(zero.dtype).max).astype(zero.dtype)


def _dequantise(o: Call, x: Any, scale: Any, zero: Any = None) -> Any:
    if not isinstance(x, Tensor):
        return dequantised(x, known(scale), 0 if zero is None else known(zero), o("axis", 1))
    if zero is None and x.limits in [limits_of(known(scale), 0, dtype) for dtype in _QUANTISED]:
        return x
    y: Tensor = _quantise(o, x, scale, zero)
    if y.limits != x.limits and (x.limits or x.view.step.inputs):
        raise Unsupported("takes integers that no QuantizeLinear with the same scale has made.")
    return y


def _subtract(o: Call, a: Any, b: Any) -> Any:
    """Sprat's own files add x - x to pass a NaN on, which a model does by itself."""
    return np.zeros((), np.float32) if a is b and isinstance(a, Tensor) else mapped(np.subtract, a, b)


def _two_classes(o: Call, z: Any) -> Any:
    if z.shape != (1, 1):
        chances = activated(z, nn.Sigmoid)
        return tensors.joined([mapped(np.subtract, 1, chances), chances], o("axis"))
    return arithmetic.softmax(matmul(z, np.array([[0.0, 1.0]])), -1)


def _dft(o: Call, x: Any, length: Any = None, axis: Any = -2) -> Any:
    """As a product, of real values. The result has the real and the imaginary parts on its last axis."""
    axis = o("axis", 1 if o("opset") < 20 else known(axis).item()) % x.ndim
    if x.shape[-1] != 1 or o("inverse") or length is not None:
        raise Unsupported("is inverse, or takes complex numbers or a length.")
    count, _ = tensors.checked([x.shape[axis]] * 2)
    waves = (np.fft.rfft if o("onesided") else np.fft.fft)(np.eye(count))
    letters = "abcdefgh"[: x.ndim - 1]
    equation = f"{letters},{letters[axis]}yz->{letters.replace(letters[axis], 'y')}z"
    return arithmetic.einsum(equation, x.reshape(x.shape[:-1]), np.stack([waves.real, waves.imag], -1))


def _if(o: Call, condition: Any, *outer: Any) -> list[Any]:
    branch = o("then_branch" if known(condition, "its condition").item() else "else_branch")
    return o.walk.run(branch, [], zip(o("outer"), outer, strict=True))


def _loop(o: Call, *inputs: Any) -> list[Any]:
    def run(values: Sequence[Any]) -> list[Any]:
        count, goes_on, *state = values[: len(values) - len(o("outer"))]
        outer = list(zip(o("outer"), values[len(state) + 2 :], strict=True))
        most = math.inf if count is None else known(count).item()
        goes_on = True if goes_on is None else goes_on
        scans: list[list[Any]] = []
        while len(scans) < most and known(goes_on, "the end of its loop").item():
            goes_on, *results = o.walk.run(
                o("body"), [np.array(len(scans)), np.asarray(goes_on), *state], outer
            )
            scans.append(results[len(state) :])
            state = results[: len(state)]
        return [*state, *[tensors.stacked(scan, 0) for scan in zip(*scans, strict=True)]]

    return looped(run, inputs, o("body"))


_SAME_NAMES = "Abs Add Ceil Cos Cosh Equal Exp Floor Greater Less Log Reciprocal Sign Sin Sinh Sqrt Tan Where"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name.lower()) for name in _SAME_NAMES.split()},
    **{"Mul": np.multiply, "Neg": np.negative, "Pow": np.power, "Erf": erf, "Mish": mish},
    **{"And": np.logical_and, "Or": np.logical_or, "Not": np.logical_not, "Xor": np.logical_xor},
    **{"GreaterOrEqual": np.greater_equal, "LessOrEqual": np.less_equal, "Softplus": ops.softplus},
    "Erfc": lambda x: 1 - erf(x),  # which tf2onnx writes, though ONNX lacks it
    "Softsign": lambda x: x / (1 + abs(x)),
}
_ACTIVATIONS = {"Relu": nn.ReLU, "Sigmoid": nn.Sigmoid, "Tanh": nn.Tanh, "HardSwish": nn.HardSwish}
_SELU = 1.6732632423543772, 1.0507009873554805
RULES: dict[str, Rule] = {
    **{name: elementwise(function) for name, function in _FUNCTIONS.items()},
    **{name: activation(kind) for name, kind in _ACTIVATIONS.items()},
    **{"Max": _of_several(np.maximum), "Min": _of_several(np.minimum), "Sum": _of_several(np.add)},
    **{
        f"Reduce{name}": _reduction(getattr(np, name.lower()))
        for name in ("Max", "Mean", "Min", "Prod", "Sum")
    },
    **dict.fromkeys(("Dropout", "Identity", "ZipMap"), lambda o, x, *_: x),
    **dict.fromkeys(("LogSoftmax", "Softmax"), _softmax),
    **layers.RULES,
    "Cast": lambda o, x: arithmetic.cast(x, dtype_of(o("to"))),
    "CastLike": lambda o, x, like: arithmetic.cast(x, getattr(like, "dtype", np.float32)),
    "Clip": lambda o, x, low=None, high=None: arithmetic.clipped(x, o("min", low), o("max", high)),
    "Concat": lambda o, *parts: tensors.joined(parts, o("axis")),
    "ConstantOfShape": lambda o, shape: tensors.filled(shape, o("value", np.float32(0))),
    "DequantizeLinear": _dequantise,
    "DFT": _dft,
    "Div": lambda o, a, b: arithmetic.divided(a, b),
    "Einsum": lambda o, *factors: arithmetic.einsum(o("equation"), *factors),
    "Elu": lambda o, x: mapped(functools.partial(elu, alpha=o("alpha", 1.0)), x),
    "Expand": lambda o, x, shape: tensors.expanded(x, numbers(shape)),
    "Flatten": lambda o, x: x.reshape(
        (math.prod(x.shape[: o("axis", 1)]), math.prod(x.shape[o("axis", 1) :]))
    ),
    "Gather": lambda o, x, indices: gathered(x, o("axis", 0), indices),
    "Gelu": lambda o, x: activated(x, nn.GELU) if o("approximate") == "tanh" else mapped(gelu, x),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda o, x: reduced(x, np.mean, range(2, x.ndim), True),
    "GlobalMaxPool": lambda o, x: reduced(x, np.max, range(2, x.ndim), True),
    "HardSigmoid": lambda o, x: mapped(lambda x: np.clip(x * o("alpha", 0.2) + o("beta", 0.5), 0, 1), x),
    "If": _if,
    "LeakyRelu": lambda o, x: activated(x, nn.LeakyReLU, o("alpha", 0.01)),
    "Loop": _loop,
    "MatMul": lambda o, a, b: matmul(a, b),
    "Mod": lambda o, a, b: mapped(np.fmod if o("fmod") else np.remainder, a, b),
    "Pad": _pad,
    "PRelu": lambda o, x, slope: arithmetic.prelu(x, slope),
    "QuantizeLinear": _quantise,
    "Range": lambda o, *ends: tensors.counted(*ends),
    "ReduceL1": _reduction(np.sum, np.abs),
    "ReduceL2": _reduction(np.sum, np.square, np.sqrt),
    "ReduceSumSquare": _reduction(np.sum, np.square),
    "Reshape": _reshape,
    "Scaler": lambda o, x: mapped(np.multiply, mapped(np.subtract, x, o("offset", 0)), o("scale", 1)),
    "Selu": lambda o, x: mapped(lambda x: elu(x, o("alpha", _SELU[0])) * o("gamma", _SELU[1]), x),
    "Shape": lambda o, x: np.array(x.shape[o("start") : o("end")], np.int64),
    "Size": lambda o, x: np.array(x.size),
    "Slice": _slice,
    "Split": _split,
    "Squeeze": lambda o, x, axes=None: tensors.squeezed(x, _given(o, "axes", axes)),
    "Sub": _subtract,
    "Tile": lambda o, x, counts: tensors.tiled(x, numbers(counts)),
    "Transpose": lambda o, x: x.transpose(o("perm", range(x.ndim)[::-1])),
    "Trilu": lambda o, x, k=0: (np.triu if o("upper", 1) else np.tril)(
        known(x, "its matrix"), known(k).item()
    ),
    "Unsqueeze": lambda o, x, axes=None: tensors.unsqueezed(x, _given(o, "axes", axes)),
    "sprat.TwoClasses": _two_classes,
}
