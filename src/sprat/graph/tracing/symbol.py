"""What a formula computes with while it is traced: it looks like an array, and records a node."""

from __future__ import annotations

import functools
import inspect
import linecache
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NoReturn, TypeVar

import numpy as np

from sprat.arrays import as_float32, as_numbers
from sprat.compiler import Shape
from sprat.compiler.kernel import is_own
from sprat.graph.node import Node, Op, Use
from sprat.graph.operations.elementwise import Broadcast, Map
from sprat.graph.operations.sources import Constant, Input, Weight
from sprat.graph.tracing.folding import for_all_rows
from sprat.graph.tracing.operators import Operators
from sprat.graph.variable import Variable, owner_of

MOST_NODES = 50_000
Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[Any, Callable[..., Any]] = {}
"""For each of NumPy's functions that can be traced, the same on symbols."""


class Untraceable(TypeError):
    """A formula does something that has no place in a graph."""


class MixesSamples(Untraceable):
    def __init__(self, what: str, remedy: str = "Work on the other axes.") -> None:
        super().__init__(f"{what} would mix the samples of a batch, which is axis 0. {remedy}")


@dataclass(eq=False)
class Trace:
    batch: int  # the length that a batch seems to have
    uses: tuple[Use, ...] = ()  # what new nodes come from
    calls: list[Use] = field(default_factory=list)
    weights: dict[Variable, Node] = field(default_factory=dict)
    wholes: dict[Node, Node] = field(default_factory=dict)  # of each row of a folded batch
    has_users_code: bool = False
    is_ambiguous: bool = False  # whether an axis of a sample or a weight is as long as the batch
    count: int = 0

    def add(self, op: Op, *inputs: Node) -> Symbol:
        self.tally()
        line = users_line(sys._getframe()) if self.has_users_code and inputs else ""
        node = Node.of(op, inputs, self.uses, line)
        if self.batch in node.shape and (node.batched or isinstance(op, Weight)):
            self.is_ambiguous = True
        if self.wholes and any(x in self.wholes for x in inputs):
            count, *others = {self.rows_of(x) for x in inputs if x.batched}
            if others:
                remedy = "Reshape them alike, or use np.repeat(a, rows, axis=0)."
                raise MixesSamples("Combining arrays with different numbers of rows a sample", remedy)
            wholes = [self.wholes.get(x, x) for x in inputs]
            self.wholes[node] = Node.of(for_all_rows(node, count), wholes, self.uses, line)
        return Symbol(node, self)

    def rows_of(self, node: Node) -> int:
        """How many rows of axis 0 a sample has. Without a batch, none."""
        return self.wholes[node].shape[0] if node in self.wholes else int(node.batched)

    def rows_in(self, shape: Sequence[int]) -> int:
        """The same for a shape that a formula has made, as in `np.zeros((len(x), 8))`."""
        rows, rest = divmod(shape[0] if shape else 0, self.batch)
        return rows if not rest and rows in (1, *map(self.rows_of, self.wholes)) else 0

    def tally(self) -> None:
        self.count += 1
        if self.count > MOST_NODES:
            raise Untraceable(
                f"The model takes more than {MOST_NODES:,} operations. For long loops, use a GRU or LSTM."
            )


tracing: ContextVar[Trace | None] = ContextVar("trace", default=None)


def is_users(frame: FrameType) -> bool:
    return _is_users_module(frame.f_globals.get("__name__", ""))


@functools.cache
def _is_users_module(name: str) -> bool:
    return name.partition(".")[0] not in ("sprat", "numpy", "contextlib")


def cited(frame: FrameType, number: int) -> str:
    code = linecache.getline(frame.f_code.co_filename, number, frame.f_globals).strip()
    place = f"{frame.f_code.co_filename}:{number}"
    return f"{place} ({code})" if code else place


def users_line(frame: FrameType | None) -> str:
    while frame and not is_users(frame):
        frame = frame.f_back
    return cited(frame, frame.f_lineno) if frame else ""


def rule(*functions: Any) -> Callable[[Rule], Rule]:
    def register(implementation: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def _refusal(message: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise Untraceable(message)

    return refuse


class Symbol(Operators):
    dtype = np.dtype(np.float32)

    def __init__(self, node: Node, trace: Trace) -> None:
        self.node, self.trace = node, trace

    @property
    def batched(self) -> bool:
        return self.node.batched

    @property
    def rows(self) -> int:
        """Of axis 0, for each sample: 0 without a batch, and more than 1 in a folded one."""
        return self.trace.rows_of(self.node)

    @property
    def shape(self) -> Shape:
        return (self.trace.batch * self.rows, *self.node.shape) if self.batched else self.node.shape

    @property
    def ndim(self) -> int:
        return len(self.node.shape) + self.node.batched

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def through(self, op: Op, *others: Any) -> Symbol:
        return operate(op, self, *others)

    def folded(self) -> Symbol:
        """With a sample's first axis, which is longer than 1, merged into the batch's."""
        row = Node.of(Input(self.node.shape[1:]), (), line=users_line(sys._getframe()))
        self.trace.wholes[row] = self.node
        return Symbol(row, self.trace)

    def unfolded(self) -> Symbol:
        return Symbol(self.trace.wholes.get(self.node, self.node), self.trace)

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        """Every value stays a float32. One that becomes an integer loses its fraction."""
        kind = np.dtype(dtype).kind
        if kind == "b":
            return self != 0
        return self if kind == "f" else self.through(Map("trunc"))

    def copy(self) -> Symbol:
        return self

    def __len__(self) -> int:
        if not self.shape:
            raise Untraceable("A single number has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Symbol]:
        if self.batched:
            raise MixesSamples("A loop over an array", "Loop over another axis, as with x[:, t].")
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return RULES[np.ndarray.__getitem__](self, key)

    def __eq__(self, other: object) -> Any:
        return other is not None and RULES[np.equal](self, other)

    def __ne__(self, other: object) -> Any:
        return other is None or RULES[np.not_equal](self, other)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **keywords: Any) -> Any:
        if "out" in keywords:
            raise Untraceable("A traced value cannot be written into an array. Write a = a + b for a += b.")
        return _dispatch(ufunc if method == "__call__" else getattr(ufunc, method), args, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return _dispatch(function, args, keywords)

    __bool__ = _refusal(
        "A formula cannot branch on a value, which is not known yet. Use np.where or np.maximum."
    )
    __float__ = __int__ = item = tolist = _refusal(
        "A traced value is no Python number. Use NumPy's functions on the whole array, as np.exp for "
        "math.exp."
    )
    __array__ = __index__ = _refusal(
        "A traced value cannot become a plain array or index one. To build an array, give np.stack a list. "
        "Use sprat.ops.one_hot(indices, len(table)) @ table in place of table[indices]."
    )
    __setitem__ = _refusal("A traced array cannot be changed in place. Use np.where or np.concatenate.")

    def __repr__(self) -> str:
        return f"<traced {self.node!r}>"


def _name(function: Any) -> str:
    name: str = getattr(function, "__qualname__", function.__name__)
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        name = f"{ufunc.__name__}.{function.__name__}"
    return f"np.{name}" if hasattr(np, name.partition(".")[0]) else name


def _dispatch(function: Any, args: Any, keywords: Any) -> Any:
    if function not in RULES:
        raise Untraceable(
            f"{_name(function)} cannot be traced. Write it with the functions that docs/formulas.md lists, "
            "or with sprat.ops."
        )
    try:
        return RULES[function](*args, **keywords)
    except TypeError:
        signature = inspect.signature(RULES[function])
        try:
            signature.bind(*args, **keywords)
        except TypeError:
            known = ", ".join(signature.parameters)
            message = f"{_name(function)} can be traced only with the arguments ({known})."
            raise Untraceable(message) from None
        raise


def symbol(value: Any) -> Symbol:
    """A traced value, a variable, or numbers that become a constant."""
    trace = tracing.get()
    if trace is None or (isinstance(value, Symbol) and value.trace is not trace):
        raise Untraceable(
            "This value was traced in an earlier call. Compute it again, or return it as an output."
        )
    if isinstance(value, Symbol):
        return value
    if isinstance(value, Variable):
        if value not in trace.weights:
            trace.weights[value] = trace.add(Weight(value)).node
        return Symbol(trace.weights[value], trace)
    if isinstance(value, np.ndarray) and (owner := owner_of(value)):
        if value.shape != owner.shape or value.strides != owner.array.strides:
            raise Untraceable(
                "This array is a view of a weight, and would stay as it is now. Read the weight inside the "
                "formula, as in self.layer.weight.T."
            )
        return symbol(owner)
    array = as_numbers(value, "A constant")
    if (rows := trace.rows_in(array.shape)) and (array == array[0]).all():  # as in np.zeros((len(x), 8))
        return for_each_row(array[0], array.shape[1:], rows)
    return trace.add(Constant(np.asarray(as_float32(array), order="C")))


def for_each_row(value: Any, lengths: Shape, rows: int) -> Symbol:
    """A value without a batch, as one whose samples have `rows` rows of `lengths`."""
    if rows == 1:
        return operate(Broadcast(lengths, batched=True), value)
    return for_each_row(value, (rows, *lengths), 1).folded()


def operate(op: Op, *values: Any) -> Symbol:
    nodes = [symbol(value).node for value in values]
    trace = tracing.get()
    assert trace
    if op.has_formula and not is_own(type(op)):  # a model file could not name it
        Node.of(op, nodes)  # which checks the shapes
        y: Symbol = op.formula(*map(symbol, values))
        return y
    return trace.add(op, *nodes)
