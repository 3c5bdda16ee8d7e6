"""Each operation in ONNX's terms. One that has a formula needs no rule, since that stands in for it.

A rule takes the builder, the node and the inputs, which are edges or arrays. A bare name is channels-last.
"""

import string
from collections.abc import Callable
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.export.onnx.builder import Builder, Edge
from sprat.graph.operations.attention import Attention
from sprat.graph.operations.conv import Conv
from sprat.graph.operations.dense import Dense
from sprat.graph.operations.einsum import Einsum
from sprat.graph.operations.elementwise import Activate, Broadcast, Map
from sprat.graph.operations.lookup import CheckIndex, LookUp
from sprat.graph.operations.norms import BatchNorm, LayerNorm
from sprat.graph.operations.pool import Pool
from sprat.graph.operations.recurrent import Recurrent
from sprat.graph.operations.reduce import Reduce, Softmax
from sprat.graph.operations.spectrum import Spectrum
from sprat.graph.operations.views import Concatenate, Reshape, Slice, Transpose
from sprat.kernels import activation

Rule = Callable[..., Edge | str]
_NAMES = {
    **{name: name.capitalize() for name in ("add", "sqrt", "sign", "exp", "log", "sin", "cos")},
    **{"subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "negative": "Neg"},
    **{"absolute": "Abs", "maximum": "Max", "minimum": "Min"},
    **dict.fromkeys(("positive", "stop_gradient"), "Identity"),
}
_COMPARISONS = {
    "equal": "Equal",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "less": "Less",
    "less_equal": "LessOrEqual",
}
_FUNCTIONS: dict[str, Callable[..., str]] = {
    "clip": lambda g, x, low, high: g.node("Min", g.node("Max", x, low), high),
    "expm1": lambda g, x: g.node(
        "Mul", g.node("Tanh", g.node("Mul", x, 0.5)), g.node("Add", g.node("Exp", x), 1.0)
    ),
    "log1p": lambda g, x: g.node("Log", g.node("Add", x, 1.0)),
    "not_equal": lambda g, a, b: g.cast(g.node("Not", g.node("Equal", a, b)), "FLOAT"),
    "trunc": lambda g, x: g.node("Mul", g.node("Sign", x), g.node("Floor", g.node("Abs", x))),
    "where": lambda g, condition, a, b: g.node("Where", g.cast(condition, "BOOL"), a, b),
}


def _map(g: Builder, node: Any, *inputs: Any) -> Edge:
    stays_first = all(x.channels_first if isinstance(x, Edge) else not x.ndim for x in inputs)
    names = [(x.name if stays_first else g.last(x)) if isinstance(x, Edge) else x for x in inputs]
    function = node.op.function
    if function in _COMPARISONS:
        y = g.cast(g.node(_COMPARISONS[function], *names), "FLOAT")
    else:
        y = g.node(_NAMES[function], *names) if function in _NAMES else _FUNCTIONS[function](g, *names)
    return Edge(y, node.shape, stays_first)


def _gated(g: Builder, own: Any, x: str) -> str:
    inner = g.node("Add", g.node("Mul", g.node("Mul", x, x), own.cubic), own.linear) if own.cubic else None
    return g.node("Mul", x, g.node("Sigmoid", g.node("Mul", x, inner) if inner else x))


def _logit(g: Builder, own: Any, x: str) -> str:
    odds = g.node("Max", x, 1e-30)
    if own.binary:
        odds = g.node("Div", odds, g.node("Max", g.node("Sub", 1.0, x), 1e-7))
    return g.node("Log", odds)


ACTIVATIONS: dict[type, Callable[[Builder, Any, str], str]] = {
    activation.Clamp: lambda g, own, x: g.node("Clip", x, own.low, own.high),
    activation.Gaussian: _gated,
    activation.HardGated: lambda g, own, x: g.node("HardSwish", x),
    activation.HyperbolicTangent: lambda g, own, x: g.node("Tanh", x),
    activation.Logistic: lambda g, own, x: g.node("Sigmoid", x),
    activation.Logit: _logit,
    activation.Rectifier: lambda g, own, x: (
        g.node("LeakyRelu", x, alpha=own.slope) if own.slope else g.node("Relu", x)
    ),
    activation.Softplus: lambda g, own, x: g.node("Softplus", x),
    activation.Swish: _gated,
}


def _activate(g: Builder, node: Any, x: Edge) -> Edge:
    return x._replace(name=ACTIVATIONS[type(node.op.activation)](g, node.op.activation, x.name))


def _broadcast(g: Builder, node: Any, x: Any) -> str:
    batch = g.node("Shape", g.first_input, end=1)
    return g.node("Expand", x, g.node("Concat", batch, np.array(node.shape, int), axis=0))


def _reduce(g: Builder, node: Any, x: Edge) -> Edge | str:
    op, axes = node.op, list(range(node.op.start + 1, node.op.stop + 1))
    if x.channels_first and op.kind != "sum" and (op.start, op.stop) == (0, len(x.shape) - 1):
        return x._replace(name=g.node("GlobalMaxPool" if op.kind == "max" else "GlobalAveragePool", x.name))
    if op.kind == "sum":  # whose axes are an input already
        return g.node("ReduceSum", x, axes)
    return g.node(f"Reduce{op.kind.capitalize()}", x, axes=axes)


def _slice(g: Builder, node: Any, x: Edge) -> str:
    key = node.op.key
    stop = -(1 << 62) if key.stop is None else key.stop  # stepping back, to before the start
    return g.node("Slice", x, [key.start], [stop], [node.op.axis + 1], [key.step])


def _dense(g: Builder, node: Any, x: Edge, w: Array, bias: Array | None = None) -> str:
    if len(x.shape) == 1:
        return g.node("Gemm", x, w, bias)
    return g.node("MatMul", x, w) if bias is None else g.node("Add", g.node("MatMul", x, w), bias)


def _einsum(g: Builder, node: Any, *factors: Any) -> str:
    batch = next(letter for letter in reversed(string.ascii_lowercase) if letter not in node.op.subscripts)
    a, b, y = (
        batch * each.batched + own for each, own in zip((*node.inputs, node), node.op.letters, strict=True)
    )
    return g.node("Einsum", *factors, equation=f"{a},{b}->{y}")


def _conv(g: Builder, node: Any, x: Edge, w: Array, bias: Array | None = None) -> Edge:
    op, axes = node.op, node.op.axes
    before, after = zip(*op.margins[:axes], strict=True)
    settings = {"kernel_shape": op.window.size[:axes], "strides": op.window.stride[:axes], "group": op.groups}
    settings |= {"dilations": op.window.dilation[:axes], "pads": before + after}
    y = g.node("Conv", g.first(x), np.moveaxis(w, (-1, -2), (0, 1)), bias, **settings)
    return Edge(y, node.shape, channels_first=True)


def _pool(g: Builder, node: Any, x: Edge) -> Edge:
    kind, window, axes = "MaxPool" if node.op.greatest else "AveragePool", node.op.window, node.op.axes
    y = g.node(kind, g.first(x), kernel_shape=window.size[:axes], strides=window.stride[:axes])
    return Edge(y, node.shape, channels_first=True)


def _batch_norm(g: Builder, node: Any, x: Edge, *statistics: Array) -> Edge:
    y = g.node("BatchNormalization", g.first(x), *statistics, epsilon=node.op.eps)
    return Edge(y, x.shape, channels_first=len(x.shape) > 1)


def _attention(g: Builder, node: Any, qkv: Edge, mask: Edge | None = None) -> str:
    (tokens, dim), heads = node.shape, node.op.heads
    parts = g.reshape(qkv, tokens, 3, heads, dim // heads)
    orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
    q, k, v = (
        g.node("Transpose", g.node("Gather", parts, n, axis=2), perm=order) for n, order in enumerate(orders)
    )
    scores = g.node("Mul", g.node("MatMul", q, k), (dim // heads) ** -0.5)
    seen: list[Any] = [np.tri(tokens, dtype=bool)] * node.op.causal
    seen += [g.cast(g.reshape(mask, 1, 1, tokens), "BOOL")] if mask else []
    for allowed in seen:
        scores = g.node("Where", allowed, scores, -1e30)
    weights = g.node("Softmax", scores, axis=-1)
    for allowed in seen if mask else ():  # a query that sees no key gets zeros
        weights = g.node("Where", allowed, weights, 0.0)
    return g.reshape(g.node("Transpose", g.node("MatMul", weights, v), perm=[0, 2, 1, 3]), tokens, dim)


def _recurrent(g: Builder, node: Any, x: Edge, *weights: Array) -> str:
    op, hidden = node.op, node.shape[-1]
    order = {"gru": (1, 0, 2), "lstm": (0, 3, 1, 2)}[op.cell]  # of ONNX's gates among PyTorch's
    w, u, *biases = (np.concatenate([np.split(each.T, len(order))[k] for k in order]) for each in weights)
    settings = {"hidden_size": hidden, "direction": "reverse" if op.reverse else "forward"}
    settings |= {"linear_before_reset": 1} if op.cell == "gru" else {}
    inputs = g.node("Transpose", x, perm=[1, 0, 2]), w[None], u[None], np.concatenate(biases)[None]
    y = g.node(op.cell.upper(), *inputs, outputs=["{}"] if op.sequence else ["", "{}"], **settings)
    if op.sequence:
        return g.node("Transpose", g.node("Squeeze", y, [1]), perm=[1, 0, 2])
    return g.node("Squeeze", y, [0])


def _spectrum(g: Builder, node: Any, x: Edge) -> str:
    op, count = node.op, node.shape[0]
    places = g.node("Add", np.arange(count)[:, None] * op.hop, np.arange(op.frame))
    frames = g.node("Mul", g.node("Gather", g.first(x), places, axis=2), op.window())
    # In float32, ONNX Runtime's transform of a length that is no power of two keeps only three digits.
    bins = g.node("DFT", g.cast(g.reshape(frames, op.frame, 1), "DOUBLE"), axis=1, onesided=1)
    y = g.node("ReduceSumSquare", g.cast(bins, "FLOAT"), axes=[2], keepdims=0)
    for number, matrix in enumerate(op.matrices()):
        y = g.node("MatMul", y, matrix.T)
        y = y if number else g.node("Log", g.node("Add", y, op.floor))
    by_channel = g.reshape(y, x.shape[1], count, op.features)
    return g.reshape(g.node("Transpose", by_channel, perm=[0, 2, 3, 1]), *node.shape)


def _check_index(g: Builder, node: Any, x: Edge) -> str:
    """Gather refuses an index past the end, so a negative one is sent there too."""
    count, indices = float(node.op.count), g.last(x)
    past = g.cast(g.node("Where", g.node("Less", indices, 0.0), count, indices), "INT64")
    return g.node("Gather", g.node("Range", 0.0, count, 1.0), past)


RULES: dict[type, Rule] = {
    Activate: _activate,
    Attention: _attention,
    BatchNorm: _batch_norm,
    Broadcast: _broadcast,
    CheckIndex: _check_index,
    Concatenate: lambda g, node, *parts: g.node("Concat", *parts, axis=node.op.axis + 1),
    Conv: _conv,
    Dense: _dense,
    Einsum: _einsum,
    LayerNorm: lambda g, node, *inputs: g.node("LayerNormalization", *inputs, epsilon=node.op.eps),
    LookUp: lambda g, node, indices, table: g.node("Gather", table, g.cast(indices, "INT64")),
    Map: _map,
    Pool: _pool,
    Recurrent: _recurrent,
    Reduce: _reduce,
    Reshape: lambda g, node, x: g.reshape(x, *node.shape),
    Slice: _slice,
    Softmax: lambda g, node, x: g.node("Softmax", x, axis=-1),
    Spectrum: _spectrum,
    Transpose: lambda g, node, x: g.node("Transpose", x, perm=[0, *[axis + 1 for axis in node.op.order]]),
}


def has_rule(node: Any) -> bool:
    if isinstance(node.op, Activate):
        return type(node.op.activation) in ACTIVATIONS
    is_rms_norm = isinstance(node.op, LayerNorm) and len(node.inputs) < 3
    return type(node.op) in RULES and not is_rms_norm
