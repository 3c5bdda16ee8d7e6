"""A whole training step as one compiled program, from gather to update."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from sprat.arrays import Array, Field
from sprat.compiler import ANY, I64, Executable, Tensor, aligned_zeros, integer, slot, wrap
from sprat.compiler.memory import aligned_copy
from sprat.kernels.augment import output_shape
from sprat.kernels.batch import halt_unless_finite
from sprat.kernels.copy import fill
from sprat.kernels.update import MOST_FACTORS, RATES, Rule, add_squares, clipping_scale, prepare
from sprat.nn.gradients import reduce_gradient, store_gradients
from sprat.nn.graph import Graph
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter
from sprat.train.feed import Stretch
from sprat.train.objective import LoweredLoss, Objective


class Moments:
    """An optimizer's state for one parameter."""

    def __init__(self, parameter: Parameter, steps: int) -> None:
        self.shape = parameter.shape
        self.arrays: list[Array] = []
        self.missed = steps  # the trainer's steps that did not update it, up to `frozen_at`
        self.frozen_at: int | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, arrays=[*map(aligned_copy, state["arrays"])])

    def first(self, count: int) -> list[Array]:
        self.arrays += [aligned_zeros(self.shape) for _ in range(count - len(self.arrays))]
        return self.arrays[:count]


class OptimizerState:
    def __init__(self) -> None:
        self.steps = 0
        self.moments: dict[Parameter, Moments] = {}

    def activate(self, parameters: Sequence[Parameter]) -> None:
        """Note which parameters learn from now on, since Adam's corrections count each one's own steps."""
        for parameter, moments in self.moments.items():
            if moments.frozen_at is not None:
                moments.missed += self.steps - moments.frozen_at
            moments.frozen_at = None if parameter in parameters else self.steps
        self.moments |= {p: Moments(p, self.steps) for p in parameters if p not in self.moments}


class TrainingStep:
    """Its second section halts if a weight is not finite."""

    def __init__(
        self,
        layers: Sequence[Layer],
        stretch: Stretch,
        objective: Objective,
        rule: Rule,
        clip_norm: float | None,
        state: OptimizerState,
        threads: int | None,
    ) -> None:
        fields, transforms = stretch.storage.fields, stretch.transforms
        shape = output_shape(transforms, fields[0].array.shape[1:])
        graph = Graph(layers, shape, stretch.size, training=True, taped=True, threads=threads)
        self.order = slot((ANY,), I64)
        self.source, x = graph.read(fields[0], self.order, transforms)
        z, backward = graph.chain(layers, x)
        self.output_shape = z.shape[1:-1]
        self.in_turn = np.arange(stretch.size, dtype=np.int64)  # the order of a single batch
        self.sample_weights = factors = None
        if stretch.weights is not None:
            self.sample_weights, factors = graph.read(Field(stretch.weights), None, checked=False)
        self.loss = LoweredLoss(objective, graph, z, fields[1], self.order, factors)
        assert self.loss.dz
        backward(self.loss.dz, False)
        self.rates = np.zeros(RATES, np.float32)
        self.settings = np.zeros(MOST_FACTORS, np.float32)
        self.rule = rule
        self.written: list[float] = []
        graph.program.barrier()
        scale = self._lower_clipping(graph, clip_norm) if clip_norm else None
        self._lower_update(graph, rule, state, scale)
        graph.program.pause()
        for parameter in graph.gradients:
            for part in graph.program.parts(parameter.value.size):
                halt_unless_finite(graph.program, wrap(parameter.value).reshape(-1).at(part))
        self.control, self.executable = graph.control, Executable(graph.program)

    def _lower_clipping(self, graph: Graph, limit: float) -> Tensor:
        """The norm needs whole gradients before any is applied, so they go through memory."""
        program = graph.program
        store_gradients(graph)
        graph.gradients = {parameter: wrap(parameter.grad) for parameter in graph.gradients}
        program.barrier()
        squares, scale = program.empty((program.helpers + 1,)), program.empty(())
        program.call(fill, squares)
        for parameter in graph.gradients:
            for thread, part in enumerate(program.parts(parameter.grad.size)):
                program.call(
                    add_squares,
                    squares.at(thread if program.helpers else 0),
                    wrap(parameter.grad).reshape(-1).at(part),
                )
        program.barrier()
        program.call(
            clipping_scale, scale, program.all_shards(squares).reshape(-1), wrap(np.array(limit, np.float32))
        )
        return scale

    def _lower_update(self, graph: Graph, rule: Rule, state: OptimizerState, scale: Tensor | None) -> None:
        program = graph.program
        state.activate(list(graph.gradients))
        by_age = defaultdict(list)
        for parameter in graph.gradients:
            by_age[state.moments[parameter].missed].append(parameter)
        for missed, parameters in by_age.items():
            factors = program.empty((MOST_FACTORS,))
            program.call(
                prepare, factors, wrap(self.rates), wrap(self.settings), graph.batch, integer(missed), rule
            )
            for parameter in parameters:
                slots = tuple(map(wrap, (parameter.value, *state.moments[parameter].first(rule.moments))))
                own = rule.for_shape(parameter.shape)
                reduce_gradient(program, slots, graph.gradients[parameter], factors, own, scale)
        for write_back in graph.after_update:
            program.host(write_back)
