"""The elementwise functions: how a kernel computes each, and its slopes. Names are NumPy's."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sprat.compiler import F32, I32, Value, maximum, minimum, sqrt, where
from sprat.graph.formulas.terms import Term, apply
from sprat.kernels import maths


class Function(NamedTuple):
    arity: int
    compute: Callable[..., Value]
    slopes: Callable[..., Sequence[Term | None]] | None = None  # of dy, y and the arguments
    costly: bool = False  # whether storing a result is quicker than computing it again


def _exp(x: Value) -> Value:
    return where(x > 88.0, math.inf, where(x < -87.0, 0.0, maths.exp(x)))


def _like_log(x: Value, result: Value) -> Value:
    """`result` where x is finite and positive, and elsewhere the logarithm's own answer."""
    return where((x > 0.0) & (x < math.inf), result, where(x.equals(0.0), -math.inf, sqrt(x)))


def _log(x: Value) -> Value:
    return _like_log(x, maths.log(x))


def _power(base: Value, exponent: Value) -> Value:
    """A negative base needs a whole exponent."""
    size = _exp(exponent * _log(where(_trunc(exponent).equals(exponent), abs(base), base)))
    is_negative = (base < 0.0) & (2.0 * _trunc(0.5 * exponent)).differs(exponent)
    return where(exponent.equals(0.0), 1.0, where(is_negative, -size, size))


def _power_slopes(dy: Term, y: Term, base: Term, exponent: Term) -> Sequence[Term]:
    by_exponent = apply("where", apply("equal", base, 0), 0, y * apply("log", base))
    return apply("where", exponent, dy * exponent * apply("power", base, exponent - 1), 0), dy * by_exponent


def _trunc(x: Value) -> Value:
    has_fraction = abs(x) < 2.0**23
    return where(has_fraction, where(has_fraction, x, 0.0).astype(I32).astype(F32), x)


def _extreme(wins: str, choose: Callable[[Value, Value], Value]) -> Function:
    """A NaN on either side stays one. Equal arguments share the gradient, as in PyTorch."""

    def slopes(dy: Term, y: Term, a: Term, b: Term) -> Sequence[Term]:
        shared = apply("where", apply("equal", a, b), dy * 0.5, 0)
        return apply("where", apply(wins, a, b), dy, shared), apply("where", apply(wins, b, a), dy, shared)

    def compute(a: Value, b: Value) -> Value:
        is_number = b.op == "const" and not math.isnan(b.detail)
        return choose(a, b) if is_number else where(b.differs(b), b, choose(a, b))

    return Function(2, compute, slopes)


def _clip_slopes(dy: Term, y: Term, x: Term, low: Term, high: Term) -> Sequence[Term]:
    below, above = apply("less", x, low), apply("greater", apply("maximum", x, low), high)
    inside = apply("where", above, 0, dy)
    return apply("where", below, 0, inside), apply("where", below, inside, 0), apply("where", above, dy, 0)


def _where_slopes(dy: Term, y: Term, condition: Term, *_: Term) -> Sequence[Term | None]:
    return None, apply("where", condition, dy, 0), apply("where", condition, 0, dy)


FUNCTIONS: dict[str, Function] = {
    "positive": Function(1, lambda x: x, lambda dy, y, x: [dy]),
    "stop_gradient": Function(1, lambda x: x),
    "negative": Function(1, operator.neg, lambda dy, y, x: [-dy]),
    "add": Function(2, operator.add, lambda dy, y, a, b: [dy, dy]),
    "subtract": Function(2, operator.sub, lambda dy, y, a, b: [dy, -dy]),
    "multiply": Function(2, operator.mul, lambda dy, y, a, b: [dy * b, dy * a]),
    "divide": Function(2, operator.truediv, lambda dy, y, a, b: [dy / b, -(dy / b * y)]),
    "power": Function(2, _power, _power_slopes, costly=True),
    "sqrt": Function(1, sqrt, lambda dy, y, x: [dy * 0.5 / y]),
    "absolute": Function(1, abs, lambda dy, y, x: [dy * apply("sign", x)]),
    "sign": Function(1, maths.sign),
    "trunc": Function(1, _trunc),
    "exp": Function(1, _exp, lambda dy, y, x: [dy * y], costly=True),
    "expm1": Function(1, maths.expm1, lambda dy, y, x: [dy * (y + 1)], costly=True),
    "log": Function(1, _log, lambda dy, y, x: [dy / x], costly=True),
    "log1p": Function(1, lambda x: _like_log(1.0 + x, maths.log1p(x)), lambda dy, y, x: [dy / (x + 1)], True),
    "sin": Function(1, maths.sin, lambda dy, y, x: [dy * apply("cos", x)], costly=True),
    "cos": Function(1, lambda x: maths.sin(x, 1), lambda dy, y, x: [-(dy * apply("sin", x))], costly=True),
    "maximum": _extreme("greater", maximum),
    "minimum": _extreme("less", minimum),
    "clip": Function(3, lambda x, low, high: minimum(maximum(x, low), high), _clip_slopes),
    "where": Function(3, where, _where_slopes),
    "less": Function(2, operator.lt),
    "less_equal": Function(2, operator.le),
    "greater": Function(2, operator.gt),
    "greater_equal": Function(2, operator.ge),
    "equal": Function(2, Value.equals),
    "not_equal": Function(2, Value.differs),
}


def is_costly(term: Term) -> bool:
    if term.name == "activate":
        return not getattr(term.setting, "fuses", False)
    return term.name in FUNCTIONS and FUNCTIONS[term.name].costly
