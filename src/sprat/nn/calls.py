"""Tracing one call of a layer, whether it is built in, a formula, NumPy code or a user's kernels."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sprat.graph.operations.foreign import InPython, OwnKernels
from sprat.graph.tracing.symbol import MixesSamples, Symbol, symbol, tracing
from sprat.graph.tracing.trace import are_folded, call
from sprat.nn.arguments import fitted


def traced(layer: Any, inputs: Sequence[Any], keywords: Mapping[str, Any], *, is_native: bool = False) -> Any:
    """The native side of a layer in Python is that of its base class."""
    if len(inputs) == 1 and isinstance(inputs[0], tuple) and all(isinstance(x, Symbol) for x in inputs[0]):
        inputs = inputs[0]
    if not layer.is_formula:
        inputs = [symbol(x) for x in inputs if x is not None]
        keywords = {name: symbol(x) for name, x in keywords.items() if x is not None}
    if layer.is_users and not is_native:
        function: Callable[..., Any] = _in_python
    else:
        function = _own_kernels if layer._has_kernels else formula_of
    passes_rows_on = function is formula_of and (layer.is_formula or layer._holds_layers)
    if not passes_rows_on and are_folded(inputs):
        return _on_folded(layer, inputs, keywords)
    return call(layer, partial(function, layer), inputs, keywords)


def formula_of(layer: Any, /, *inputs: Any, **keywords: Any) -> Any:
    function = layer._function_to_trace
    if not layer.is_formula and len(inputs) == 1:
        return function(*inputs, **keywords)
    active = tracing.get()
    assert active
    active.has_users_code |= layer.is_formula
    return function(*fitted(type(layer).__name__, function, inputs, keywords, layer.is_formula), **keywords)


def _in_python(layer: Any, x: Symbol) -> Symbol:
    host = layer._host
    shape = host.output_shape(x.node.shape)
    return x.through(InPython(type(layer).__name__, shape, tuple(host.stand_ins), layer._ending, host))


def _own_kernels(layer: Any, x: Symbol) -> Symbol:
    shape, own = tuple(layer.output_shape(x.node.shape)), tuple(layer.named_parameters().values())
    return x.through(OwnKernels(type(layer).__name__, shape, own, layer._ending, layer))


def _on_folded(layer: Any, inputs: Sequence[Symbol], keywords: Mapping[str, Symbol]) -> Symbol:
    """A layer that works along the last axis takes all rows of a sample at once, and any other one by one."""
    x, *others = *inputs, *keywords.values()
    if any(other.rows != x.rows for other in others):
        raise MixesSamples("Inputs with different numbers of rows a sample", "Reshape them alike.")
    if layer._is_along_last_axis and (x.ndim > 1 or layer._takes_numbers):
        whole = layer(x.unfolded())
    else:
        outputs = []
        for row in range(x.rows):
            named = {name: each.unfolded()[:, row] for name, each in keywords.items()}
            outputs.append(layer(*[each.unfolded()[:, row] for each in inputs], **named))
        whole = np.stack(outputs, axis=1)
    folded: Symbol = whole.folded()
    return folded
