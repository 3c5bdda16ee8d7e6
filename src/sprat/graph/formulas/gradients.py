"""A formula's gradient as another formula, and what that needs the forward pass to keep."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sprat.graph.formulas.functions import FUNCTIONS, is_costly
from sprat.graph.formulas.terms import Term, apply, in_order
from sprat.kernels.activation import Activation


def gradients(seeds: Mapping[Term, Term]) -> dict[Term, Term]:
    """From the gradient of each result, that of every term which has one."""
    found: dict[Term, Term] = {}
    direct: dict[Term, list[Term]] = defaultdict(list, {result: [dy] for result, dy in seeds.items()})
    across: dict[Term, list[Term]] = defaultdict(list)  # for a narrow term, from all along the row
    for term in reversed(in_order(seeds)):
        if across[term]:
            direct[term].append(apply("sum", _total(across[term])))
        if not direct[term]:
            continue
        found[term] = _total(direct[term])
        for arg, slope in zip(term.args, _slopes(term, found[term]), strict=False):
            if slope is not None:
                (across if term.wide and not arg.wide else direct)[arg].append(slope)
    return found


def _total(terms: list[Term]) -> Term:
    return sum(terms[1:], terms[0])


def _slopes(y: Term, dy: Term) -> Sequence[Term | None]:
    if y.name == "sum":
        return [dy]
    if y.name == "max":  # equal values share the gradient
        is_top = apply("equal", y.args[0], y)
        return [apply("where", is_top, dy / apply("sum", is_top), 0)]
    if isinstance(y.setting, Activation):
        return [apply("chain", dy, y.args[0] if y.setting.needs_input else y, y, setting=y.setting)]
    slopes = FUNCTIONS[y.name].slopes if y.args else None
    return slopes(dy, y, *y.args) if slopes else []


def worth_keeping(
    results: Sequence[Term], needed: Iterable[Term], fleeting: Sequence[Term] = ()
) -> list[Term]:
    """The forward terms that `needed` should load and not compute again. Results are among them.

    The argument of a maximum is one, since it must equal the maximum to the last bit. So are
    `fleeting` inputs, which will be gone by then.
    """
    forward = in_order(results)
    cuts = {term for term in forward if term.args and (is_costly(term) or not term.wide)}
    cuts |= {term.args[0] for term in forward if term.name == "max"} | set(results)
    return [term for term in in_order(needed, cuts) if (term in cuts and term.args) or term in fleeting]
