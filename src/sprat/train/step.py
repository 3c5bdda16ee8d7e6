"""A whole training step as one compiled program, from gather to update."""

import itertools
import math
from typing import Self

import numpy as np

from sprat.arrays import Array, Field
from sprat.compiler import ANY, I64, Program, Tensor, aligned_zeros, slot, wrap
from sprat.compiler.cpus import usable_cpus
from sprat.compiler.runtime import MOST_THREADS
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.estimate import Estimate
from sprat.graph.lowering.gradients import Gradients
from sprat.graph.lowering.layout import Layout
from sprat.graph.operations.foreign import runs_python
from sprat.graph.rewrites.preparing import lowered
from sprat.graph.running.compiled import Compiled
from sprat.graph.running.likeness import Likeness
from sprat.graph.variable import Variable
from sprat.kernels.batch import COUNT, DONE, LEFT, SIZE, halt_unless_finite, next_epoch
from sprat.kernels.update import MOST_FACTORS, RATES, Rule
from sprat.nn import Module
from sprat.train.feed import Stretch
from sprat.train.moments import OptimizerState
from sprat.train.objective import Problem
from sprat.train.updating import Update

MOST_EPOCHS = 256  # in one stretch
_WEIGHTS_A_THREAD = 1 << 15
_LOWERING_CYCLES = 1e8  # to make a program whose kernels are in the cache
_RUN_CYCLES = 5e5  # for Python to start one more run, with room to spare


class Totals:
    """The loss, summed over steps. Each shard's row keeps to its own cache lines."""

    def __init__(self, shards: int) -> None:
        self.array: Array = aligned_zeros((shards, 16), np.float64)
        self._losses, self._weights = self.array[:, 0].data, self.array[:, 1].data

    def take(self) -> tuple[float, float]:
        """The summed loss and its summed weight since the last call."""
        sums = sum(self._losses), self._weights[0]
        self.array.fill(0)
        return sums


class Epochs:
    """Lets a program of one shard run on into further epochs, which spares short ones Python's time."""

    def __init__(self) -> None:
        self.counts, self.losses = np.zeros(3, np.int64), np.empty(MOST_EPOCHS)

    def begin(self, stretch: Stretch) -> int:
        """Returns the samples in one epoch."""
        batches = -(-len(stretch.samples) // stretch.size) // stretch.epochs
        count = len(stretch.samples) - (stretch.epochs - 1) * batches * stretch.size
        self.counts[:] = stretch.epochs - 1, 0, count
        return count

    def end(self) -> list[float]:
        """The mean loss of each epoch that was followed by another."""
        self.counts[LEFT] = 0
        return list(self.losses[: self.counts[DONE]].tolist())


def mean_loss(summed: float, weight: float) -> float:
    return summed / weight if weight else 0.0


class Step(Compiled):
    """A program that ends in an update."""

    def _make_numbers(self) -> None:
        self.written: list[float] = []
        self.rates, self.settings = np.empty(RATES, np.float32), np.zeros(MOST_FACTORS, np.float32)

    def _lower_update(
        self,
        builder: Builder,
        gradients: Gradients,
        rule: Rule,
        clip_norm: float | None,
        state: OptimizerState,
    ) -> None:
        self.rule = rule
        self._make_numbers()
        state.activate(gradients)
        arrays = zip(gradients, state.arrays_for(list(gradients), rule), strict=True)
        slots = {variable: tuple(map(wrap, (variable.array, *own))) for variable, own in arrays}
        groups = state.by_age(gradients)
        self.missed = np.array(list(groups), np.int64)
        places = [wrap(self.missed).at(number) for number in range(len(groups))]
        missed = {each: place for place, group in zip(places, groups.values(), strict=True) for each in group}
        Update(rule, wrap(self.rates), wrap(self.settings), clip_norm, slots, missed).lower(
            builder, gradients
        )


def _lower_check(program: Program, gradients: Gradients) -> None:
    """A second section, which halts if a weight is not finite."""
    program.pause()
    _halt_unless_finite(program, [wrap(variable.array) for variable in gradients])


def _halt_unless_finite(program: Program, tensors: list[Tensor]) -> None:
    for tensor in tensors:
        for part in program.parts(tensor.size):
            halt_unless_finite(program, tensor.reshape(-1).at(part))


class TrainingStep(Step):
    def __init__(
        self,
        problem: Problem,
        stretch: Stretch,
        capacity: int,
        rule: Rule,
        clip_norm: float | None,
        state: OptimizerState,
        threads: int | None,
        likeness: Likeness | None,
    ) -> None:
        graph = problem.loss_alone
        self._estimate = Estimate(graph, 3, threads)
        # Class weights are summed over the whole batch before the loss.
        builder = self._estimate.builder(
            capacity, graph.learning, training=True, in_rounds=not problem.class_weights
        )
        self._layout = builder.layout
        self._waits: dict[int, float] = {}
        self._begin(builder, likeness)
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
        self.totals, self.epochs = Totals(builder.layout.shards), Epochs()
        totals, program = wrap(self.totals.array), builder.program
        walk.backward([problem.lower(builder, walk.outputs[0], walk.outputs[1], totals, factors)])
        if not (gradients := builder.gradients()):
            raise ValueError("The loss depends on no weight that learns, so there is nothing to train.")
        self._lower_update(builder, gradients, rule, clip_norm, state)
        self.joins_epochs = program.shards + program.helpers == 1 and not runs_python(graph)
        if self.joins_epochs:
            counts, losses = wrap(self.epochs.counts), wrap(self.epochs.losses)
            program.call(next_epoch, counts, losses, totals.at(0), builder.batch)
        _lower_check(program, gradients)
        self._learning = [k for k, v in enumerate(likeness.variables) if v in gradients] if likeness else []
        self._keeps_gradients = clip_norm is not None
        self._link(builder, likeness, self._own(self._learners(likeness), state) if likeness else ())

    def epochs_to_wait(self, samples: int) -> float:
        """Until last batches of so few samples have wasted the time that a program for them takes to make."""
        if samples not in self._waits:
            spare = self._estimate.spare_cycles(self._layout, samples) if samples else 0
            self._waits[samples] = _LOWERING_CYCLES / spare if spare > _RUN_CYCLES else math.inf
        return self._waits[samples]

    def _learners(self, likeness: Likeness) -> list[Variable]:
        return [likeness.variables[number] for number in self._learning]

    def _own(self, learners: list[Variable], state: OptimizerState) -> list[Array]:
        own = [self.rates, self.settings, self.totals.array, self.epochs.counts, self.epochs.losses]
        own += itertools.chain(*state.arrays_for(learners, self.rule))
        return own + [variable.grad for variable in learners if self._keeps_gradients]

    def copied_for(self, likeness: Likeness, state: OptimizerState) -> Self:
        """Of one from the shelf."""
        state.activate(dict.fromkeys(learners := self._learners(likeness)))
        self._make_numbers()
        self.totals, self.epochs = Totals(len(self.totals.array)), Epochs()
        self._relink(likeness, self._own(learners, state))
        return self


class UpdateStep(Step):
    """On the gradients that `backward` has set. It halts, and changes nothing, if one is not finite."""

    def __init__(
        self,
        model: Module,
        variables: list[Variable],
        rule: Rule,
        clip_norm: float | None,
        state: OptimizerState,
        threads: int | None,
    ) -> None:
        self.variables = variables
        gradients = {variable: wrap(variable.grad) for variable in variables}
        hosts = (layer._host for _, layer in model.walk() if layer.is_users)
        self.hosts = [host for host in hosts if any(variable in gradients for variable in host.stand_ins)]
        wanted = 1 + sum(gradient.size for gradient in gradients.values()) // _WEIGHTS_A_THREAD
        shards = min(wanted, threads or usable_cpus(), MOST_THREADS)
        builder = Builder(Program(shards), Layout(shards, 1, 1))
        builder.control[COUNT] = builder.control[SIZE] = 1
        _halt_unless_finite(builder.program, list(gradients.values()))
        self._lower_update(builder, gradients, rule, clip_norm, state)
        _lower_check(builder.program, gradients)
        self._link(builder, None)
