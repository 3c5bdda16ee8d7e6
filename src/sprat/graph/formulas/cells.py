"""Recurrent cells as formulas, with PyTorch's arithmetic and order of gates."""

from collections.abc import Callable, Sequence

from sprat.graph.formulas.gradients import gradients, worth_keeping
from sprat.graph.formulas.terms import Term, activated, leaf
from sprat.graph.variable import made_once
from sprat.kernels.activation import HyperbolicTangent, Logistic

Terms = Sequence[Term]


def _sigmoid(x: Term) -> Term:
    return activated(x, Logistic())


def _tanh(x: Term) -> Term:
    return activated(x, HyperbolicTangent())


def _gru(x: Terms, r: Terms, h: Term) -> Terms:
    reset, update = _sigmoid(x[0] + r[0]), _sigmoid(x[1] + r[1])
    new = _tanh(x[2] + reset * r[2])
    return [new + update * (h - new)]


def _lstm(x: Terms, r: Terms, h: Term, c: Term) -> Terms:
    enter, forget, new, leave = (own + recurrent for own, recurrent in zip(x, r, strict=True))
    c = _sigmoid(forget) * c + _sigmoid(enter) * _tanh(new)
    return [_sigmoid(leave) * _tanh(c), c]


class Cell:
    """`step` gives new states from what the input and the first state add to each gate, and the old ones."""

    def __init__(self, step: Callable[..., Terms], gates: int, states: int) -> None:
        self.from_input, self.from_state = ([leaf() for _ in range(gates)] for _ in range(2))
        self.states, self.seeds = ([leaf() for _ in range(states)] for _ in range(2))
        self.results = step(self.from_input, self.from_state, *self.states)

    @made_once
    def slopes(self) -> dict[Term, Term]:
        """Of the gates and states, given those of the results as `seeds`."""
        found = gradients(dict(zip(self.results, self.seeds, strict=True)))
        leaves = *self.from_input, *self.from_state, *self.states
        return {term: found[term] for term in leaves if term in found}

    @made_once
    def kept(self) -> list[Term]:
        """What the slopes need of each step, beyond its states."""
        gates = [*self.from_input, *self.from_state]
        needed = worth_keeping(self.results, self.slopes.values(), gates)
        return [term for term in needed if term not in self.results]


CELLS = {"gru": Cell(_gru, gates=3, states=1), "lstm": Cell(_lstm, gates=4, states=2)}
