"""An ONNX graph in the making."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from sprat.compiler import Shape
from sprat.extras import require


class Edge(NamedTuple):
    """A batch in the graph. It stays channels-first between the operations that ONNX wants so."""

    name: str
    shape: Shape  # of a sample as Sprat sees it
    channels_first: bool = False


class Builder:
    def __init__(self, first_input: str) -> None:
        self.onnx, self.first_input = require("onnx", "onnx"), first_input
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._numbers = itertools.count()

    def node(self, op: str, *inputs: Any, outputs: list[str] | None = None, **attributes: Any) -> str:
        """Inputs are names, edges, or numbers that become constants. None is left out."""
        name = f"{op}_{next(self._numbers)}"
        names = [self._named(item, f"{name}_{k}") for k, item in enumerate(inputs) if item is not None]
        outputs = [output.format(name) for output in outputs or ["{}"]]
        self.nodes.append(self.onnx.helper.make_node(op, names, outputs, f"{name}_node", **attributes))
        return outputs[-1]

    def _named(self, item: Any, name: str) -> str:
        if isinstance(item, str | Edge):
            return item if isinstance(item, str) else self.last(item)
        array = np.asarray(item)
        array = array.astype({"f": np.float32, "b": np.bool_}.get(array.dtype.kind, np.int64))
        self.constants.append(self.onnx.numpy_helper.from_array(array, f"{name}_constant"))
        return f"{name}_constant"

    def cast(self, x: Any, kind: str, **options: Any) -> str:
        return self.node("Cast", x, to=getattr(self.onnx.TensorProto, kind), **options)

    def reshape(self, x: str | Edge, *shape: int) -> str:
        if isinstance(x, Edge) and 1 in (math.prod(x.shape[:-1]), *x.shape[-1:]):  # the order is the same
            x = x.name
        return self.node("Reshape", x, [-1, *shape])

    def last(self, x: Edge) -> str:
        order = [0, *range(2, len(x.shape) + 1), 1]
        return self.node("Transpose", x.name, perm=order) if x.channels_first else x.name

    def first(self, x: Edge) -> str:
        order = [0, len(x.shape), *range(1, len(x.shape))]
        return x.name if x.channels_first or len(x.shape) == 1 else self.node("Transpose", x.name, perm=order)
