"""Sums and maxima that work whichever axis has the lanes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from sprat.compiler import F32, DType, Index, Value, Var, constant, current, lanes, maximum, shuffle
from sprat.compiler.ir import conform

Combine = Callable[[Value, Value], Value]


def across_lanes(vector: Value, combine: Combine = Value.__add__) -> Value:
    if vector.width == 1:
        return vector
    half = vector.width // 2
    low, high = shuffle(vector, vector, range(half)), shuffle(vector, vector, range(half, 2 * half))
    result = across_lanes(combine(low, high), combine)
    return combine(result, shuffle(vector, vector, [2 * half])) if vector.width % 2 else result


def lane_sums(vectors: Sequence[Value]) -> Value:
    """The sum of each of up to four vectors, one a lane, for little more than the price of one."""
    width = vectors[0].width
    if len(vectors) == 1:
        return across_lanes(vectors[0])

    def pairs(a: Value, b: Value) -> Value:  # the pattern of x86's and ARM's pairwise add
        evens = [group + pick for group in range(0, width, 4) for pick in (0, 2, width, width + 2)]
        return shuffle(a, b, evens) + shuffle(a, b, [pick + 1 for pick in evens])

    a, b, c, d = [*vectors, *vectors, *vectors][:4]
    sums = pairs(pairs(a, b), pairs(c, d))
    while sums.width > 4:
        half = sums.width // 2
        sums = shuffle(sums, sums, range(half)) + shuffle(sums, sums, range(half, 2 * half))
    return shuffle(sums, sums, range(len(vectors)))


def folds(
    count: int, terms: Callable[[Index], Sequence[Value]], ways: Sequence[tuple[Combine, Value]]
) -> list[Value]:
    """In one loop, combine each of terms(0) to terms(count - 1) in its way, from its neutral value on.

    Inside a vectorised loop each lane has a result of its own. Outside one, the terms are taken
    a vector at a time and a result is a single number.
    """
    outer = current().vectorised
    width = current().target.lanes
    widths = [outer] if outer else sorted({min(width, count), count % width or width})
    partials = [{size: Var(conform(neutral, neutral.dtype, size)) for size in widths} for _, neutral in ways]
    for i in lanes(count):
        for (combine, _), partial, term in zip(ways, partials, terms(i), strict=True):
            running = partial[outer or i.width]
            running.value = combine(running.value, term)
    results = []
    for (combine, _), partial in zip(ways, partials, strict=True):
        first, *rest = (var.value if outer else across_lanes(var.value, combine) for var in partial.values())
        results.append(combine(first, rest[0]) if rest else first)
    return results


def fold(count: int, term: Callable[[Index], Value], combine: Combine, neutral: Value) -> Value:
    return folds(count, lambda i: [term(i)], [(combine, neutral)])[0]


def total(count: int, term: Callable[[Index], Value]) -> Value:
    return fold(count, term, Value.__add__, constant(0.0))


def greatest(count: int, term: Callable[[Index], Value], dtype: DType = F32) -> Value:
    least = -math.inf if dtype.kind == "f" else np.iinfo(dtype).min
    return fold(count, term, lambda best, new: maximum(new, best), constant(least, dtype))
