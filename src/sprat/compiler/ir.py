"""The typed IR that tracing records, and the operators that record it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from sprat.compiler.target import Target

DType: TypeAlias = np.dtype[Any]
Operand: TypeAlias = "Value | float"

BOOL: DType = np.dtype(np.bool_)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)
I32: DType = np.dtype(np.int32)
I64: DType = np.dtype(np.int64)
U8: DType = np.dtype(np.uint8)
U32: DType = np.dtype(np.uint32)
U64: DType = np.dtype(np.uint64)

NESTED = ("loop", "when", "repeat")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def _operator(op: str, *, swap: bool = False) -> Callable[[Value, Operand], Value]:
    def record(self: Value, other: Operand) -> Value:
        left, right = unify(other, self) if swap else unify(self, other)
        return emit(op, BOOL if op in COMPARISONS else left.dtype, left.width, left, right)

    return record


class Value:
    """One instruction, and the number or vector of `width` numbers that it yields.

    Arithmetic on values records further instructions. Both sides need one dtype; Python numbers
    adopt it, and a single number spreads over the lanes of a vector. `//` and `%` are for
    integers that are not negative. `==` keeps Python's meaning: use `equals` and `differs`.
    """

    __slots__ = ("args", "bounds", "detail", "dtype", "op", "width")

    def __init__(
        self, op: str, dtype: DType, width: int = 1, args: tuple[Value, ...] = (), detail: Any = None
    ) -> None:
        self.op, self.dtype, self.width, self.args, self.detail = op, dtype, width, args, detail
        self.bounds: tuple[int, int] | None = None  # inclusive, where tracing knows them

    __add__, __radd__ = _operator("+"), _operator("+", swap=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", swap=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", swap=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", swap=True)
    __floordiv__, __mod__ = _operator("/"), _operator("%")
    __and__, __or__, __xor__ = _operator("&"), _operator("|"), _operator("^")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    equals, differs = _operator("=="), _operator("!=")

    def __neg__(self) -> Value:
        return emit("neg", self.dtype, self.width, self) if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> Value:
        return emit("abs", self.dtype, self.width, self) if self.dtype.kind == "f" else maximum(self, -self)

    def __bool__(self) -> bool:
        raise TypeError("A traced value is not known yet. Use `where` or `when` in place of `if`.")

    def astype(self, dtype: DType) -> Value:
        """Convert as C does: floats are truncated, integers wrap."""
        return self if dtype == self.dtype else emit("cast", dtype, self.width, self)

    def view(self, dtype: DType) -> Value:
        """The same bits as another type of the same size."""
        return emit("bitcast", dtype, self.width, self)


@dataclass(eq=False)
class Pointer:
    """An array that a function receives."""

    name: str
    dtype: DType
    written: bool = False
    alignment: int = 4  # bytes that divide its address, as far as assembly relies on it


@dataclass(eq=False)
class Function:
    """A traced kernel. Loops and branches are instructions whose `detail` is their body."""

    name: str
    target: Target
    parameters: list[Pointer | Value] = field(default_factory=list)
    body: list[Value] = field(default_factory=list)
    workspace: Pointer = field(default_factory=lambda: Pointer("workspace", U8, written=True))
    workspace_bytes: int = 0
    workspace_used: int = 0
    vectorised: int = 0  # how many lanes an enclosing loop has taken
    is_assembly: bool = False


def instructions(body: list[Value]) -> Iterator[Value]:
    for node in body:
        yield node
        if node.op in NESTED:
            yield from instructions(node.detail)


_tracing: ContextVar[Function] = ContextVar("tracing")
current = _tracing.get


@contextmanager
def tracing(function: Function) -> Iterator[None]:
    token = _tracing.set(function)
    try:
        yield
    finally:
        _tracing.reset(token)


def emit(op: str, dtype: DType, width: int, *args: Value, detail: Any = None) -> Value:
    value = Value(op, dtype, width, args, detail)
    current().body.append(value)
    return value


def constant(number: float, dtype: DType = F32, width: int = 1) -> Value:
    return Value("const", dtype, width, detail=dtype.type(number).item())


def conform(operand: Operand, dtype: DType, width: int) -> Value:
    """The operand as `width` numbers of `dtype`."""
    if not isinstance(operand, Value):
        return constant(operand, dtype, width)
    if operand.dtype != dtype or operand.width not in (1, width):
        raise TypeError(f"Expected {width} x {dtype}, not {operand.width} x {operand.dtype}.")
    if operand.width == width:
        return operand
    if operand.op == "const":
        return constant(operand.detail, dtype, width)
    return emit("splat", dtype, width, operand)


def unify(*operands: Operand, width: int = 1) -> list[Value]:
    values = [operand for operand in operands if isinstance(operand, Value)]
    dtype = values[0].dtype if values else F32
    width = max([width, *(value.width for value in values)])
    return [conform(operand, dtype, width) for operand in operands]


def where(condition: Value, then: Operand, otherwise: Operand) -> Value:
    then, otherwise = unify(then, otherwise, width=condition.width)
    return emit("where", then.dtype, then.width, condition, then, otherwise)


def maximum(x: Value, floor: Operand) -> Value:
    """A NaN in `x` stays a NaN, so that a diverged net cannot hide behind a ReLU."""
    return where(x < floor, floor, x)


def minimum(x: Value, ceiling: Operand) -> Value:
    return where(x > ceiling, ceiling, x)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a * b + c, in one instruction where the CPU has it."""
    a, b, c = unify(a, b, c)
    return emit("fma", a.dtype, a.width, a, b, c) if a.dtype.kind == "f" else c + a * b


def sqrt(x: Value) -> Value:
    return emit("sqrt", x.dtype, x.width, x)


def to_byte(x: Value) -> Value:
    """A float's whole part as an int32 from 0 to 255. NaN gives 0."""
    return emit("to_byte", I32, x.width, x)


def saturated(x: Value) -> Value:
    """An int32, kept within the range of int8."""
    return emit("saturated", I32, x.width, x)


def shuffle(a: Value, b: Value, picks: Sequence[int]) -> Value:
    """The lanes `picks` of `a` followed by `b`."""
    return emit("shuffle", a.dtype, len(picks), a, b, detail=tuple(picks))


def native(template: str, *args: Value, dtype: DType = I64) -> Value:
    """LLVM instructions as text, for what C99 cannot say: atomics, calls, control registers.

    `{0}`, `{1}` stand for the arguments and `{out}` for the result.
    """
    return emit("native", dtype, 1, *args, detail=template)


class Var:
    """A register that can be assigned in one turn of a loop and read in the next."""

    __slots__ = ("_slot",)

    def __init__(self, first: Value) -> None:
        self._slot = emit("var", first.dtype, first.width, first)

    @property
    def value(self) -> Value:
        return emit("get", self._slot.dtype, self._slot.width, self._slot)

    @value.setter
    def value(self, new: Operand) -> None:
        slot = self._slot
        emit("set", slot.dtype, slot.width, slot, conform(new, slot.dtype, slot.width))

    def address(self) -> Value:
        """Where the variable lies, for `native` instructions."""
        return self._slot
