"""Sparing a program the copy of its input, which leaves the arithmetic units idle while memory is read."""

from sprat.compiler import F32, HALT, Call, Program
from sprat.compiler.tensor import dense_strides
from sprat.kernels.batch import gather
from sprat.kernels.dense import dense, dense_packed
from sprat.kernels.in_place import dense_in_place


def read_in_place(program: Program) -> None:
    """Where a program starts by gathering plain rows for one dense layer alone, join those two calls."""
    phases = program.sections[0][0]
    if not isinstance(phases, list) or len(calls := phases[0]) < 2:
        return
    (first, _), (second, shard) = calls[:2]
    if first.kernel is not gather or second.kernel not in (dense, dense_packed) or shard is not None:
        return
    (gathered, source, order, batch, divisor, _), (y, x, *rest) = first.args, second.args
    is_plain = source.dtype == F32 and source.strides == dense_strides(source.shape) and divisor == 1
    is_sole_reader = x.base is gathered.base and x.base.last_use == 1 and x.size == gathered.size
    if is_plain and is_sole_reader and order is None and x.shape[-1] == 1:
        calls[:2] = [(Call(dense_in_place, y, x, source, batch, HALT, *rest), None)]
