"""A whole training step as one compiled program, from gather to update."""

import numpy as np

from sprat.arrays import Array, Field
from sprat.compiler import ANY, I64, Executable, Program, Tensor, aligned_zeros, slot, wrap
from sprat.compiler.cpus import usable_cpus
from sprat.compiler.runtime import MOST_THREADS
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.estimate import builder_for
from sprat.graph.lowering.gradients import Gradients
from sprat.graph.lowering.layout import Layout
from sprat.graph.rewrites.preparing import lowered
from sprat.kernels.batch import COUNT, SIZE, halt_unless_finite
from sprat.kernels.update import MOST_FACTORS, RATES, Rule
from sprat.nn import Module
from sprat.train.feed import Stretch
from sprat.train.moments import OptimizerState
from sprat.train.objective import Problem
from sprat.train.updating import Update

_WEIGHTS_A_THREAD = 1 << 15


class Totals:
    """The loss, summed over steps. Each shard's row keeps to its own cache lines."""

    def __init__(self, shards: int) -> None:
        self._array: Array = aligned_zeros((shards, 16), np.float64)
        self._losses, self._weights = self._array[:, 0].data, self._array[:, 1].data
        self.tensor = wrap(self._array)

    def take(self) -> tuple[float, float]:
        """The summed loss and its summed weight since the last call."""
        sums = sum(self._losses), self._weights[0]
        self._array.fill(0)
        return sums


class Step:
    """A program that ends in an update. Its second section halts if a weight is not finite."""

    def __init__(
        self,
        builder: Builder,
        gradients: Gradients,
        rule: Rule,
        clip_norm: float | None,
        state: OptimizerState,
    ) -> None:
        self.rule, self.written = rule, list[float]()
        self.rates, self.settings = np.zeros(RATES, np.float32), np.zeros(MOST_FACTORS, np.float32)
        state.activate(gradients)
        slots = {v: tuple(map(wrap, (v.array, *state.moments[v].for_rule(rule)))) for v in gradients}
        missed = {variable: state.moments[variable].missed for variable in gradients}
        Update(rule, wrap(self.rates), wrap(self.settings), clip_norm, slots, missed).lower(
            builder, gradients
        )
        builder.program.pause()
        _halt_unless_finite(builder.program, [wrap(variable.array) for variable in gradients])
        self.control, self.executable = builder.control, Executable(builder.program)


def _halt_unless_finite(program: Program, tensors: list[Tensor]) -> None:
    for tensor in tensors:
        for part in program.parts(tensor.size):
            halt_unless_finite(program, tensor.reshape(-1).at(part))


class TrainingStep(Step):
    def __init__(
        self,
        problem: Problem,
        stretch: Stretch,
        rule: Rule,
        clip_norm: float | None,
        state: OptimizerState,
        threads: int | None,
    ) -> None:
        graph = problem.loss_alone
        builder = builder_for(graph, stretch.size, 3, threads, training=True)
        self.order = slot((ANY,), I64)
        self.in_turn = np.arange(stretch.size, dtype=np.int64)  # the order of a single batch
        first, *others = stretch.storage.fields
        read = [
            builder.read(first, self.order, stretch.transforms),
            *[builder.read(f, self.order) for f in others],
        ]
        self.sources, values = zip(*read, strict=True)
        walk = lowered(builder, graph, values)
        self.sample_weights = factors = None
        if stretch.weights is not None:
            self.sample_weights, factors = builder.read(Field(stretch.weights), None, checked=False)
        self.totals, self.checks = Totals(builder.layout.shards), builder.bad_indices
        walk.backward([problem.lower(builder, walk.outputs[0], walk.outputs[1], self.totals.tensor, factors)])
        if not (gradients := builder.gradients()):
            raise ValueError("The loss depends on no weight that learns, so there is nothing to train.")
        super().__init__(builder, gradients, rule, clip_norm, state)


class UpdateStep(Step):
    """On the gradients that `backward` has set. It halts, and changes nothing, if one is not finite."""

    def __init__(
        self, model: Module, rule: Rule, clip_norm: float | None, state: OptimizerState, threads: int | None
    ) -> None:
        gradients = {variable: wrap(variable.grad) for variable in model.learning()}
        hosts = (layer._host for _, layer in model.walk() if layer.is_users)
        self.hosts = [host for host in hosts if any(variable in gradients for variable in host.stand_ins)]
        wanted = 1 + sum(gradient.size for gradient in gradients.values()) // _WEIGHTS_A_THREAD
        shards = min(wanted, threads or usable_cpus(), MOST_THREADS)
        builder = Builder(Program(shards), Layout(shards, 1, 1))
        builder.control[COUNT] = builder.control[SIZE] = 1
        _halt_unless_finite(builder.program, list(gradients.values()))
        super().__init__(builder, gradients, rule, clip_norm, state)
