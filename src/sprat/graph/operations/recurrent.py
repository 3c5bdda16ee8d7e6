"""A recurrent layer: one kernel that loops over time, and one that loops back."""

from dataclasses import dataclass

from sprat.compiler import ALL, Shape, Tensor
from sprat.graph.formulas.cells import CELLS
from sprat.graph.formulas.scan import Weights, scan, scan_backward
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.layout import framed, plain
from sprat.graph.node import Lowered, Node, Op, ShapeError, Tensors, Wanted, check_size


@dataclass(frozen=True)
class Recurrent(Op):
    """Takes x, the weight, the recurrent weight and their two biases. It starts from states of zero.

    Int8 weights bring their scales too, as `scan` takes them.
    """

    cell: str  # one of CELLS
    sequence: bool  # whether it gives every step's state, or the last
    reverse: bool = False
    needs_batch = True

    def shape(self, x: Node, w: Node, u: Node, *_: Node) -> Shape:
        if len(x.shape) != 2 or x.shape[1] != w.shape[0]:
            raise ShapeError(f"takes samples of (time, {w.shape[0]}) but receives the shape {x.shape}.")
        check_size((x.shape[0], u.shape[1]), "keeps gates")
        return (x.shape[0], u.shape[0]) if self.sequence else (u.shape[0],)

    def multiply_adds(self, node: Node) -> int:
        x, w, u, *_ = node.inputs
        return x.shape[0] * (w.size + u.size)

    def kept_values(self, node: Node) -> int:
        x, cell = node.inputs[0], CELLS[self.cell]
        return x.size + x.shape[0] * node.shape[-1] * (len(cell.kept) + len(cell.states))

    def weights_reread(self, node: Node) -> int:
        return self.multiply_adds(node)

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        program, cell, weights = builder.program, CELLS[self.cell], Weights(*map(plain, inputs[1:5]))
        x = self._by_time(inputs[0])
        steps, state = x.shape[0], (x.shape[1], node.shape[-1], x.shape[3])

        def history(is_needed: bool) -> Tensor:
            """A state before each step and after the last. One that nobody reads again stays in one place."""
            return program.empty((steps + 1 if is_needed else 1, *state)).broadcast((steps + 1, *state))

        states = tuple(history(builder.taped or (self.sequence and k == 0)) for k in range(len(cell.states)))
        kept = program.empty((steps, len(cell.kept), *state)) if builder.taped else None
        program.call(scan, states, kept, x, weights, self.cell, tuple(map(plain, inputs[5:])))

        def backward(dy: Tensor) -> list[Tensor | None]:
            assert kept
            dx = builder.like(inputs[0]) if wanted[0] else None
            sums = Weights(*map(builder.like, weights)) if any(wanted[1:]) else None
            dy = self._by_time(dy) if self.sequence else dy
            program.call(
                scan_backward, dx and self._by_time(dx), sums, dy, states, kept, x, weights, self.cell
            )
            return [dx, *map(framed, sums or ())]

        if not self.sequence:
            return states[0].at(steps), backward
        return self._in_order(states[0].at(slice(1, None))).move(0, 1), backward

    def _in_order(self, steps: Tensor) -> Tensor:
        return steps.at(slice(None, None, -1) if self.reverse else ALL)

    def _by_time(self, x: Tensor) -> Tensor:
        """As [step, group, feature, lane], in the order in which the steps are taken."""
        return self._in_order(x.move(1, 0))
