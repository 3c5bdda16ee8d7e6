"""The kernels that run a cell over time. Steps are `[step, group, feature, lane]`.

Each step projects its own input, so the gates never leave the cache, and a chip needs no room for them.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sprat.compiler import ALL, Index, Span, Tensor, blocks, current, even_size, loop, round_up, scratch
from sprat.graph.formulas.cells import CELLS
from sprat.graph.formulas.kernel import arguments, formula
from sprat.graph.formulas.terms import Term
from sprat.kernels.activation import Identity
from sprat.kernels.channels import channel_sums
from sprat.kernels.copy import add, copy, fill
from sprat.kernels.dense import FIRST_CACHE_FLOATS, epilogue
from sprat.kernels.matmul.product import accumulate, assign, matmul

_CHUNK_BYTES = 96 << 10  # of the gates' gradients, which stay in the cache until the weights have had theirs


class Weights(NamedTuple):
    w: Tensor
    u: Tensor
    w_bias: Tensor
    u_bias: Tensor


def _compute(outputs: Sequence[tuple[Tensor, Term]], given: Mapping[Term, Tensor]) -> None:
    formula(*arguments(outputs, given, outputs[0][0].shape, by_rows=False))


def _by_gate(w: Tensor, hidden: int) -> Tensor:
    """As [gate, ..., unit]."""
    return w.reshape(*w.shape[:-1], -1, hidden).move(-2, 0)


def _panel(units: int, width: int) -> int:
    """The units that a register tile takes at once. A chip reads its weights where they lie."""
    lanes = current().target.lanes
    if lanes == 1:
        return units
    sizes = (2 * lanes, 3 * lanes, lanes) if width == 1 else (12, 16, 8)  # the quickest first
    return min(sizes, key=lambda size: round_up(units, size))


def _packed(w: Tensor, panel: int) -> Tensor:
    """`[gate, ..., unit]` as `[gate, panel, ..., unit in it]`. Once here, so that no step packs it anew."""
    units = w.shape[-1]
    if current().target.lanes == 1:
        return w.at(ALL, None)
    whole, rest = divmod(units, panel)
    packed = scratch(w.shape[0], whole + bool(rest), *w.shape[1:-1], panel)
    if rest:
        fill(packed.at(ALL, whole))
        copy(packed.at(ALL, whole, ..., slice(rest)), w.at(..., slice(whole * panel, None)))
    if whole:
        copy(packed.at(ALL, slice(whole)), w.windows(len(w.shape) - 1, panel, panel).move(-2, 1))
    return packed


def _in_panels(x: Tensor, panel: int) -> Tensor:
    return x.windows(len(x.shape) - 2, panel, panel)


def scan(
    states: tuple[Tensor, ...],
    kept: Tensor | None,
    x: Tensor,
    weights: Weights,
    kind: str,
    scales: tuple[Tensor, ...],
    *,
    resumes: bool = False,
) -> None:
    """On a chip, `scales` has one for each column of `u`, and then of `w`, if those are int8.

    The states start from zero, unless it `resumes`.
    """
    cell, (_, groups, hidden, width) = CELLS[kind], states[0].shape
    panel = _panel(hidden, width)
    w, u, w_bias, u_bias = (_packed(_by_gate(each, hidden), panel) for each in weights)
    gates, units = w.shape[0], round_up(hidden, panel)
    scaled = {
        weight: _packed(_by_gate(scale, hidden), panel) for weight, scale in zip((u, w), scales, strict=False)
    }
    if not resumes:
        for state in states:
            fill(state.at(0))
    # A small cell predicts a few samples at a time, which keeps all of a step in the first cache.
    is_small = not kept and w.size + u.size <= FIRST_CACHE_FLOATS
    at_once = max(3, FIRST_CACHE_FLOATS // (3 * gates * units * width)) if is_small else groups
    for own in blocks(groups, even_size(groups, at_once)):
        from_input, from_state = (scratch(gates, own.length, units, width) for _ in range(2))
        for t in loop(x.shape[0]):
            for sums, source, weight, bias in (from_input, x, w, w_bias), (from_state, states[0], u, u_bias):
                outs = [_in_panels(sums, panel)]
                outs += [each.at(ALL, None, ..., None) for each in (bias, scaled.get(weight)) if each]
                matmul("gil,kpic->kgpcl", outs, source.at(t, own), weight, epilogue(Identity()))
            given = {term: state.at(t, own) for term, state in zip(cell.states, states, strict=True)}
            for terms, sums in (cell.from_input, from_input), (cell.from_state, from_state):
                given |= {term: sums.at(k, ALL, slice(hidden)) for k, term in enumerate(terms)}
            outputs = [(state.at(t + 1, own), term) for state, term in zip(states, cell.results, strict=True)]
            if kept:
                outputs += [(kept.at(t, k, own), term) for k, term in enumerate(cell.kept)]
            _compute(outputs, given)


def scan_backward(
    dx: Tensor | None,
    sums: Weights | None,
    dy: Tensor,
    states: tuple[Tensor, ...],
    kept: Tensor,
    x: Tensor,
    weights: Weights,
    kind: str,
) -> None:
    """`dy` is the gradient of each step's first state or, without an axis of steps, of the last one."""
    cell, (_, groups, hidden, width) = CELLS[kind], states[0].shape
    steps, gates, panel = x.shape[0], len(cell.from_input), _panel(hidden, width)
    u = _packed(_by_gate(weights.u, hidden).move(1, -1), panel)
    w = _packed(_by_gate(weights.w, hidden).move(1, -1), x.shape[2]) if dx else None
    # In an LSTM, both sides of a gate have the same gradient.
    sides = {tuple(cell.slopes[term] for term in side): None for side in (cell.from_input, cell.from_state)}
    chunk = _chunk(steps, 4 * len(sides) * gates * states[0].at(0).size)
    dgates = [scratch(gates, chunk, groups, hidden, width) for _ in sides]
    padded = [scratch(groups, round_up(hidden, panel), width) for _ in states]
    carried = [each.at(ALL, slice(hidden)) for each in padded]
    for tensor in *padded, *(sums or ()):
        fill(tensor)
    has_steps = len(dy.shape) == 4
    if not has_steps:
        copy(carried[0], dy)
    for span in blocks(steps, chunk):
        first = Index(steps - span.length) - span.start
        for turn in loop(span.length):
            place = Index(span.length - 1) - turn
            t = first + place
            if has_steps:
                add(carried[0], carried[0], dy.at(t))
            given = dict(zip(cell.seeds, carried, strict=True))
            given |= {term: kept.at(t, k) for k, term in enumerate(cell.kept)}
            for state, before, after in zip(states, cell.states, cell.results, strict=True):
                given |= {before: state.at(t), after: state.at(t + 1)}
            outputs = [
                (d.at(k, place), term)
                for d, side in zip(dgates, sides, strict=True)
                for k, term in enumerate(side)
            ]
            outputs += [
                (d, cell.slopes[s]) for d, s in zip(carried, cell.states, strict=True) if s in cell.slopes
            ]
            _compute(outputs, given)
            product = "kgol,kpoc->gpcl", _in_panels(padded[0], panel), dgates[-1].at(ALL, place), u
            matmul(*product, accumulate if cell.states[0] in cell.slopes else assign)
        own, done = Span(first, span.length), [d.at(ALL, slice(span.length)) for d in dgates]
        if sums:
            _add_gradients(sums, x.at(own), states[0].at(own), done)
        if dx and w:
            matmul("ktgol,koi->tgil", dx.at(own), done[0], w.at(ALL, 0))


def _chunk(steps: int, step_bytes: int) -> int:
    """If possible a length that leaves no remainder to compile code for."""
    most = max(1, min(steps, min(_CHUNK_BYTES, current().target.cache_bytes) // step_bytes))
    return next((n for n in range(most, most // 2, -1) if steps % n == 0), most)


def _add_gradients(sums: Weights, x: Tensor, h: Tensor, dgates: list[Tensor]) -> None:
    hidden = h.shape[2]
    for dw, source, d in (sums.w, x, dgates[0]), (sums.u, h, dgates[-1]):
        matmul("tgil,ktgol->kio", _by_gate(dw, hidden), source, d, accumulate)
    total = scratch(hidden)
    for d in dgates:
        for k in loop(d.shape[0]):
            rows = d.at(k).reshape(1, -1, *d.shape[-2:])
            channel_sums([total], rows.shape, lambda at, rows=rows: [rows[at]])  # type: ignore[misc]
            for bias, side in (sums.w_bias, dgates[0]), (sums.u_bias, dgates[-1]):
                if side is d:
                    add(own := _by_gate(bias, hidden).at(k), own, total)
