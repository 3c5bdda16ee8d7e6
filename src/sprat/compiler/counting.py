"""How often each instruction of a kernel runs, without running it."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from sprat.compiler.ir import Function, Value

_PROBES = 128
_UNKNOWN_TURNS = 4
_OPERATIONS: dict[str, Any] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "&": operator.and_, "|": operator.or_},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq},
    **{"!=": operator.ne, "/": operator.floordiv, "%": operator.mod, "where": np.where, "cast": np.asarray},
}


def executed(function: Function, calls: int = 1) -> Iterator[tuple[Value, float]]:
    """Each instruction with its count, or a loop's turns. A number among the parameters counts the calls.

    Counts and conditions that follow from the counters are averaged over probes, each a turn of every
    loop. A condition on data is taken to hold half of the time.
    """
    rng = np.random.default_rng(0)

    def counter(turns: Any) -> Any:
        return ((rng.permutation(_PROBES) + 0.5) / _PROBES * turns).astype(np.int64)

    known = {number: counter(calls) for number in function.parameters if isinstance(number, Value)}

    def value_of(node: Value) -> Any:
        return node.detail if node.op == "const" else known.get(node)

    def walk(body: list[Value], weights: Any) -> Iterator[tuple[Value, float]]:
        times = float(np.mean(weights))
        for node in body:
            args = [value_of(arg) for arg in node.args]
            if node.op in ("loop", "repeat"):
                turns = np.maximum(args[0], 0) if args and args[0] is not None else _UNKNOWN_TURNS
                known[node] = counter(turns)
                yield node, float(np.mean(weights * turns))
                yield from walk(node.detail, weights * turns)
                continue
            yield node, times
            if node.op == "when":
                yield from walk(node.detail, weights * (0.5 if args[0] is None else args[0]))
            elif node.op in _OPERATIONS and node.dtype.kind != "f" and all(arg is not None for arg in args):
                known[node] = _OPERATIONS[node.op](*args)

    return walk(function.body, float(calls))
