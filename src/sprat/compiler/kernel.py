"""A kernel with its arguments: what identifies its code, and how it is traced."""

from __future__ import annotations

import dataclasses
import hashlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sprat.compiler.ir import I64, Function, Pointer, Value, tracing
from sprat.compiler.print_llvm import print_llvm
from sprat.compiler.target import Target
from sprat.compiler.tensor import Tensor

STEP = Value("step", I64)
"""An argument that stands for the number of the running step."""


def integer(value: int, per_shard: int = 0) -> Value:
    """An argument passed at run time, so that one compiled kernel serves all its values."""
    return Value("integer", I64, detail=(value, per_shard))


class Call:
    """A kernel is a plain function of tensors, run-time integers, tuples of these, and settings.

    Settings are anything else, and are compiled in. The `repr` of Sprat's own must say all about them.
    """

    __slots__ = ("args", "kernel", "operands", "signature")

    def __init__(self, kernel: Callable[..., None], *args: Any) -> None:
        self.kernel, self.args = kernel, args
        self.operands = list(_operands(args))
        self.signature = f"{kernel.__module__}.{kernel.__qualname__}{_describe(args)}"

    def identity(self, target: Target) -> str:
        """Calls with the same identity have the same code.

        A user's code can change in ways that no name shows, so it is known by what it traces to.
        """
        if is_own(self.kernel) and not self.kernel.__closure__ and is_plain(self.args):
            return self.signature
        function = self.trace(target, "kernel")
        return hashlib.sha256(f"{function.workspace_bytes} {print_llvm(function)}".encode()).hexdigest()

    def trace(self, target: Target, name: str | None = None) -> Function:
        self.trace_into(function := Function(name or self.kernel.__name__, target))
        return function

    def trace_into(self, function: Function, alignments: Sequence[int] = ()) -> None:
        bound = inspect.signature(self.kernel).bind(*self.args)
        for label, argument in bound.arguments.items():
            bound.arguments[label] = _parameter(function, label, argument)
        pointers = (parameter for parameter in function.parameters if isinstance(parameter, Pointer))
        for pointer, alignment in zip(pointers, alignments, strict=False):
            pointer.alignment = alignment
        with tracing(function):
            self.kernel(*bound.args)


def is_own(code: Any) -> bool:
    """Whether a class or a function is Sprat's, and not a user's."""
    return str(code.__module__).startswith("sprat.")


def is_plain(setting: Any) -> bool:
    """Whether a setting holds none of a user's code."""
    if setting is None or type(setting) in (int, float, bool, str, Tensor, Value):
        return True
    if dataclasses.is_dataclass(setting) and is_own(type(setting)):
        return all(is_plain(getattr(setting, field.name)) for field in dataclasses.fields(setting))
    is_tuple = type(setting) is tuple or (isinstance(setting, tuple) and is_own(type(setting)))
    return is_tuple and all(map(is_plain, setting))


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
        return f"{argument.op}{argument.bounds or ''}"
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
        value.bounds = argument.bounds
        function.parameters.append(value)
        return value
    if isinstance(argument, tuple):
        labels = getattr(argument, "_fields", range(len(argument)))
        items = [_parameter(function, f"{name}_{k}", item) for k, item in zip(labels, argument, strict=True)]
        return getattr(argument, "_make", tuple)(items)
    return argument
