"""A formula as terms. One that is wide differs along a row, and a narrow one has one value for the row."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass

from sprat.kernels.activation import Activation

REDUCTIONS = "sum", "max"


@dataclass(frozen=True, eq=False)
class Term:
    """`name` is that of a function, of a reduction over the row, or "input" or "constant"."""

    name: str
    args: tuple[Term, ...] = ()
    wide: bool = False
    setting: float | Activation | None = None

    def __add__(self, other: Term | float) -> Term:
        return apply("add", self, other)

    def __sub__(self, other: Term | float) -> Term:
        return apply("subtract", self, other)

    def __rsub__(self, other: float) -> Term:
        return apply("subtract", other, self)

    def __mul__(self, other: Term | float) -> Term:
        return apply("multiply", self, other)

    def __truediv__(self, other: Term | float) -> Term:
        return apply("divide", self, other)

    def __neg__(self) -> Term:
        return apply("negative", self)


def leaf(wide: bool = True) -> Term:
    return Term("input", wide=wide)


def number(value: float) -> Term:
    return Term("constant", setting=float(value))


def apply(name: str, *args: Term | float, setting: Activation | None = None) -> Term:
    terms = tuple(arg if isinstance(arg, Term) else number(arg) for arg in args)
    if name == "divide" and terms[0].wide and not terms[1].wide and terms[1].name != "constant":
        return terms[0] * apply("divide", 1, terms[1])  # one division a row
    return Term(name, terms, name not in REDUCTIONS and any(term.wide for term in terms), setting)


def activated(x: Term, activation: Activation) -> Term:
    return apply("activate", x, setting=activation)


def in_order(results: Iterable[Term], known: Container[Term] = ()) -> list[Term]:
    """Each term after its arguments. Those of `known` terms are not followed."""
    found: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in found:
            for arg in () if term in known else term.args:
                visit(arg)
            found[term] = None

    for result in results:
        visit(result)
    return list(found)
