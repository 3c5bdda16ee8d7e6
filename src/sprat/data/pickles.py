"""Plain data and NumPy arrays out of a pickle, read without the unpickler.

The unpickler can be kept from running code, but not from crashing: one wrong byte makes it fill
gigabytes, and hashing a deeply nested tuple overflows the C stack.
"""

import pickletools
from dataclasses import dataclass
from typing import Any

import numpy as np

MOST_STEPS = 2_000_000  # ten times those of CIFAR-100's training part

_LITERALS = {
    *("BININT", "BININT1", "BININT2", "INT", "LONG", "LONG1", "BINFLOAT", "FLOAT", "NONE"),
    *("SHORT_BINSTRING", "BINSTRING", "STRING", "SHORT_BINUNICODE", "BINUNICODE", "UNICODE"),
    *("SHORT_BINBYTES", "BINBYTES", "BYTEARRAY8"),
}
_ITEMS = {"EMPTY_LIST": 0, "EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_KNOWN = {"_reconstruct", "_frombuffer", "ndarray", "dtype"}


@dataclass(eq=False, repr=False)
class _Call:
    """What the unpickler would have called, and the state that it would have given the result."""

    function: str
    args: Any
    state: Any = None


def unpickled(content: bytes) -> dict[str, Any]:
    """A pickled dict. Tuples become lists, and Python 2's strings become text, a letter for a byte."""
    try:
        items = _run(content).items()
        return {key: _array(value) if isinstance(value, _Call) else value for key, value in items}
    except (LookupError, TypeError, AttributeError, OverflowError):
        raise ValueError("it is not a pickled dict of lists and arrays") from None


def text(value: object) -> str:
    if not isinstance(value, str | bytes):
        raise ValueError(f"it has a {type(value).__name__} in place of a name")
    return value.decode() if isinstance(value, bytes) else value


def _run(content: bytes) -> Any:
    stack: list[Any] = []
    below: list[list[Any]] = []  # the stacks that marks have set aside
    memo: dict[Any, Any] = {}
    for count, (opcode, argument, _) in enumerate(pickletools.genops(content)):
        step = opcode.name
        if count > MOST_STEPS:
            raise ValueError(f"it has more than {MOST_STEPS:,} items")
        if step in _LITERALS:
            stack.append(argument)
        elif step in ("BINPUT", "LONG_BINPUT", "PUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif step in ("BINGET", "LONG_BINGET", "GET"):
            stack.append(memo[argument])
        elif step == "MARK":
            below.append(stack)
            stack = []
        elif step in ("TUPLE", "LIST", "DICT", "APPENDS", "SETITEMS"):
            items, stack = stack, below.pop()
            _collect(stack, step, items)
        elif step not in ("PROTO", "FRAME", "STOP", "READONLY_BUFFER"):
            _combine(stack, step, argument)
    return stack.pop()


def _collect(stack: list[Any], step: str, items: list[Any]) -> None:
    if step in ("TUPLE", "LIST", "DICT"):
        stack.append({} if step == "DICT" else [])
    if step in ("DICT", "SETITEMS"):
        stack[-1].update(zip(map(text, items[::2]), items[1::2], strict=True))
    else:
        stack[-1].extend(items)


def _combine(stack: list[Any], step: str, argument: Any) -> None:
    def take(count: int) -> list[Any]:
        return [stack.pop() for _ in range(count)][::-1]

    if step in _ITEMS:
        stack.append(take(_ITEMS[step]))
    elif step in ("NEWTRUE", "NEWFALSE", "EMPTY_DICT"):
        stack.append({} if step == "EMPTY_DICT" else step == "NEWTRUE")
    elif step in ("APPEND", "SETITEM"):
        _collect(stack, f"{step}S", take(1 if step == "APPEND" else 2))
    elif step in ("GLOBAL", "STACK_GLOBAL"):
        name = argument.replace(" ", ".") if argument else ".".join(map(text, take(2)))
        if name != "_codecs.encode" and not (name.startswith("numpy.") and name.split(".")[-1] in _KNOWN):
            raise ValueError(f"it names {name[:100]}, and Sprat runs no code from files")
        stack.append(name)
    elif step == "REDUCE":
        function, args = take(2)
        # That function is how Python 3 writes bytes for Python 2.
        stack.append(text(args[0]) if function == "_codecs.encode" else _Call(function, args))
    elif step == "BUILD":
        (stack[-1].state,) = take(1)
    else:
        raise ValueError(f"it has the step {step}, and Sprat runs no code from files")


def _array(call: _Call) -> Any:
    if call.state is None:  # protocol 5
        content, dtype, shape, order = call.args
    else:
        _, shape, dtype, is_fortran, content = call.state
        order = "F" if is_fortran else "C"
    kind = text(dtype.state[1]) + text(dtype.args[0])
    if kind[1:] not in {f"{letter}{size}" for letter in "iuf" for size in "1248"}:
        raise ValueError(f"it has an array of {kind[:20]!r}, not of numbers")
    content = content.encode("latin-1") if isinstance(content, str) else content
    return np.frombuffer(content, kind).reshape(shape, order=order)
