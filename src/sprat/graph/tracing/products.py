"""NumPy's sums of products."""

import math
import string
from functools import partial
from typing import Any

import numpy as np

from sprat.graph.node import ShapeError
from sprat.graph.operations.dense import Dense
from sprat.graph.operations.einsum import Einsum
from sprat.graph.tracing.arranging import reshape, transpose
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


@rule(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Symbol:
    of_a, of_b = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    first, second = [*string.ascii_lowercase[: np.ndim(a)]], [*string.ascii_uppercase[: np.ndim(b)]]
    for own, other in zip(of_a, of_b, strict=True):
        second[other] = first[own]
    result = [label for label in first + second if (label in first) != (label in second)]
    return _einsum(f"{''.join(first)},{''.join(second)}->{''.join(result)}", a, b)


RULES[np.inner] = lambda a, b: np.tensordot(symbol(a), b, (-1, -1))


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
        raise Untraceable("np.einsum cannot trace a diagonal. Use np.diagonal.")
    labels = [label for _, own in factors for label in own]
    if not arrow:
        unpaired = [label for label in labels if label.isalpha() and labels.count(label) == 1]
        wanted = "..." + "".join(sorted(unpaired))
    dots = max((int(label) for label in labels if label.isdigit()), default=0)
    result = _labels(wanted, len(wanted) - 3 + dots)
    lengths = {
        label: max(x.shape[own.index(label)] for x, own in factors if label in own) for label in labels
    }
    if any(label not in lengths or result.count(label) > 1 for label in result):
        raise ShapeError(f"cannot give the result of the subscripts {subscripts!r}.")
    _check_batches(factors, result)
    x, own = _contracted([_without_ones(*factor) for factor in factors], result)
    return reshape(transpose(x, [own.index(k) for k in result if k in own]), [lengths[k] for k in result])


def _check_batches(factors: list[Labelled], result: list[str]) -> None:
    """They must have one label, which is the result's first and that of no other long axis."""
    batches = {own[0] for x, own in factors if x.batched}
    others = {own[k] for x, own in factors for k in range(x.batched, x.ndim) if x.shape[k] > 1}
    if batches and (batches != set(result[:1]) or batches & others):
        raise MixesSamples("This product", "Keep that axis first in the result, and sum over the others.")


def _without_ones(x: Symbol, own: list[str]) -> Labelled:
    kept = [axis for axis, length in enumerate(x.shape) if length > 1]
    return reshape(x, [x.shape[axis] for axis in kept]), [own[axis] for axis in kept]


def _summed(x: Symbol, own: list[str], needed: set[str]) -> Labelled:
    axes = tuple(axis for axis, label in enumerate(own) if label not in needed)
    return x.sum(axes), [label for label in own if label in needed]


def _size_with(first: Labelled, rest: list[Labelled], result: list[str], number: int) -> int:
    """The values in the product of `first` and `rest[number]`."""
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
