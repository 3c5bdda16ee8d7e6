"""A program in the making, with what operations need to add themselves to it."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from sprat.arrays import Field
from sprat.compiler import (
    ANY,
    F32,
    HALT,
    I64,
    STEP,
    DType,
    Program,
    Shape,
    Tensor,
    Value,
    aligned_zeros,
    integer,
    slot,
    wrap,
)
from sprat.graph.lowering.gradients import Gradients
from sprat.graph.lowering.layout import Layout, framed, is_dense, plain
from sprat.graph.lowering.sums import Sums
from sprat.graph.variable import Variable
from sprat.kernels import batch as batches
from sprat.kernels.augment import Transform, augment, output_shape
from sprat.kernels.copy import copy
from sprat.kernels.lookup import BadIndex


class Builder:
    """A layer's own `lower` method receives one as its `graph`."""

    def __init__(
        self, program: Program, layout: Layout, learning: Collection[Variable] = (), *, training: bool = False
    ) -> None:
        self.program, self.layout, self.learning, self.training = program, layout, learning, training
        self.call = program.call
        # For the work on weights alone, where that is done before the steps.
        self.ahead: Builder | None = None
        self.taped = False  # whether a backward pass follows for the operation being lowered
        control = aligned_zeros((batches.CONTROL_WORDS,), np.int64)
        self.control = control.data
        passed = program.lasting((), I64) if layout.rounds > 1 else None
        self.batch = batches.Batch(wrap(control), STEP, integer(0, layout.shard_size), passed)
        self.sums = Sums(program)
        self.after_update: list[Callable[[int], None]] = []
        self.bad_indices: list[BadIndex] = []
        self.dials: dict[Any, Tensor] = {}
        self._shares: list[tuple[Variable, Tensor]] = []
        self._draws = 0

    def enter(self, node: Any) -> None:
        """The calls that follow are for this node."""

    def empty(self, shape: Shape, dtype: DType = F32, *, batched: bool = True) -> Tensor:
        """An activation whose samples have this shape."""
        groups, width = (self.layout.groups, self.layout.width) if batched else (1, 1)
        return self.program.empty((groups, *shape, width), dtype)

    def like(self, x: Tensor) -> Tensor:
        return self.program.empty(x.shape, x.dtype)

    def dense(self, x: Tensor) -> Tensor:
        """x itself, or a copy if it is a strided view."""
        if is_dense(x):
            return x
        self.call(copy, y := self.like(x), x)
        return y

    def new_draw(self) -> Value:
        """A number that keeps one operation's random draws apart from the others'."""
        self._draws += 1
        return integer(self._draws)

    def dial(self, owner: Any, value: float) -> Tensor:
        """A number that arrives at run time, so that all its values share their code."""
        return self.dials.get(owner) or wrap(np.array(value, np.float32))

    def read(
        self,
        field: Field,
        order: Tensor | None,
        transforms: tuple[Transform, ...] = (),
        *,
        checked: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """A slot for arrays like the field's, and the batch that each step takes from it.

        A value that is not finite halts the run, before the step has changed anything.
        """
        source = field.slot()
        x = self.empty(output_shape(transforms, source.shape[1:]))
        checked &= source.dtype.kind == "f"
        if not transforms:
            self.call(batches.gather, x, source, order, self.batch, field.divisor, HALT if checked else None)
            return source, x
        rows = x if self.layout.width == 1 else self.program.empty(x.move(-1, 1).shape)
        samples = rows.reshape(-1, *x.shape[1:-1])
        self.call(augment, samples, source, order, self.batch, field.divisor, transforms)
        if rows is not x:
            self.call(copy, x, rows.move(1, -1))
        if checked:
            batches.halt_unless_finite(self.program, x)
        return source, x

    def write(self, y: Tensor, dtype: DType = F32) -> Tensor:
        """A slot for the array that receives each sample's y."""
        results = slot((ANY, *y.shape[1:-1]), dtype)
        self.call(batches.scatter, results, y, self.batch)
        return results

    def weight(self, variable: Variable) -> Tensor:
        variable.is_settled = True
        return wrap(variable.array)

    def optional(self, variable: Variable | None) -> Tensor | None:
        return None if variable is None else self.weight(variable)

    def gradient(self, variable: Variable | None) -> Tensor | None:
        """Where a shard puts its share of a gradient, or None. Each call's place is added to the others."""
        if variable is None or variable not in self.learning:
            return None
        self._shares.append((variable, share := self.program.empty(variable.shape)))
        return share

    def gradients(self) -> Gradients:
        """After the backward pass: each shard's share for each variable, or the whole where Python has it."""
        self.sums.add([(variable, framed(share)) for variable, share in self._shares])
        self._shares.clear()
        found = {
            variable: plain(self.dense(gradient)) if isinstance(gradient, Tensor) else gradient
            for variable, gradient in self.sums.waiting.items()
            if isinstance(variable, Variable)
        }
        return self._over_rounds(found, self.batch.passed) if self.batch.passed else found

    def _over_rounds(self, shares: Gradients, passed: Tensor) -> Gradients:
        totals = {}
        for variable, share in shares.items():
            assert isinstance(share, Tensor)
            totals[variable] = total = self.program.lasting(share.shape)
            self.call(batches.add_round, total.reshape(-1), share.reshape(-1), passed)
        samples = integer(self.layout.shards * self.layout.shard_size)
        self.call(batches.next_round, passed, self.batch, samples)
        self.program.repeat_while(passed)
        return totals

    def samples_in(self, step: int) -> int:
        size = self.control[batches.SIZE]
        return min(size, self.control[batches.COUNT] - step * size)
