"""The end of a training step: clipping the gradients, and handing each to the optimizer's rule."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sprat.compiler import Program, Tensor, wrap
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.gradients import Gradients, reduce_gradient, store_gradients
from sprat.graph.variable import Variable
from sprat.kernels.copy import fill
from sprat.kernels.update import MOST_FACTORS, Rule, add_squares, clipping_scale, prepare


class Update(NamedTuple):
    rule: Rule
    rates: Tensor
    settings: Tensor
    clip_norm: float | None
    slots: Mapping[Variable, tuple[Tensor, ...]]  # each one's values, then the rule's state for it
    missed: Mapping[Variable, Tensor]  # the steps that have not updated it, if there can be any

    def lower(self, builder: Builder, gradients: Gradients) -> None:
        program, scale = builder.program, None
        program.barrier()
        if self.clip_norm:  # the norm needs whole gradients before any is applied, so they go through memory
            gradients = whole = store_gradients(program, gradients)
            scale = _clipping_scale(program, list(whole.values()), self.clip_norm)
        by_age = defaultdict(list)
        for variable in gradients:
            by_age[self.missed.get(variable)].append(variable)
        for missed, variables in by_age.items():
            factors = program.empty((MOST_FACTORS,))
            program.call(prepare, factors, self.rates, self.settings, builder.batch, missed, self.rule)
            for variable in variables:
                builder.enter(variable)
                rule = self.rule.for_shape(variable.shape)
                reduce_gradient(program, self.slots[variable], gradients[variable], factors, rule, scale)
        for write_back in builder.after_update:
            program.host(write_back)


def _clipping_scale(program: Program, gradients: list[Tensor], limit: float) -> Tensor:
    program.barrier()
    squares, scale = program.empty((program.helpers + 1,)), program.empty(())
    program.call(fill, squares)
    for gradient in gradients:
        for thread, part in enumerate(program.parts(gradient.size)):
            program.call(
                add_squares, squares.at(thread if program.helpers else 0), gradient.reshape(-1).at(part)
            )
    program.barrier()
    program.call(
        clipping_scale, scale, program.all_shards(squares).reshape(-1), wrap(np.array(limit, np.float32))
    )
    return scale
