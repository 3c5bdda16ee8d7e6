"""Fitting a layer's inputs to the arguments of its formula."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sprat.graph.tracing.symbol import Untraceable
from sprat.graph.tracing.trace import ONE_MODE


def in_order(function: Callable[..., Any], given: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    """Outside a formula, inputs are known only by their place."""
    bound = inspect.signature(function).bind(*given, **{k: x for k, x in keywords.items() if x is not None})
    inputs = list(bound.args)
    while inputs and inputs[-1] is None:
        inputs.pop()
    if bound.kwargs or any(x is None for x in inputs):
        raise TypeError("Outside a formula, give a layer its inputs in order, and leave out only the last.")
    return inputs


def fitted(
    name: str,
    function: Callable[..., Any],
    inputs: Sequence[Any],
    keywords: Mapping[str, Any],
    takes_tuple: bool,
) -> Sequence[Any]:
    """Several inputs go to as many arguments or, where there is only one, to that as a tuple."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # as for one of NumPy's own functions
        return inputs
    if "training" in signature.parameters:
        raise Untraceable(f"{name} takes an argument `training`. {ONE_MODE}")
    for arguments in (inputs, [tuple(inputs)]) if takes_tuple else (inputs,):
        try:
            signature.bind(*arguments, **keywords)
        except TypeError:
            continue
        return arguments
    given = ", ".join([f"{len(inputs)} input{'s' * (len(inputs) > 1)}", *keywords])
    hint = " Several inputs are a tuple." if len(inputs) == 1 else ""
    raise TypeError(f"{name} takes ({', '.join(signature.parameters)}), but receives {given}.{hint}")
