"""NumPy's sums of products."""

import math
import string
from functools import partial
from typing import Any

import numpy as np

from sprat.graph.node import ShapeError
from sprat.graph.operations.dense import Dense
from sprat.graph.operations.einsum import Einsum
from sprat.graph.tracing.arranging import reshape, sample_axis, sliced, transpose
from sprat.graph.tracing.symbol import RULES, MixesSamples, Symbol, Untraceable, operate, rule, symbol

Labelled = tuple[Symbol, list[str]]  # with a label for each axis, the batch's included


@rule(np.matmul)
def _matmul(first: Any, second: Any) -> Symbol:
    a, b = symbol(first), symbol(second)
    if not b.batched and b.ndim == 2 and a.node.shape[-1:] == b.shape[:1]:
        return operate(Dense(), a, b)
    rows, columns = "i" * (a.ndim > 1), "k" * (b.ndim > 1)
    return _einsum(f"...{rows}j,...j{columns}->...{rows}{columns}", a, b)


@rule(np.dot)
def _dot(a: Any, b: Any) -> Symbol:
    if np.ndim(b) > 2:
        raise Untraceable("np.dot cannot be traced on stacks of matrices. Use @ or np.einsum.")
    return _matmul(a, b) if np.ndim(a) and np.ndim(b) else symbol(a) * b


RULES[np.outer] = lambda a, b: symbol(a).reshape(-1, 1) * symbol(b).reshape(-1)
RULES[np.vecdot] = lambda a, b, axis=-1: (a * b).sum(axis)


@rule(np.cumsum)
def _cumsum(a: Any, axis: int) -> Any:
    sample_axis(a, axis, "np.cumsum")
    for shift in [1 << power for power in range((a.shape[axis] - 1).bit_length())]:
        margins = [(shift * (k == axis % a.ndim), 0) for k in range(a.ndim)]
        a = a + np.pad(sliced(a, axis, slice(-shift)), margins)
    return a


def _labels(subscripts: str, rank: int) -> list[str]:
    """The axes of an ellipsis are numbered from its end, as they broadcast."""
    before, dots, after = subscripts.partition("...")
    count = rank - len(before + after) if dots else 0
    return [*before, *map(str, range(count, 0, -1)), *after]


@rule(np.einsum)
def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Symbol:
    given, arrow, wanted = str(subscripts).replace(" ", "").partition("->")
    values = [symbol(operand) for operand in operands]
    factors = [(x, _labels(own, x.ndim)) for x, own in zip(values, given.split(","), strict=False)]
    if given.count(",") + 1 != len(values) or any(len(own) != x.ndim for x, own in factors):
        raise ShapeError(f"cannot take {', '.join(map(repr, values))} for the subscripts {subscripts!r}.")
    if any(len(set(own)) < len(own) for _, own in factors):
        raise Untraceable("np.einsum cannot trace a diagonal. Multiply by np.eye and sum.")
    labels = [label for _, own in factors for label in own]
    if not arrow:
        wanted = "..." + "".join(
            sorted(label for label in labels if label.isalpha() and labels.count(label) == 1)
        )
    dots = max((int(label) for label in labels if label.isdigit()), default=0)
    result = _labels(wanted, len(wanted) - 3 + dots)
    lengths = {
        label: max(x.shape[own.index(label)] for x, own in factors if label in own) for label in labels
    }
    if any(label not in lengths or result.count(label) > 1 for label in result):
        raise ShapeError(f"cannot give the result of the subscripts {subscripts!r}.")
    batches = {own[0] for x, own in factors if x.batched}
    is_elsewhere = any(
        k in batches and n > 1
        for x, own in factors
        for k, n in list(zip(own, x.shape, strict=True))[x.batched :]
    )
    if batches and (batches != set(result[:1]) or is_elsewhere):
        raise MixesSamples("This product", "Keep that axis first in the result, and sum over the others.")
    x, own = _contracted([_without_ones(*factor) for factor in factors], result)
    return reshape(transpose(x, [own.index(k) for k in result if k in own]), [lengths[k] for k in result])


def _without_ones(x: Symbol, own: list[str]) -> Labelled:
    kept = [axis for axis, length in enumerate(x.shape) if length > 1]
    return reshape(x, [x.shape[axis] for axis in kept]), [own[axis] for axis in kept]


def _summed(x: Symbol, own: list[str], needed: set[str]) -> Labelled:
    return x.sum(tuple(k for k, label in enumerate(own) if label not in needed)), [
        k for k in own if k in needed
    ]


def _size_with(first: Labelled, rest: list[Labelled], result: list[str], number: int) -> int:
    later = {*result, *[label for k, (_, own) in enumerate(rest) if k != number for label in own]}
    lengths = {label: n for x, own in (first, rest[number]) for label, n in zip(own, x.shape, strict=True)}
    return math.prod(n for label, n in lengths.items() if label in later)


def _contracted(factors: list[Labelled], result: list[str]) -> Labelled:
    """From the left, each time with the factor that leaves the smallest result."""
    (x, own), *rest = factors
    while rest:
        best = min(range(len(rest)), key=partial(_size_with, (x, own), rest, result))
        other, others = rest.pop(best)
        later = {*result, *[label for _, labels in rest for label in labels]}
        (x, own), (other, others) = _summed(x, own, later | {*others}), _summed(other, others, later | {*own})
        order = dict.fromkeys([*result, *own, *others])
        kept = [label for label in order if label in later and label in own + others]
        letters = dict(zip(dict.fromkeys(own + others), string.ascii_lowercase, strict=False))
        parts = own[x.batched :], others[other.batched :], kept[x.batched or other.batched :]
        a, b, c = ("".join(map(letters.__getitem__, part)) for part in parts)
        x, own = operate(Einsum(f"{a},{b}->{c}"), x, other), kept
    return _summed(x, own, set(result))
