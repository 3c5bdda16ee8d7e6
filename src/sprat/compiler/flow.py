"""Loops and branches of the kernel language.

`for i in loop(n)` records a loop, and its body is traced once. `for i in range(n)` unrolls.
Loops with a remainder, such as `lanes` and `blocks`, trace their body once more for it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sprat.compiler.index import Index, Span
from sprat.compiler.ir import BOOL, I64, Value, conform, current, emit


@contextmanager
def _nested(op: str, *args: Value) -> Iterator[Value]:
    function = current()
    node = emit(op, I64, 1, *args, detail=[])
    outer, used = function.body, function.workspace_used
    function.body = node.detail
    yield node
    function.body, function.workspace_used = outer, used


def loop(count: int | Value) -> Iterator[Index]:
    """Count from 0."""
    if isinstance(count, int) and count <= 1:
        yield from [Index()] * count
        return
    with _nested("loop", conform(count, I64, 1)) as counter:
        counter.bounds = (0, count - 1) if isinstance(count, int) else None
        yield Index.of(counter)


def grid(*counts: int | Value) -> Iterator[tuple[Index, ...]]:
    """Nested loops, the last one innermost."""
    if not counts:
        yield ()
        return
    for first in loop(counts[0]):
        for rest in grid(*counts[1:]):
            yield first, *rest


def blocks(count: int, size: int) -> Iterator[Span]:
    """Cover `count` positions with spans of `size`, then a shorter one."""
    for block in loop(count // size):
        yield Span(block * size, size)
    if count % size:
        yield Span(count - count % size, count % size)


def even_size(count: int, most: int, least: int | None = None) -> int:
    """A block size that leaves no remainder, if there is one down to `least` or half of `most`."""
    sizes = range(min(most, count), most // 2 if least is None else least - 1, -1)
    return next((size for size in sizes if count % size == 0), max(min(most, count), 1))


def unrolled(count: int, times: int) -> Iterator[Index]:
    """Count from 0, with the body traced so many times in each turn of the loop."""
    for span in blocks(count, times):
        yield from (Index.of(span.start) + k for k in range(span.length))


def vector_width() -> int:
    """The lanes that a loop begun here can use: one if an enclosing loop has taken them."""
    function = current()
    return 1 if function.vectorised else function.target.lanes


def lanes(count: int) -> Iterator[Index]:
    """Count from 0, a vector at a time. Turns must not depend on each other."""
    function = current()
    outer = function.vectorised
    for span in blocks(count, vector_width()):
        function.vectorised = span.length if span.length > 1 else outer
        yield Index.of(span.start).spread(span.length)
        function.vectorised = outer


def each(shape: Sequence[int]) -> Iterator[tuple[Index, ...]]:
    """Every position of a shape, with the lanes on its last axis that is longer than one."""
    axis = max((axis for axis, extent in enumerate(shape) if extent > 1), default=len(shape) - 1)
    for outer in grid(*shape[:axis]):
        for inner in lanes(shape[axis]):
            yield *outer, inner, *[Index()] * (len(shape) - axis - 1)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    """Run the body only if a single condition holds."""
    with _nested("when", conform(condition, BOOL, 1)):
        yield


@contextmanager
def repeat(condition: Callable[[], Value]) -> Iterator[None]:
    """Run the body for as long as a single condition holds."""
    with _nested("repeat"):
        emit("leave_unless", BOOL, 1, condition())
        yield
