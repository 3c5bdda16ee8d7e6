"""A formula and its gradient as one kernel call each."""

import math
from collections.abc import Mapping, Sequence

from sprat.compiler import ALL, Program, Shape, Tensor
from sprat.graph.formulas.gradients import gradients, worth_keeping
from sprat.graph.formulas.kernel import arguments, formula
from sprat.graph.formulas.terms import Term, leaf
from sprat.graph.lowering.builder import Builder
from sprat.graph.node import Backward

_SHARED_VALUES = 2048  # fewer take less time than a barrier


def _call_helped(
    program: Program,
    outputs: list[tuple[Tensor, Term]],
    given: dict[Term, Tensor],
    domain: Shape,
    by_rows: bool,
) -> None:
    """Helpers share the rows as they share a product's, so most values stay with the core that made them."""
    axis = next((axis for axis, extent in enumerate(domain[:-2]) if extent > program.helpers), None)
    if not program.helpers or axis is None or math.prod(domain) < _SHARED_VALUES:
        program.call(formula, *arguments(outputs, given, domain, by_rows))
        return

    def cut(tensor: Tensor, part: slice) -> Tensor:
        return tensor.at(*[ALL] * axis, part) if tensor.shape[axis] > 1 else tensor

    for part in program.helped(domain[axis]):
        own_outputs = [(cut(y, part), term) for y, term in outputs]
        own_given = {term: cut(x, part) for term, x in given.items()}
        own_domain = *domain[:axis], part.stop - part.start, *domain[axis + 1 :]
        program.call(formula, *arguments(own_outputs, own_given, own_domain, by_rows))


def lower_formula(
    builder: Builder,
    y: Tensor,
    result: Term,
    inputs: Mapping[Term, Tensor],
    wanted: Sequence[bool],
    columns: int,
) -> Backward:
    """Rows have `columns` values. Given 0, the formula has no narrow terms and so no need of rows."""
    rank = max(len(y.shape), 3)

    def aligned(tensor: Tensor) -> Tensor:
        return tensor.at(ALL, *[None] * (rank - len(tensor.shape)))

    y, given = aligned(y), {term: aligned(tensor) for term, tensor in inputs.items()}
    domain = (*y.shape[:-2], columns or y.shape[-2], y.shape[-1])
    seed = leaf(result.wide)
    found = gradients({result: seed}) if any(wanted) else {}
    slopes = [found.get(term) if wants else None for term, wants in zip(inputs, wanted, strict=True)]
    kept = {
        term: builder.program.empty(domain if term.wide else (*domain[:-2], 1, domain[-1]))
        for term in worth_keeping([result], filter(None, slopes))
        if term is not result
    }
    outputs = [(y, result), *[(tensor, term) for term, tensor in kept.items()]]
    _call_helped(builder.program, outputs, given, domain, bool(columns))

    def backward(original: Tensor) -> list[Tensor | None]:
        dy = aligned(original)
        places: dict[tuple[Term, Shape], Tensor] = {}
        keys = [(slope, x.shape) for slope, x in zip(slopes, given.values(), strict=True)]
        is_free = builder.sums.is_free(dy) and dy.shape == domain and (seed, dy.shape) not in keys
        for slope, shape in keys:
            if slope and (slope, shape) not in places and (slope, shape) != (seed, dy.shape):
                in_place = is_free and shape == domain
                places[slope, shape] = dy if in_place else builder.program.empty(shape)
                is_free &= not in_place
        if places:
            outputs = [(tensor, slope) for (slope, _), tensor in places.items()]
            known = {**kept, result: y, **given, seed: dy}
            builder.call(formula, *arguments(outputs, known, domain, bool(columns)))
        return [
            places.get((slope, shape), dy).reshape(*x.shape) if slope else None
            for (slope, shape), x in zip(keys, inputs.values(), strict=True)
        ]

    return backward
