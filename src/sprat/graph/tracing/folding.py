"""A batch whose samples have several rows each, as after `x.reshape(-1, features)`.

The formula sees a node of one row, which is in no graph. It stands for a whole node, which has all the rows
of a sample on its first axis. Each operation on rows is recorded as one on whole nodes.
"""

import string
from dataclasses import replace

from sprat.graph.node import Node, Op, ShapeError
from sprat.graph.operations.dense import Dense
from sprat.graph.operations.einsum import Einsum
from sprat.graph.operations.elementwise import Activate, Broadcast, Map
from sprat.graph.operations.lookup import CheckIndex, LookUp
from sprat.graph.operations.reduce import Reduce, Softmax
from sprat.graph.operations.views import Concatenate, Reshape, Slice, Transpose


def for_all_rows(row: Node, count: int) -> Op:
    """The operation that makes `count` such rows at once."""
    match op := row.op:
        case Map() | Activate() | Dense() | Softmax() | CheckIndex() | LookUp():
            return op
        case Reshape() | Broadcast():
            return replace(op, lengths=(count, *op.lengths))
        case Slice() | Concatenate():
            return replace(op, axis=op.axis + 1)
        case Reduce():
            return replace(op, start=op.start + 1, stop=op.stop + 1)
        case Transpose():
            return Transpose((0, *[axis + 1 for axis in op.order]))
        case Einsum():
            new = next(letter for letter in string.ascii_lowercase if letter not in op.subscripts)
            arrays = zip(op.letters, (*row.inputs, row), strict=True)
            a, b, result = (new + letters if node.batched else letters for letters, node in arrays)
            return Einsum(f"{a},{b}->{result}")
    raise ShapeError(f"cannot take {count} rows a sample. Reshape them to (len(x), {count}, ...) first.")
