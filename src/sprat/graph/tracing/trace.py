"""Running a function on symbols, and saying where in the user's code it went wrong."""

import hashlib
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from sprat.compiler import Shape
from sprat.graph.node import Graph, Node, ShapeError, Use
from sprat.graph.operations.foreign import Foreign
from sprat.graph.operations.random import Dropout, Noise
from sprat.graph.operations.sources import Constant, Input, Weight
from sprat.graph.tracing.arranging import repeated
from sprat.graph.tracing.symbol import (
    MixesSamples,
    Symbol,
    Trace,
    Untraceable,
    cited,
    is_users,
    symbol,
    tracing,
)
from sprat.graph.variable import Variable

BATCHES = 1019, 1021, 1031, 1033, 1039, 1049  # lengths that no other axis is likely to have
MOST_DEPTH = 64
ONE_MODE = (
    "A formula is the same in training and in prediction. Dropout, BatchNorm and sprat.ops.noise_like follow "
    "the mode by themselves."
)
_IN_NUMPY = {  # for the methods of PyTorch and JAX
    "view": "reshape",
    "permute": "transpose",
    "unsqueeze": "np.expand_dims",
    "expand": "np.broadcast_to",
    "chunk": "np.split",
    "clamp": "clip",
    "gather": "np.take_along_axis",
    "masked_fill": "np.where",
    "detach": "sprat.ops.stop_gradient",
    "at": "np.where or np.concatenate",
}


@contextmanager
def within(trace: Trace | None) -> Iterator[None]:
    token = tracing.set(trace)
    try:
        yield
    finally:
        tracing.reset(token)


def trace(function: Callable[..., Any], shapes: Sequence[Shape]) -> Graph:
    """A user's code is traced for two sizes of a batch, and must give the same graph."""
    batches = list(BATCHES)
    first = _traced_with_next(batches, function, shapes)
    if not first.has_users_code:
        return first
    second = _traced_with_next(batches, function, shapes)
    for node, one, other in zip(second.nodes, _outline(first), _outline(second), strict=False):
        if one != other:
            reader = next((each for each in (node, *second.readers[node]) if each and each.line), node)
            raise Untraceable(
                "The formula changes from one call to the next. It may not depend on the length of a batch, "
                f"or use np.random: for noise there is sprat.ops.noise_like. See {reader.line}"
            )
    return second


def _traced_with_next(batches: list[int], function: Callable[..., Any], shapes: Sequence[Shape]) -> Graph:
    """It passes over a length that another axis turns out to have, which would be taken for the batch's."""
    while True:
        own, is_last = Trace(batches.pop(0)), len(batches) < 2
        try:
            graph = _traced(function, shapes, own)
        except (ValueError, TypeError, IndexError):
            if is_last or not own.is_ambiguous:
                raise
        else:
            if is_last or not own.is_ambiguous:
                return graph


def _traced(function: Callable[..., Any], shapes: Sequence[Shape], own: Trace) -> Graph:
    with within(own):
        inputs = [own.add(Input(shape)) for shape in shapes]
        try:
            result = function(*inputs)
            outputs = [_with_batch(value) for value in (result if isinstance(result, tuple) else [result])]
        except (ValueError, TypeError, IndexError, AttributeError) as error:
            if isinstance(error, AttributeError) and isinstance(error.obj, Symbol):
                remedy = _IN_NUMPY.get(str(error.name), "the functions that docs/formulas.md lists")
                raise Untraceable(
                    f"The method {error.name} cannot be traced. Use {remedy}. See {_place(error)}"
                ) from error
            if isinstance(error, AttributeError) and error.name == "training":
                raise Untraceable(f"{ONE_MODE} See {_place(error)}") from error
            _explain(error)
            raise
    nodes = tuple(x.node for x in inputs), tuple(y.node for y in outputs)
    return Graph(*nodes, isinstance(result, tuple), uses=tuple(own.calls), has_users_code=own.has_users_code)


def _with_batch(y: Symbol) -> Symbol:
    """An output that is the same for all samples, such as a learned spread, is repeated for each."""
    _refuse_folded(y)
    return repeated(y, y.node.shape, 1)


def _refuse_folded(y: Symbol) -> None:
    if y.rows > 1:
        first = next(row for row in y.trace.wholes if y.trace.rows_of(row) == y.rows)
        remedy = f"Reshape it back, as in y.reshape(len(x), {y.rows}, -1). See {first.line}"
        raise MixesSamples(f"An output with {y.rows} rows a sample", remedy)


def _place(error: Exception) -> str:
    frames = [(frame, number) for frame, number in traceback.walk_tb(error.__traceback__) if is_users(frame)]
    own = [(frame, number) for frame, number in frames if "site-packages" not in frame.f_code.co_filename]
    return cited(*(own or frames)[-1]) if frames else ""


def _explain(error: Exception) -> None:
    """Give an error that Sprat has raised its subject, and the user's line."""
    if isinstance(error, ShapeError):
        error.name(error.layer or "The formula")
    *_, (last, _) = traceback.walk_tb(error.__traceback__)
    if not is_users(last) and (place := _place(error)) and place not in str(error) and len(error.args) == 1:
        error.args = (f"{error} See {place}",)


def call(layer: Any, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Trace one call of a layer, and record it as a `Use`. The result is a symbol or a tuple of them."""
    own = tracing.get()
    assert own
    own.tally()
    values = [*args, *keywords.values()]
    inputs = [symbol(value) for value in values if isinstance(value, Symbol)]
    outer = own.uses
    use = Use(layer, outer[0] if outer else None, _nodes(inputs), tuple(keywords))
    if len(use.chain) > MOST_DEPTH:
        raise Untraceable(f"Layers call each other more than {MOST_DEPTH} deep. Does one call itself?")
    own.uses = (use,)
    try:
        result = function(*args, **keywords)
        use.is_tuple = isinstance(result, tuple | list)
        results = list(result) if use.is_tuple else [result]
        if not results or not all(isinstance(y, Symbol | Variable) or hasattr(y, "shape") for y in results):
            if not outer or result is None:
                raise Untraceable(
                    f"{type(layer).__name__} must return an array or a tuple of arrays, not {result!r}."
                )
            use.keywords = None  # what only another formula reads may have any form
            own.calls.append(use)
            return result
        outputs = tuple(map(symbol, results))
    except ShapeError as error:
        error.layer = error.layer or type(layer).__name__
        raise
    finally:
        own.uses = outer
    if len(inputs) < len(values) or are_folded([*inputs, *outputs]):
        use.keywords = None
    if not are_folded(inputs) and not (use.parent and use.parent.layer.is_formula):
        for y in outputs:  # only a formula could unfold it
            _refuse_folded(y)
    use.outputs = _nodes(outputs)
    own.calls.append(use)
    if not use.is_tuple:
        return outputs[0]
    return list(outputs) if outer and isinstance(result, list) else getattr(result, "_make", tuple)(outputs)


def are_folded(values: Iterable[Any]) -> bool:
    return any(isinstance(x, Symbol) and x.rows > 1 for x in values)


def _nodes(values: Sequence[Symbol]) -> tuple[Node, ...]:
    return tuple(x.unfolded().node for x in values)


def _outline(graph: Graph) -> Iterator[Any]:
    numbers = {node: number for number, node in enumerate(graph.nodes)}
    for node in graph.nodes:
        yield _settings(node, {}), [numbers[each] for each in node.inputs], node.shape
    yield [numbers[node] for node in graph.outputs]


def _settings(node: Node, names: Mapping[Variable, str]) -> Any:
    if isinstance(op := node.op, Constant):
        return hashlib.sha256(op.array.tobytes()).hexdigest()
    if isinstance(op, Weight):
        return names.get(op.variable)
    return op.name if isinstance(op, Foreign) else repr(op)


def digest(graph: Graph, names: Mapping[Variable, str]) -> str:
    """Equal for graphs that compute the same, also in another process. Only their draws need one order."""
    known: dict[Node, str] = {}
    turn = 0
    for node in graph.nodes:
        has_turn = isinstance(node.op, Input | Dropout | Noise)
        turn += has_turn
        facts = _settings(node, names), [known[each] for each in node.inputs], node.shape, turn * has_turn
        known[node] = hashlib.sha256(repr(facts).encode()).hexdigest()
    return hashlib.sha256("".join(known[node] for node in graph.outputs).encode()).hexdigest()
