"""`export_onnx`: a model's graph as an ONNX file."""

import json
from typing import Any

from sprat import nn
from sprat.compiler import Shape
from sprat.export.checks import Subject
from sprat.export.constants import constants_of, with_weights_fixed
from sprat.export.onnx.builder import Builder, Edge
from sprat.export.onnx.rules import RULES, has_rule
from sprat.files import PathLike, as_path, replacing
from sprat.graph.node import Graph, Node
from sprat.graph.operations.lookup import CheckIndex
from sprat.graph.operations.views import Reshape, Slice, Transpose
from sprat.graph.rewrites.precision import with_input_scaled
from sprat.graph.rewrites.rebuilding import expanded

OPSET, IR_VERSION = 17, 8  # the first with LayerNormalization, and old enough for vendors' converters
Port = tuple[str, str, Shape]  # a name, a type, and a sample's shape


def export_onnx(model: nn.Module, path: PathLike) -> None:
    """Write a graph that takes raw, channels-last float32 samples, in batches of any size.

    Its first output is what `predict_proba` gives (`predict` for regression, the score for anomalies), and
    any second is the class index. The class names are JSON in its metadata, under "classes".
    An input that holds only indices is int64.
    """
    subject = Subject.of(model)
    graph = with_weights_fixed(subject.graph)
    graph = expanded(with_input_scaled(graph), has_rule)
    inputs = [
        (name, "INT64" if _holds_indices(node, graph) else "FLOAT", node.shape)
        for name, node in zip(_numbered("input", len(graph.inputs)), graph.inputs, strict=True)
    ]
    builder = Builder(inputs[0][0])
    values: dict[Node, Any] = dict(constants_of(graph))
    for node, (name, kind, shape) in zip(graph.inputs, inputs, strict=True):
        values[node] = Edge(name if kind == "FLOAT" else builder.cast(name, "FLOAT"), shape)
    for node in graph.nodes:
        if node.batched and node not in values:
            if not has_rule(node):
                raise TypeError(f"{subject.place_of(node)} has no form in ONNX.")
            y = RULES[type(node.op)](builder, node, *[values[x] for x in node.inputs])
            values[node] = Edge(y, node.shape) if isinstance(y, str) else y._replace(shape=node.shape)
    outputs = _endings(builder, [values[node] for node in graph.outputs], subject.task)
    facts = {"classes": subject.class_names, "metadata": model.metadata}
    texts = {key: json.dumps(value, default=str) for key, value in facts.items()}
    as_path(path).parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(_serialised(builder, inputs, outputs, {"task": subject.task, **texts}))


def _numbered(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}{number}" for number in range(count)]


def _holds_indices(node: Node, graph: Graph) -> bool:
    def takes_indices(reader: Node | None) -> bool:
        if reader is None:  # it is an output
            return False
        if isinstance(reader.op, Reshape | Slice | Transpose):
            return _holds_indices(reader, graph)
        return isinstance(reader.op, CheckIndex)

    return bool(graph.readers[node]) and all(map(takes_indices, graph.readers[node]))


def _endings(builder: Builder, edges: list[Edge], task: str) -> list[Port]:
    if task == "values":
        names = _numbered("values", len(edges))
        return [
            (builder.node("Identity", y, outputs=[name]), "FLOAT", y.shape)
            for name, y in zip(names, edges, strict=True)
        ]
    z, shape = builder.last(edges[0]), edges[0].shape
    if task == "anomaly":
        builder.node("Identity", z, outputs=["score"])
        builder.cast(builder.node("Greater", builder.reshape(z), 1.0), "INT64", outputs=["label"])
        return [("score", "FLOAT", shape), ("label", "INT64", ())]
    builder.node("Softmax" if task == "classes" else "Sigmoid", z, outputs=["probabilities"])
    labels = shape[:-1] if task == "classes" or shape[-1] == 1 else shape
    if task == "classes":
        builder.node("ArgMax", z, axis=-1, keepdims=0, outputs=["label"])
    else:
        builder.cast(builder.node("Greater", builder.reshape(z, *labels), 0.0), "INT64", outputs=["label"])
    return [("probabilities", "FLOAT", shape), ("label", "INT64", labels)]


def _serialised(builder: Builder, inputs: list[Port], outputs: list[Port], facts: dict[str, str]) -> bytes:
    helper, types = builder.onnx.helper, builder.onnx.TensorProto
    ports = [
        [
            helper.make_tensor_value_info(name, getattr(types, kind), ["batch", *shape])
            for name, kind, shape in side
        ]
        for side in (inputs, outputs)
    ]
    proto = helper.make_model(
        helper.make_graph(builder.nodes, "model", *ports, builder.constants),
        producer_name="sprat",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    helper.set_model_props(proto, facts)
    return bytes(proto.SerializeToString())
