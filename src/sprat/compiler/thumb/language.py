"""What a kernel says to have a part of itself printed as assembly."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, ParamSpec

from sprat.compiler.alike import Alike
from sprat.compiler.chips import Chip
from sprat.compiler.ir import I32, Function, Operand, Pointer, Value, constant, current, emit
from sprat.compiler.kernel import Call
from sprat.compiler.tensor import Tensor

P = ParamSpec("P")
WORD = 4


class Form(NamedTuple):
    text: str  # with {out}, {spare} for a register that it may spoil, and {0}, {1} for the operands
    in_place: bool = False  # {out} starts as the first operand
    is_even: bool = False  # {out} has an even number


def assembled(kernel: Callable[P, None], *args: P.args, **keywords: P.kwargs) -> None:
    """Calls a kernel. On a Cortex-M, it becomes a function of its own in assembly.

    Such a kernel has integers, at most four tensors, loops of fixed counts, no scratch and no branches.
    """
    caller = current()
    if not caller.target.chip.thumb or caller.is_assembly:
        kernel(*args, **keywords)
        return
    call = Call(kernel, *args)
    tensors = [operand for operand in call.operands if isinstance(operand, Tensor)]
    function = _traced(Alike(call, caller.target), tuple(map(alignment, tensors)))
    for tensor, pointer in zip(tensors, function.parameters, strict=True):
        tensor.base.written |= isinstance(pointer, Pointer) and pointer.written
    emit("call", I32, 1, *[tensor.address() for tensor in tensors], detail=function)


@functools.lru_cache(256)
def _traced(alike: Alike, alignments: tuple[int, ...]) -> Function:
    function = Function(alike.call.kernel.__name__.strip("_"), alike.target, is_assembly=True)
    alike.call.trace_into(function, alignments)
    return function


def assembling() -> Chip | None:
    """The chip, inside a kernel that becomes assembly."""
    return current().target.chip if current().is_assembly else None


def instruction(
    text: str, *args: Operand, like: Value | None = None, in_place: bool = False, is_even: bool = False
) -> Value:
    """One of the core's own. Its result is an int32, or a vector `like` another."""
    values = [arg if isinstance(arg, Value) else word_constant(arg) for arg in args]
    dtype, width = (I32, 1) if like is None else (like.dtype, like.width)
    return emit("instruction", dtype, width, *values, detail=Form(text, in_place, is_even))


def word_constant(bits: float) -> Value:
    """An int32 with these bits, whether they are written with a sign or not."""
    return constant((bits + 2**31) % 2**32 - 2**31, I32)


def alignment(x: Tensor) -> int:
    """The most bytes, up to a word, that are known to divide the address."""
    steps = [x.offset.fixed, *[factor for _, factor in x.offset.terms]]
    return math.gcd(x.base.alignment, *[step * x.dtype.itemsize for step in steps])


def word(x: Tensor) -> Value:
    """The four bytes that start at a tensor's first element."""
    return emit("load", I32, 1, detail=(x.base, x.offset))


def store_word(y: Tensor, value: Value) -> None:
    y.base.written = True
    emit("store", I32, 1, value, detail=(y.base, y.offset))


def flat(x: Tensor, count: int) -> Tensor:
    """`count` elements from a tensor's first one on. The caller knows that they can be read."""
    return replace(x, shape=(count,), strides=(1,))
