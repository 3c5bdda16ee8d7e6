"""A recurrent layer that goes on from hop to hop.

A net that was trained on windows has never met a state older than a window, and loses accuracy on one. So
there are two, which take the same readings: the elder gives the results, and once the younger has seen half
a window, it takes the elder's place and a new one starts from zero.
"""

from dataclasses import dataclass
from typing import NamedTuple

from sprat.compiler import ALL, Shape, Tensor, scratch, when
from sprat.graph.formulas.scan import Weights, scan
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.layout import plain
from sprat.graph.node import Lowered, Node, Op, Tensors, Wanted
from sprat.graph.operations.recurrent import Recurrent
from sprat.kernels.copy import copy, fill

ELDER, YOUNGER = 0, 1


class Memory(NamedTuple):
    states: Tensor  # [the cell's states, ELDER and YOUNGER, unit, 1]
    age: Tensor  # of the younger, in hops
    blind: Tensor  # how many of the window's first readings are missing or unsound


@dataclass(frozen=True, eq=False)
class Carried(Op):
    whole: Recurrent
    memory: Memory
    first: int  # of the window's readings, the first that a hop's columns are made of
    lifetime: int  # hops for which a state is the younger

    def shape(self, *inputs: Node) -> Shape:
        return self.whole.shape(*inputs)

    def multiply_adds(self, node: Node) -> int:
        return 2 * self.whole.multiply_adds(node)

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        weights, scales = Weights(*map(plain, inputs[1:5])), tuple(map(plain, inputs[5:]))
        y = builder.empty(node.shape)
        steps, x = y.reshape(-1, node.shape[-1], 1), inputs[0].at(0)
        builder.call(resume, steps, self.memory.states, x, weights, self.whole.cell, scales)
        builder.call(hand_over, y, self.memory, self.first, self.lifetime)
        return y, lambda dy: []


def resume(
    y: Tensor, states: Tensor, x: Tensor, weights: Weights, cell: str, scales: tuple[Tensor, ...]
) -> None:
    """`y` gets the elder's first state after each step or, with room for one, after the last."""
    steps, shape = x.shape[0], states.shape[1:]
    histories = [states.at(k).broadcast((steps + 1, *shape)) for k in range(states.shape[0])]
    if y.shape[0] > 1:
        histories[0] = scratch(steps + 1, *shape)
        copy(histories[0].at(0), states.at(0))
    both = x.at(ALL, None).broadcast((steps, 2, *x.shape[1:]))
    scan(tuple(histories), None, both, weights, cell, scales, resumes=True)
    copy(y, histories[0].at(slice(-y.shape[0], None), ELDER))
    if y.shape[0] > 1:
        copy(states.at(0), histories[0].at(steps))


def hand_over(y: Tensor, memory: Memory, first: int, lifetime: int) -> None:
    states, age, blind = memory
    age[0] += 1
    with when(age[0] >= lifetime):
        copy(states.at(ALL, ELDER), states.at(ALL, YOUNGER))
        fill(states.at(ALL, YOUNGER))
        age[0] = 0
    with when(blind[0] > first):  # what was made of missing readings must leave no trace
        fill(states)
        fill(y)
        age[0] = 0
