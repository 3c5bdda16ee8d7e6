"""A kernel with its arguments: what identifies its code, and how it is traced."""

from __future__ import annotations

import hashlib
import inspect
import marshal
from collections.abc import Callable, Iterator
from typing import Any

from sprat.compiler.ir import I64, Function, Pointer, Value, tracing
from sprat.compiler.target import Target
from sprat.compiler.tensor import Tensor

STEP = Value("step", I64)
"""An argument that stands for the number of the running step."""


def integer(value: int, per_shard: int = 0) -> Value:
    """An argument passed at run time, so that one compiled kernel serves all its values."""
    return Value("integer", I64, detail=(value, per_shard))


class Call:
    """A kernel is a plain function of tensors, run-time integers, tuples of these, and settings.

    Settings are anything else. They are compiled in, so their `repr` must say all about them. The same
    holds for what a nested kernel takes from the function around it.
    """

    __slots__ = ("args", "kernel", "operands", "signature")

    def __init__(self, kernel: Callable[..., None], *args: Any) -> None:
        self.kernel, self.args = kernel, args
        self.operands = list(_operands(args))
        self.signature = _name(kernel) + _describe(args)

    def trace(self, target: Target, name: str | None = None) -> Function:
        function = Function(name or self.kernel.__name__, target)
        bound = inspect.signature(self.kernel).bind(*self.args)
        for label, argument in bound.arguments.items():
            bound.arguments[label] = _parameter(function, label, argument)
        with tracing(function):
            self.kernel(*bound.args)
        return function


def _name(kernel: Callable[..., None]) -> str:
    """Tells apart the kernels of one factory, and the versions of one that a notebook defines again."""
    name = f"{kernel.__module__}.{kernel.__qualname__}"
    if name.startswith("sprat.") and not kernel.__closure__:
        return name
    taken = tuple(cell.cell_contents for cell in kernel.__closure__ or ())
    version = hashlib.sha256(marshal.dumps(kernel.__code__, 2)).hexdigest()[:16]
    return f"{name}@{version}{_describe(taken)}{_describe(kernel.__defaults__)}"


def _operands(argument: Any) -> Iterator[Tensor | Value]:
    if isinstance(argument, Tensor | Value):
        yield argument
    elif isinstance(argument, tuple):
        for item in argument:
            yield from _operands(item)


def _describe(argument: Any) -> str:
    if isinstance(argument, Tensor):
        return f"{argument.dtype.str}{argument.shape}{argument.strides}"
    if isinstance(argument, Value):
        return argument.op
    if isinstance(argument, tuple):
        return f"{type(argument).__name__}({', '.join(map(_describe, argument))})"
    return repr(argument)


def _parameter(function: Function, name: str, argument: Any) -> Any:
    """The argument as the kernel sees it, with parameters of `function` in place of its operands."""
    if isinstance(argument, Tensor):
        pointer = Pointer(name, argument.dtype)
        function.parameters.append(pointer)
        return Tensor(pointer, argument.dtype, argument.shape, argument.strides)
    if isinstance(argument, Value):
        value = Value(argument.op, I64, detail=name)
        function.parameters.append(value)
        return value
    if isinstance(argument, tuple):
        labels = getattr(argument, "_fields", range(len(argument)))
        items = [_parameter(function, f"{name}_{k}", item) for k, item in zip(labels, argument, strict=True)]
        return getattr(argument, "_make", tuple)(items)
    return argument
