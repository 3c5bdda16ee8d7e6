"""The bytes of an ONNX file as operators and arrays. No path is known here, so no other file can be read."""

import json
from collections.abc import Hashable
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, TensorProto

from sprat.export.onnx.reading.classifiers import without_label
from sprat.export.onnx.reading.rules import RULES, dtype_of
from sprat.export.reading.files.importing import Contents
from sprat.export.reading.files.operators import MOST_OPERATORS, Body, Operator, Port
from sprat.export.reading.views import Unsupported
from sprat.graph.rewrites.modes import TASKS

_DOMAINS = "", "ai.onnx", "ai.onnx.ml"
_OLDEST_OPSET = 7  # from which operators broadcast as NumPy does
_MOVING = (  # these only pick and arrange values
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "MaxPool"),
    *("Slice", "Split", "Gather", "Concat", "Expand", "Tile", "Resize"),
)


def contents(data: bytes) -> Contents:
    try:
        model = onnx.ModelProto.FromString(data)
    except DecodeError:
        raise Unsupported("is no ONNX file, or is damaged or cut short.") from None
    opset = next((each.version for each in model.opset_import if each.domain in _DOMAINS[:2]), None)
    if opset is None:
        raise Unsupported("names no opset, so it is no ONNX file, or is damaged or cut short.")
    if opset < _OLDEST_OPSET:
        raise Unsupported(f"has opset {opset}. Export it with opset 11 or later.")
    body = _body(model.graph, opset)
    if facts := _own_facts(model):
        body.outputs = [y for y in body.outputs if y.key != "label"]
    facts = facts or without_label(body)
    _refuse_work_on_integers(body)
    quantisers = [operator for operator in body.needed() if operator.name == "QuantizeLinear"]
    zeros = [body.arrays.get(operator.inputs[2]) for operator in quantisers if len(operator.inputs) > 2]
    is_int8 = bool(quantisers) and all(zero is None or zero.itemsize == 1 for zero in zeros)
    return Contents(body, RULES, is_int8, facts)


def _refuse_work_on_integers(body: Body) -> None:
    """A quantised tensor keeps its real values here, so nothing may compute with the integers themselves."""
    fixed, integers = {None, *body.arrays}, set[Hashable]()
    for name, inputs, outputs, *_ in body.needed():
        if fixed.issuperset(inputs):
            fixed.update(outputs)
        elif name == "QuantizeLinear":
            integers.update(outputs)
        elif not integers.isdisjoint(inputs):
            if name in _MOVING:
                integers.update(filter(None, outputs))
            elif name in RULES and name not in ("DequantizeLinear", "Shape", "Size"):
                raise Unsupported(
                    f"gives the integers of a QuantizeLinear to {name}. Export it in QDQ form, or in float."
                )


def _array(tensor: Any) -> Any:
    if tensor.data_location == TensorProto.EXTERNAL or tensor.external_data:
        raise Unsupported(
            "keeps its weights in another file, which Sprat never reads. Give torch.onnx.export "
            "external_data=False or, if you trust the files, join them: onnx.save(onnx.load(path), new_path)."
        )
    if tensor.data_type == TensorProto.STRING:
        return np.array([text.decode() for text in tensor.string_data], object)
    dtype = dtype_of(tensor.data_type)
    return onnx.numpy_helper.to_array(tensor).astype(dtype, copy=False)


def _setting(attribute: Any, opset: int) -> Any:
    if attribute.type == AttributeProto.TENSOR:
        return _array(attribute.t)
    if attribute.type == AttributeProto.GRAPH:
        return _body(attribute.g, opset)
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.STRINGS:
        return [text.decode() for text in value]
    return value.decode() if isinstance(value, bytes) else value


def _port(value: Any) -> Port:
    return Port(
        value.name, [dim.dim_value if dim.dim_value > 0 else None for dim in value.type.tensor_type.shape.dim]
    )


def _body(graph: Any, opset: int) -> Body:
    if len(graph.node) > MOST_OPERATORS:
        raise Unsupported(f"has more than {MOST_OPERATORS:,} operators.")
    arrays: dict[Hashable, Any] = {tensor.name: _array(tensor) for tensor in graph.initializer}
    operators = []
    for node in graph.node:
        settings = {attribute.name: _setting(attribute, opset) for attribute in node.attribute}
        if node.op_type == "Constant":
            ((kind, value),) = settings.items()
            arrays[node.output[0]] = np.asarray(value, np.float32 if "float" in kind else None)
            continue
        # What a loop reads from outside becomes its last inputs.
        outer = sorted(
            {key for inner in settings.values() if isinstance(inner, Body) for key in _free(inner)}
        )
        name = node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"
        inputs = [key or None for key in (*node.input, *outer)]  # one that is left out has an empty name
        outputs = [key or None for key in node.output]
        operators.append(
            Operator(str(name), inputs, outputs, settings | {"opset": opset, "outer": outer}, node.name)
        )
    ports = [_port(value) for value in graph.input if value.name not in arrays]
    return Body(ports, list(map(_port, graph.output)), operators, arrays)


def _free(body: Body) -> set[Any]:
    """The keys that it reads from outside."""
    read, made = {port.key for port in body.outputs}, {port.key for port in body.inputs}
    for operator in body.operators:
        read.update(operator.inputs)
        made.update(operator.outputs)
    return read - made - body.arrays.keys() - {None}


def _own_facts(model: Any) -> dict[str, Any]:
    texts = {entry.key: entry.value for entry in model.metadata_props}
    if model.producer_name != "sprat" or not texts.keys() >= {"task", "classes", "metadata"}:
        return {}
    task, classes, metadata = texts["task"], json.loads(texts["classes"]), json.loads(texts["metadata"])
    if task not in TASKS or not isinstance(classes, list):
        raise Unsupported("has a task or classes that are damaged.")
    return {"task": task, "classes": classes or None, "metadata": metadata}
