"""A model as an ONNX graph, with one entry of `LAYERS` for each built-in layer."""

import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sprat import nn
from sprat.compiler import Shape
from sprat.export.checks import class_names, exportable_shape
from sprat.export.layers import prediction_layers, rule_for, with_input_centred
from sprat.extras import require
from sprat.files import PathLike, replacing
from sprat.nn.activations import UndoSoftmax
from sprat.nn.conv import Conv
from sprat.nn.pooling import MaxPool, Pool
from sprat.nn.spatial import image_shape

OPSET, IR_VERSION = 17, 8  # the first with LayerNormalization, and old enough for vendors' converters


class Edge(NamedTuple):
    """A batch in the graph. It stays channels-first between the layers that ONNX wants so."""

    name: str
    shape: Shape  # of a sample as Sprat sees it
    channels_first: bool = False


class Builder:
    def __init__(self) -> None:
        self.onnx = require("onnx", "onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, op: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Inputs are names, or numbers that become constants. None is left out."""
        name = f"{op}_{len(self.nodes)}"
        names = [self._named(item, f"{name}_{k}") for k, item in enumerate(inputs) if item is not None]
        self.nodes.append(self.onnx.helper.make_node(op, names, [output or name], name, **attributes))
        return output or name

    def _named(self, item: Any, name: str) -> str:
        if isinstance(item, str):
            return item
        array = np.asarray(item)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, [-1, *shape])

    def last(self, x: Edge) -> str:
        order = [0, *range(2, len(x.shape) + 1), 1]
        return self.node("Transpose", x.name, perm=order) if x.channels_first else x.name

    def first(self, x: Edge, axes: int) -> str:
        if len(x.shape) == axes:  # one channel, without an axis
            return self.reshape(self.last(x), 1, *x.shape)
        order = [0, axes + 1, *range(1, axes + 1)]
        return x.name if x.channels_first or not axes else self.node("Transpose", x.name, perm=order)

    def linear(self, x: str, weight: Any, bias: Any) -> str:
        product = self.node("MatMul", x, weight)
        return product if bias is None else self.node("Add", product, bias)

    def chain(self, layers: Sequence[nn.Layer], x: Edge) -> Edge:
        for layer in layers:
            if (rule := rule_for(layer, LAYERS)) is None:
                raise TypeError(f"The layer {type(layer).__name__} has no form in ONNX.")
            y, shape = rule(self, layer, x), layer.output_shape(x.shape)
            x = Edge(y, shape) if isinstance(y, str) else y._replace(shape=shape)
        return x


Rule = Callable[[Builder, Any, Edge], Edge | str]  # a bare name is channels-last


def _conv(graph: Builder, layer: Conv, x: Edge) -> Edge:
    axes, window = layer.axes, layer.window
    before, after = zip(*[layer.margins(x.shape[axis], axis) for axis in range(axes)], strict=True)
    y = graph.node(
        "Conv",
        graph.first(x, axes),
        np.moveaxis(layer.weight, (-1, -2), (0, 1)),
        layer.bias,
        kernel_shape=window.size[:axes],
        strides=window.stride[:axes],
        dilations=window.dilation[:axes],
        pads=before + after,
        group=layer.groups,
    )
    return Edge(y, x.shape, True)


def _pool(graph: Builder, layer: Pool, x: Edge) -> Edge:
    op, axes, window = "MaxPool" if isinstance(layer, MaxPool) else "AveragePool", layer.axes, layer.window
    y = graph.node(op, graph.first(x, axes), kernel_shape=window.size[:axes], strides=window.stride[:axes])
    return Edge(y, x.shape, True)


def _global_average(graph: Builder, layer: nn.GlobalAvgPool, x: Edge) -> str:
    if x.channels_first:
        return graph.node("Flatten", graph.node("GlobalAveragePool", x.name))
    return graph.node("ReduceMean", x.name, axes=range(1, len(x.shape)), keepdims=0)


def _dense(graph: Builder, layer: nn.Dense, x: Edge) -> str:
    if len(x.shape) == 1:
        return graph.node("Gemm", x.name, layer.weight, layer.bias)
    return graph.linear(graph.last(x), layer.weight, layer.bias)


def _batch_norm(graph: Builder, layer: nn.BatchNorm, x: Edge) -> Edge:
    statistics = layer.weight, layer.bias, layer.running_mean, layer.running_var
    y = graph.node("BatchNormalization", graph.first(x, len(x.shape) - 1), *statistics, epsilon=layer.eps)
    return Edge(y, x.shape, len(x.shape) > 1)


def _standardize(graph: Builder, layer: nn.Standardize, x: Edge) -> str:
    values = graph.last(x)
    if layer.low is not None:  # Clip takes only one pair of limits for all channels
        values = graph.node("Min", graph.node("Max", values, layer.low), layer.high)
    return graph.node("Div", graph.node("Sub", values, layer.mean), layer.std)


def _rms_norm(graph: Builder, layer: nn.RMSNorm, edge: Edge) -> str:
    x = graph.last(edge)
    power = graph.node("ReduceMean", graph.node("Mul", x, x), axes=[-1])
    root = graph.node("Sqrt", graph.node("Add", power, layer.eps))
    return graph.node("Mul", graph.node("Div", x, root), layer.weight)


def _gelu(graph: Builder, layer: nn.GELU, x: Edge) -> Edge:
    linear = 2 * math.sqrt(2 / math.pi)  # (1 + tanh(u)) / 2 = sigmoid(2 u)
    cubic = graph.node("Mul", graph.node("Mul", x.name, x.name), linear * 0.044715)
    gate = graph.node("Sigmoid", graph.node("Mul", x.name, graph.node("Add", cubic, linear)))
    return x._replace(name=graph.node("Mul", x.name, gate))


def _attention(graph: Builder, layer: nn.Attention, edge: Edge) -> str:
    x, (tokens, dim), heads = graph.last(edge), edge.shape, layer.num_heads
    parts = zip(np.split(layer.qkv_weight, 3, 1), np.split(layer.qkv_bias, 3), strict=True)
    q, k, v = (
        graph.node(
            "Transpose", graph.reshape(graph.linear(x, *part), tokens, heads, dim // heads), perm=order
        )
        for part, order in zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
    )
    scores = graph.node("Mul", graph.node("MatMul", q, k), (dim // heads) ** -0.5)
    mixed = graph.node("MatMul", graph.node("Softmax", scores, axis=-1), v)
    joined = graph.reshape(graph.node("Transpose", mixed, perm=[0, 2, 1, 3]), tokens, dim)
    return graph.linear(joined, layer.out_weight, layer.out_bias)


def _residual(graph: Builder, layer: nn.Residual, x: Edge) -> Edge | str:
    main, skip = (graph.chain(branch, x) for branch in layer.branches().values())
    if main.channels_first == skip.channels_first:
        return main._replace(name=graph.node("Add", main.name, skip.name))
    return graph.node("Add", graph.last(main), graph.last(skip))


def _patches(graph: Builder, layer: nn.Patches, x: Edge) -> str:
    (rows, columns, channels), size = image_shape(x.shape, 2, one_channel=True), layer.size
    cut = graph.reshape(graph.last(x), rows // size, size, columns // size, size * channels)
    return graph.reshape(graph.node("Transpose", cut, perm=[0, 1, 3, 2, 4]), *layer.output_shape(x.shape))


def _class_token(graph: Builder, layer: nn.ClassToken, x: Edge) -> str:
    # A sum needs no knowledge of the batch's size, as a concatenation would.
    row = np.zeros(layer.output_shape(x.shape), np.float32)
    row[0] = layer.weight
    return graph.node("Add", graph.node("Pad", graph.last(x), [0, 1, 0, 0, 0, 0]), row)


def _view(graph: Builder, layer: nn.Layer, x: Edge) -> str:
    return graph.reshape(graph.last(x), *layer.output_shape(x.shape))


def _elementwise(op: str) -> Rule:
    return lambda graph, layer, x: x._replace(name=graph.node(op, x.name))


LAYERS: dict[type[nn.Layer], Rule] = {
    nn.Attention: _attention,
    nn.AvgPool1D: _pool,
    nn.AvgPool2D: _pool,
    nn.BatchNorm: _batch_norm,
    nn.ClassToken: _class_token,
    nn.Conv1D: _conv,
    nn.Conv2D: _conv,
    nn.Dense: _dense,
    nn.Dropout: lambda graph, layer, x: x,
    nn.FirstToken: lambda graph, layer, x: graph.node("Gather", graph.last(x), 0, axis=1),
    nn.Flatten: _view,
    nn.GELU: _gelu,
    nn.GlobalAvgPool: _global_average,
    nn.LayerNorm: lambda graph, layer, x: graph.node(
        "LayerNormalization", graph.last(x), layer.weight, layer.bias, epsilon=layer.eps
    ),
    nn.LeakyReLU: lambda graph, layer, x: x._replace(name=graph.node("LeakyRelu", x.name, alpha=layer.slope)),
    nn.MaxPool1D: _pool,
    nn.MaxPool2D: _pool,
    nn.Patches: _patches,
    nn.Positions: lambda graph, layer, x: graph.node("Add", graph.last(x), layer.weight),
    nn.RMSNorm: _rms_norm,
    nn.ReLU: _elementwise("Relu"),
    nn.Reshape: _view,
    nn.Residual: _residual,
    nn.Sequential: lambda graph, layer, x: graph.chain(layer, x),
    nn.SiLU: lambda graph, layer, x: x._replace(
        name=graph.node("Mul", x.name, graph.node("Sigmoid", x.name))
    ),
    nn.Sigmoid: _elementwise("Sigmoid"),
    nn.Softmax: lambda graph, layer, x: graph.node("Softmax", graph.last(x), axis=-1),
    nn.Standardize: _standardize,
    nn.Tanh: _elementwise("Tanh"),
    UndoSoftmax: lambda graph, layer, x: x._replace(name=graph.node("Log", graph.node("Max", x.name, 1e-30))),
}


def export_onnx(model: nn.Sequential, path: PathLike) -> None:
    """Write a graph that takes raw, channels-last float32 samples, in batches of any size.

    Its first output is what `predict_proba` gives (`predict`, for regression), and a classifier's
    second is the class index. The class names are JSON in its metadata, under "classes".
    """
    shape, graph = exportable_shape(model), Builder()
    helper, types = graph.onnx.helper, graph.onnx.TensorProto

    def port(name: str, kind: int, shape: Shape) -> Any:
        return helper.make_tensor_value_info(name, kind, ["batch", *shape])

    edge = graph.chain(with_input_centred(prediction_layers(model, shape)), Edge("input", shape))
    z, first = graph.last(edge), "values" if model._task == "values" else "probabilities"
    graph.node(
        {"classes": "Softmax", "binary": "Sigmoid", "values": "Identity"}[model._task], z, output=first
    )
    outputs = [port(first, types.FLOAT, edge.shape)]
    if model._task == "classes":
        graph.node("ArgMax", z, axis=-1, keepdims=0, output="label")
        outputs.append(port("label", types.INT64, edge.shape[:-1]))
    elif model._task == "binary":
        labels = edge.shape[: -1 if edge.shape[-1] == 1 else None]
        graph.node(
            "Cast", graph.node("Greater", graph.reshape(z, *labels), 0.0), to=types.INT64, output="label"
        )
        outputs.append(port("label", types.INT64, labels))
    proto = helper.make_model(
        helper.make_graph(
            graph.nodes, "model", [port("input", types.FLOAT, shape)], outputs, graph.constants
        ),
        producer_name="sprat",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    facts = {"classes": class_names(model, edge.shape), "metadata": model.metadata}
    texts = {key: json.dumps(value, default=str) for key, value in facts.items()}
    helper.set_model_props(proto, {"task": model._task, **texts})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(proto.SerializeToString())
