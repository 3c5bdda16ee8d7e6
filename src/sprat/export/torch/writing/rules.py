"""Each operation in PyTorch's terms. One that has a formula needs no rule, since that stands in for it."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn as t

from sprat.export.reading.steps import Order, Step, inputs_first, outputs_first, unchanged
from sprat.export.torch import modules as own
from sprat.export.torch.writing.writer import Writer
from sprat.graph.node import Graph, Node
from sprat.graph.operations.attention import Attention
from sprat.graph.operations.conv import Conv, ConvTranspose
from sprat.graph.operations.dense import Dense
from sprat.graph.operations.einsum import Einsum
from sprat.graph.operations.elementwise import Activate, Broadcast, Map
from sprat.graph.operations.lookup import CheckIndex, LookUp
from sprat.graph.operations.norms import BatchNorm, LayerNorm
from sprat.graph.operations.pool import Pool
from sprat.graph.operations.random import Dropout, Noise
from sprat.graph.operations.recurrent import Recurrent
from sprat.graph.operations.reduce import Reduce, Softmax
from sprat.graph.operations.sources import Weight
from sprat.graph.operations.spectrum import Spectrum
from sprat.graph.operations.views import Concatenate, Reshape, Slice, Transpose
from sprat.graph.variable import Variable
from sprat.kernels import activation

# How PyTorch's modules keep their weights.
_ORDERS: dict[type, Callable[[int], Order]] = {
    Conv: outputs_first,
    ConvTranspose: inputs_first,
    Recurrent: outputs_first,
    LookUp: unchanged,
    Dense: outputs_first,
}
ACTIVATIONS: dict[type, Callable[[Any], t.Module]] = {
    activation.Clamp: lambda own: (
        t.ReLU6() if (own.low, own.high) == (0, 6) else t.Hardtanh(own.low, own.high)
    ),
    activation.Gaussian: lambda _: t.GELU("tanh"),
    activation.HardGated: lambda _: t.Hardswish(),
    activation.HyperbolicTangent: lambda _: t.Tanh(),
    activation.Logistic: lambda _: t.Sigmoid(),
    activation.Rectifier: lambda own: t.LeakyReLU(own.slope) if own.slope else t.ReLU(),
    activation.Softplus: lambda _: t.Softplus(),
    activation.Swish: lambda _: t.SiLU(),
}


def weight_orders(graph: Graph) -> dict[Variable, Order]:
    """A weight that several operations read is kept as the layer that it belongs to would have it."""
    orders: dict[Variable, Order] = {}
    for node in (node for node in graph.nodes if type(node.op) in _ORDERS):
        for variable in (x.op.variable for x in node.inputs[1:] if isinstance(x.op, Weight)):
            if variable not in orders or variable in node.uses[0].layer._declared.values():
                orders[variable] = _ORDERS[type(node.op)](len(variable.shape))
    return orders


def _fits_module(w: Writer, node: Node) -> bool:
    return all(
        isinstance(x.op, Weight)
        and x.op.variable.learned
        and w.order(x.op.variable) == _ORDERS[type(node.op)](len(x.shape))
        for x in node.inputs[1:]
    )


def _dense(w: Writer, node: Any) -> Step:
    x, weight, *bias = node.inputs
    if _fits_module(w, node):
        make = partial(t.Linear, weight.shape[0], weight.shape[1], bool(bias))
        return w.add(w.holding(node, make, "weight bias"), w.last(x))
    y = w.call("matmul", x, weight)
    return w.add(own.Call("add"), y, w.last(bias[0])) if bias else y


def _look_up(w: Writer, node: Any) -> Step:
    source, table = node.inputs
    if not (_fits_module(w, node) and len(table.shape) == 2):
        return w.add(own.Call("look_up"), w.call("long", source), w.last(table))
    unchecked = source.inputs[0] if isinstance(source.op, CheckIndex) else source  # the module checks them
    return w.add(w.holding(node, partial(t.Embedding, *table.shape), "weight"), w.call("long", unchecked))


def _widths(margins: Any) -> tuple[int, ...]:
    """PyTorch's padding starts at the last axis."""
    return sum(reversed(margins), ())


def _conv(w: Writer, node: Any) -> Step:
    op, axes, x, (*kernel, _, outputs) = node.op, node.op.axes, w.first(node.inputs[0]), node.inputs[1].shape
    before, after = zip(*op.margins[:axes], strict=True)
    if before != after:
        x, before = w.add(getattr(t, f"ZeroPad{axes}d")(_widths(op.margins[:axes])), x), (0,) * axes
    sizes = node.inputs[0].shape[-1], outputs, tuple(kernel), op.window.stride[:axes], before
    settings = op.window.dilation[:axes], op.groups, len(node.inputs) > 2
    make = partial(getattr(t, f"Conv{axes}d"), *sizes, *settings)
    return w.add(w.holding(node, make, "weight bias"), x, first=True)


def _conv_transpose(w: Writer, node: Any) -> Step:
    """PyTorch cuts no more off the end than off the start, and adds less than a stride."""
    op, axes, (*kernel, inputs, outputs) = node.op, node.op.axes, node.inputs[1].shape
    crops, strides = op.crops[:axes], op.stride[:axes]
    padding, extra = tuple(start for start, _ in crops), tuple(max(start - end, 0) for start, end in crops)
    if any(added >= stride for added, stride in zip(extra, strides, strict=True)):
        raise ValueError("PyTorch has no transposed convolution with an output_padding of a stride or more.")
    sizes = inputs, outputs, tuple(kernel), strides, padding, extra
    make = partial(getattr(t, f"ConvTranspose{axes}d"), *sizes, bias=len(node.inputs) > 2)
    y = w.add(w.holding(node, make, "weight bias"), w.first(node.inputs[0]), first=True)
    rest = _widths([(0, min(start - end, 0)) for start, end in crops])
    return w.add(own.Call("pad", widths=rest), y, first=True) if any(rest) else y


def _pool(w: Writer, node: Any) -> Step:
    op, axes = node.op, node.op.axes
    kind = getattr(t, f"{'Max' if op.greatest else 'Avg'}Pool{axes}d")
    return w.add(kind(op.window.size[:axes], op.window.stride[:axes]), w.first(node.inputs[0]), first=True)


def _batch_norm(w: Writer, node: Any) -> Step:
    if (rank := len(node.shape)) > 4:
        raise ValueError(f"PyTorch has no batch norm for samples of shape {node.shape}.")
    make = partial(getattr(t, f"BatchNorm{max(rank - 1, 1)}d"), node.shape[-1], node.op.eps, node.op.momentum)
    norm = w.holding(node, make, "weight bias running_mean running_var")
    module = norm if norm.weight.requires_grad else own.FrozenBatchNorm(norm)
    return w.add(module, w.first(node.inputs[0]), first=rank > 1)


def _layer_norm(w: Writer, node: Any) -> Step:
    make = partial(t.LayerNorm if len(node.inputs) > 2 else t.RMSNorm, node.shape[-1], node.op.eps)
    return w.add(w.holding(node, make, "weight bias"), w.last(node.inputs[0]))


def is_bidirectional(node: Node | None) -> bool:
    """Whether it joins the two passes of a recurrent layer, which are one module in PyTorch."""
    return bool(node and any(isinstance(x.op, Recurrent) and x.op.reverse for x in node.inputs))


def _recurrent(w: Writer, *passes: Any) -> Step:
    node, weights = passes[0], [weight for each in passes for weight in each.inputs[1:]]
    sizes = weights[0].shape[0], weights[1].shape[0]
    make = partial(getattr(t, node.op.cell.upper()), *sizes, batch_first=True, bidirectional=len(passes) > 1)
    names = "weight_ih_l0{0} weight_hh_l0{0} bias_ih_l0{0} bias_hh_l0{0} "
    rnn = w.holding(node, make, names.format("") + names.format("_reverse"), weights)
    return w.add(own.Recurrent(rnn, node.op.sequence), w.last(node.inputs[0]))


def _concatenate(w: Writer, node: Any) -> Step:
    if is_bidirectional(node):
        return _recurrent(w, *node.inputs)
    return w.call("concatenate", *node.inputs, dim=node.op.axis + node.batched)


def _repeated(w: Writer, node: Node, x: Step) -> Step:
    """The length of the batch comes from a value nearby, so that a chain stays one."""
    nearby = [*[source for use in node.uses for source in use.inputs], *w.graph.inputs]
    batch = next(w.steps[source] for source in nearby if source.batched and source in w.steps)
    return w.add(own.Call("broadcast", shape=node.shape), x, *[batch] * node.batched)


def _noise(w: Writer, node: Any) -> Step:
    return w.add(own.Noise(), _repeated(w, node, w.add(torch.zeros(()), name="constant")))


def _einsum(w: Writer, node: Any) -> Step:
    a, b, y = ("B" * x.batched + own for x, own in zip((*node.inputs, node), node.op.letters, strict=True))
    return w.call("einsum", *node.inputs, equation=f"{a},{b}->{y}")


def _reduce(w: Writer, node: Any) -> Step:
    op, axes = node.op, range(node.op.start + node.batched, node.op.stop + node.batched)
    return w.call("amax" if op.kind == "max" else op.kind, *node.inputs, dim=tuple(axes), keepdim=True)


def _spectrum(w: Writer, node: Any) -> Step:
    op, x = node.op, w.last(node.inputs[0])
    tables = [torch.tensor(table, dtype=torch.float32) for table in (op.window(), *op.matrices())]
    constants = [w.add(table, name="constant") for table in tables]
    return w.add(own.Call("spectrum", hop=op.hop, floor=op.floor), x, *constants)


def _reshape(w: Writer, node: Any) -> Step:
    if node.batched and len(node.shape) == 1 and node.inputs[0].shape:
        return w.add(t.Flatten(), w.last(node.inputs[0]))
    return w.call("reshape", *node.inputs, shape=node.shape, batched=node.batched)


RULES: dict[type, Callable[[Writer, Any], Step]] = {
    Activate: lambda w, node: w.elementwise(ACTIVATIONS[type(node.op.activation)](node.op.activation), node),
    Attention: lambda w, node: w.call("attention", *node.inputs, **dataclasses.asdict(node.op)),
    BatchNorm: _batch_norm,
    Broadcast: lambda w, node: _repeated(w, node, w.last(node.inputs[0])),
    CheckIndex: lambda w, node: w.call("check_index", *node.inputs, count=node.op.count),
    Concatenate: _concatenate,
    Conv: _conv,
    ConvTranspose: _conv_transpose,
    Dense: _dense,
    Dropout: lambda w, node: w.elementwise(t.Dropout(node.op.p), node),
    Einsum: _einsum,
    LayerNorm: _layer_norm,
    LookUp: _look_up,
    Map: lambda w, node: w.elementwise(own.Call(node.op.function), node),
    Noise: _noise,
    Pool: _pool,
    Recurrent: _recurrent,
    Reduce: _reduce,
    Reshape: _reshape,
    Slice: lambda w, node: w.call(
        "slice", *node.inputs, **dataclasses.asdict(node.op) | {"axis": node.op.axis + node.batched}
    ),
    Softmax: lambda w, node: w.add(t.Softmax(-1), w.last(node.inputs[0])),
    Spectrum: _spectrum,
    Transpose: lambda w, node: w.call(
        "permute", *node.inputs, dims=(*[0] * node.batched, *[axis + node.batched for axis in node.op.order])
    ),
}


def has_rule(node: Node) -> bool:
    if isinstance(node.op, Activate):
        return type(node.op.activation) in ACTIVATIONS
    return type(node.op) in RULES
