"""Calls as keys, so that layers of equal shapes are traced once."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sprat.compiler.kernel import Call
from sprat.compiler.target import Target
from sprat.compiler.tensor import Tensor


class Alike:
    """Equal for all calls with the same code. It keeps none of their arrays alive."""

    def __init__(self, call: Call, target: Target) -> None:
        self.call, self.target = rebased(call, lambda base: None), target
        self._key = call.identity(target), target

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Alike) and self._key == other._key


def rebased(call: Call, change: Callable[[Any], Any]) -> Call:
    """The same call on other memory."""

    def visit(argument: Any) -> Any:
        if isinstance(argument, Tensor):
            return replace(argument, base=change(argument.base))
        if isinstance(argument, tuple):
            return getattr(argument, "_make", tuple)(map(visit, argument))
        return argument

    return Call(call.kernel, *visit(call.args))
