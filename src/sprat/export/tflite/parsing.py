"""The bytes of a TFLite file as operators and arrays."""

import functools
import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import tflite

from sprat.export.reading.files.importing import Contents
from sprat.export.reading.files.operators import MOST_NUMBERS, MOST_OPERATORS, Body, Operator, Port
from sprat.export.reading.files.quantised import dequantised
from sprat.export.reading.files.tensors import MOST_AXES
from sprat.export.reading.views import Unsupported
from sprat.export.tflite.dilations import with_dilations
from sprat.export.tflite.rules import RULES, dtype_of, name_in


def contents(data: bytes) -> Contents:
    if len(data) < 8 or not tflite.Model.ModelBufferHasIdentifier(data, 0):
        raise Unsupported("is no TFLite file, or its start is damaged.")
    body = _Parser(data).body(0, is_main=True)
    return Contents(body, RULES, {np.dtype(dtype).itemsize for _, _, dtype in body.grids.values()} == {1})


@functools.cache
def _fields(kind: Any) -> list[str]:
    """The accessors that FlatBuffers has generated, with the whole array for a vector."""
    names = [name for name, member in vars(kind).items() if callable(member) and name[0].isupper()]
    single = (name for name in names if name != "Init" and f"{name}Length" not in names)
    return [name for name in single if not name.endswith(("IsNone", "Length"))]


def _vector(array: Any) -> Any:
    """FlatBuffers gives 0 for one that is left out."""
    return array if isinstance(array, np.ndarray) else np.zeros(0, np.int64)


class _Parser:
    """Tables may point at each other, so a small file can seem huge. All that is read is counted."""

    def __init__(self, data: bytes) -> None:
        self._data, self._model = data, tflite.Model.GetRootAs(data)
        self._entries = self._numbers = 0

    def _count(self, entries: int, numbers: int = 0) -> range:
        self._entries, self._numbers = self._entries + entries, self._numbers + numbers
        if self._entries > 4 * MOST_OPERATORS or self._numbers > MOST_NUMBERS:
            raise Unsupported("claims too many operators, tensors or weights. It is too large, or damaged.")
        return range(entries)

    def _keys(self, array: Any) -> list[Any]:
        self._count(len(array := _vector(array)))
        return [None if key < 0 else key for key in array.tolist()]

    def _entry(self, table: Any, name: str, index: Any) -> Any:
        if not 0 <= index < getattr(table, f"{name}Length")():
            raise Unsupported(f"is damaged: it names entry {index} of its {name}, and has none such.")
        return getattr(table, name)(index)

    def body(self, number: int, *, is_main: bool = False) -> Body:
        graph = self._entry(self._model, "Subgraphs", number)
        operators = [self._operator(graph, k, is_main) for k in self._count(graph.OperatorsLength())]
        inputs, outputs = self._keys(graph.InputsAsNumpy()), self._keys(graph.OutputsAsNumpy())
        keys = {*inputs, *outputs}
        for operator in operators:
            keys.update(operator.inputs, operator.outputs)
        tensors = {key: self._entry(graph, "Tensors", key) for key in keys - {None}}
        ports = {key: Port(key, _open_shape(tensors[key])) for key in (*inputs, *outputs)}
        body = Body([ports[key] for key in inputs], [ports[key] for key in outputs], operators, {})
        for key, tensor in tensors.items():
            self._place(body, key, tensor)
        return with_dilations(body)

    def _operator(self, graph: Any, number: int, is_main: bool) -> Operator:
        operator = graph.Operators(number)
        code = self._entry(self._model, "OperatorCodes", operator.OpcodeIndex())
        name = name_in(tflite.BuiltinOperator, code.BuiltinCode())
        if name == "CUSTOM":
            name = f"CUSTOM {(code.CustomCode() or b'')[:60].decode(errors='replace')}"
        settings = {}
        if name in RULES and (table := operator.BuiltinOptions()):
            kind = getattr(tflite, name_in(tflite.BuiltinOptions, operator.BuiltinOptionsType()))
            (options := kind()).Init(table.Bytes, table.Pos)
            for field in _fields(kind):
                value = getattr(options, field)()
                settings[field.removesuffix("AsNumpy")] = (
                    _vector(value) if field.endswith("AsNumpy") else value
                )
        if name == "CAST":  # its options may be left out
            settings = {"Type": dtype_of(self._entry(graph, "Tensors", operator.Outputs(0)).Type())}
        if name == "WHILE":
            if not is_main:
                raise Unsupported("has a loop inside a loop.")
            settings = {part: self.body(settings[f"{part}SubgraphIndex"]) for part in ("Cond", "Body")}
        return Operator(
            name, self._keys(operator.InputsAsNumpy()), self._keys(operator.OutputsAsNumpy()), settings
        )

    def _place(self, body: Body, key: Hashable, tensor: Any) -> None:
        """Among the arrays if the file holds its values, or among the grids if it is quantised."""
        shape, grid = _shape(tensor.ShapeAsNumpy()), tensor.Quantization()
        scale, zero = map(_vector, (grid.ScaleAsNumpy(), grid.ZeroPointAsNumpy()) if grid else (0, 0))
        buffer, dtype = self._entry(self._model, "Buffers", tensor.Buffer()), dtype_of(tensor.Type())
        is_quantised, zero = scale.size and dtype.kind in "iu", zero if zero.size else 0
        data = _vector(buffer.DataAsNumpy())
        if buffer.Offset() > 1:  # newer converters put the weights after the FlatBuffer
            data = np.frombuffer(self._data, np.uint8, buffer.Size(), buffer.Offset())
        if tensor.Sparsity():
            raise Unsupported("has sparse weights. Convert it without the optimisation for sparsity.")
        if data.size or 0 in shape:
            if data.nbytes != math.prod(shape) * dtype.itemsize:
                raise Unsupported(f"is damaged: it has {data.nbytes:,} bytes for a tensor of {shape}.")
            self._count(0, math.prod(shape))
            array = data.view(dtype).reshape(shape)
            if is_quantised:
                axis = grid.QuantizedDimension() if array.ndim > 1 else 0
                array = dequantised(array, scale, zero, axis)
            body.arrays[key] = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
        elif tensor.IsVariable():  # a recurrent layer's state, which starts from zero
            body.arrays[key] = np.zeros((), np.float32)
        elif is_quantised:
            body.grids[key] = scale, zero, dtype


def _shape(lengths: Any) -> list[int]:
    if len(lengths := _vector(lengths)) > MOST_AXES:
        raise Unsupported(f"has a tensor of more than {MOST_AXES} axes.")
    return list(lengths.tolist())


def _open_shape(tensor: Any) -> list[int | None]:
    lengths = _shape(tensor.ShapeSignatureAsNumpy()) or _shape(tensor.ShapeAsNumpy())
    return [None if n == -1 else n for n in lengths]
