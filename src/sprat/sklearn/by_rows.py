"""A model whose first dense layer reads a sparse matrix where it lies. Its input is the rows' numbers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.compiler import Shape, Tensor, wrap
from sprat.compiler.memory import address_of
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.layout import plain
from sprat.graph.node import Lowered, Node, Op, Tensors, Wanted
from sprat.graph.operations.epilogue import before_epilogue
from sprat.graph.running.programs import Turns
from sprat.graph.variable import Variable
from sprat.kernels.activation import LINEAR
from sprat.kernels.sparse import MATRIX_WORDS, ROW_BASE, sparse_dense, sparse_weight_gradient
from sprat.nn.parameter import zeros
from sprat.nn.sequential import chain

_USUAL_VALUES = 256  # in a row, for sharing the work among threads


@dataclass(frozen=True)
class _SparseDense(Op):
    """Takes the rows' numbers, a weight and perhaps a bias. `words` says where the matrix lies."""

    words: Variable
    needs_batch = is_shared = True

    def shape(self, rows: Node, w: Node, bias: Node | None = None) -> Shape:
        return w.shape[1:]

    def multiply_adds(self, node: Node) -> int:
        return min(node.inputs[1].size, _USUAL_VALUES * node.size)

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        rows, (w, *bias), y = inputs[0], map(plain, inputs[1:]), builder.empty(node.shape)
        words = wrap(self.words.array.view(np.int64))
        for part in builder.program.helped(y.shape[0]):
            builder.call(sparse_dense, y.at(part), rows.at(part), words, w, bias[0] if bias else None)

        def backward(dy: Tensor) -> list[Tensor | None]:
            dy, db = before_epilogue(builder, dy, y, LINEAR, wants_bias=any(wanted[2:]))
            if dw := builder.like(inputs[1]) if wanted[1] else None:
                builder.call(sparse_weight_gradient, plain(dw), rows, words, dy)
            return [None, dw, db]

        return y, backward


class _OfModel:
    """What the model knows of its outputs, and a trainer tells it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, by_rows: "ByRows | None", owner: type) -> Any:
        return getattr(by_rows.model if by_rows else nn.Module, self.name)

    def __set__(self, by_rows: "ByRows", value: Any) -> None:
        setattr(by_rows.model, self.name, value)


class ByRows(nn.Module):
    """It shares the model's weights, and may run only inside `reading`."""

    task, classes = map(_OfModel, ("task", "classes"))

    def __init__(self, model: nn.Module) -> None:
        self._layers, self._turns = (model,), Turns()
        # As a parameter it is replaced along with the weights when another model takes a copy of a program.
        self._words = nn.Parameter((2 * MATRIX_WORDS,), zeros, learned=False)

    @property
    def model(self) -> Any:
        return self._layers[0]

    @staticmethod
    def takes(model: nn.Module) -> bool:
        if not isinstance(model, nn.Sequential) or model.is_formula or model.is_users:
            return False
        return len(model) > 0 and type(model[0]) is nn.Dense

    @contextmanager
    def reading(self, x: Any) -> Iterator[Array]:
        """Gives the input that stands for the rows of a CSR matrix."""
        starts, columns, values = _checked(x, self.model[0].in_features)
        rows = np.empty((x.shape[0], 2), np.float32)
        rows[:, 0], rows[:, 1] = np.divmod(np.arange(len(rows)), ROW_BASE)
        with self._turns.lock:
            words = self._words.array.view(np.int64)
            before = words.copy()  # of a fit that is scoring its held-out rows
            words[:] = *map(address_of, (starts, columns, values)), len(values) - 1
            try:
                yield rows
            finally:
                words[:] = before

    def _finish(self) -> None:
        """The model keeps its weights."""
        vars(self)["_is_built"] = True

    def members(self) -> Mapping[str, Any]:
        return {"model": self.model, "words": self._words}

    def settings(self) -> dict[str, Any]:
        return {}

    def call(self, rows: Any) -> Any:
        first, *rest = self.model
        return chain(rest, rows.through(_SparseDense(self._words), *first.members().values()))


def _checked(x: Any, features: int) -> tuple[Array, Array, Array]:
    """SciPy lets anyone write to a matrix's arrays, and the kernels trust them."""
    starts = np.array(x.indptr, np.int64)
    count = starts[-1]
    is_ordered = len(starts) == x.shape[0] + 1 and starts[0] == 0 and (starts[:-1] <= starts[1:]).all()
    if not is_ordered or count > min(len(x.indices), len(x.data)):
        raise ValueError("The sparse matrix is damaged: its indptr does not fit its rows and its values.")
    columns = x.indices[:count]
    if x.shape[1] != features or columns.min(initial=0) < 0 or columns.max(initial=0) >= features:
        raise ValueError(f"The sparse matrix has other columns than the model's {features} features.")
    with np.errstate(over="ignore"):
        values = np.require(x.data[:count], np.float32, ["C", "A"])
    if not np.isfinite(values).all():
        raise ValueError("The sparse matrix has a value that is not finite, or too large for float32.")
    return starts, np.require(columns, np.int32, ["C", "A"]), values
