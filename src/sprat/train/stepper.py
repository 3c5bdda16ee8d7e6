"""Running training steps: finding the compiled program, feeding it, and explaining why it halted."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from sprat.arrays import Array, Storage
from sprat.compiler.interleaving import Work
from sprat.compiler.kernel import is_plain
from sprat.compiler.runtime import HALTED
from sprat.graph.running.faults import Diverged, refuse_batch
from sprat.graph.running.likeness import SHELF, Likeness, likeness_of_graph
from sprat.graph.running.programs import Programs, Revisions, form_of
from sprat.graph.running.runner import Shapes
from sprat.graph.variable import Variable
from sprat.kernels.batch import COUNT, KEY, SEED, SIZE, STEPS_BEFORE
from sprat.kernels.update import RATES, Averaging, Rule
from sprat.nn import Module
from sprat.nn.layers.activations import rounding_clips
from sprat.nn.likeness import likeness_of
from sprat.nn.saving import graph_digest, has_formulas
from sprat.randomness import Stream, derive
from sprat.train.feed import Stretch
from sprat.train.moments import OptimizerState
from sprat.train.objective import SMOOTHING, Objective, Outputs, Problem
from sprat.train.optimizers import Optimizer
from sprat.train.referee import Referee
from sprat.train.schedules import rates
from sprat.train.step import Step, TrainingStep, UpdateStep


class Stepper:
    def __init__(
        self,
        model: Module,
        objective: Objective,
        threads: int | None,
        seed: int,
        clip_norm: float | None,
        ema: float | None,
    ) -> None:
        self.model, self.objective, self.threads = model, objective, threads
        self.clip_norm, self.ema = clip_norm, ema
        self.state, self.revisions = OptimizerState(), Revisions(model._revisions)
        self.programs: Programs[TrainingStep] = Programs(self.revisions)
        self._updates: Programs[UpdateStep] = Programs(self.revisions)
        self._learning: Programs[list[Variable]] = Programs(self.revisions)
        self._problems: Programs[Problem] = Programs(self.revisions)
        self._likenesses: Programs[tuple[Likeness | None]] = Programs(self.revisions)
        self._last: Step | None = None
        self._dropout_key = derive(seed, Stream.DROPOUT)

    def problem(self, shapes: Shapes, storage: Storage) -> Problem:
        """`shapes` are those of the inputs after any transforms."""
        targets = _target_shapes(storage)
        return self._problems.get(
            (shapes, targets), lambda: self.objective.problem(self.model, shapes, targets)
        )

    def outputs(self, shapes: Shapes) -> Outputs:
        if self.model.input_shape is None:
            self.model._predictor.last_shapes = shapes
        return SHELF.get(
            self.of_layers(), (Outputs, shapes), lambda: Outputs.of(self.model._predictor.graph(shapes))
        )

    def check(self, shapes: Shapes, storage: Storage, numbers: Any = 0) -> None:
        """That inputs and targets fit the model and the loss. The first ones decide a function's task."""
        outputs = self.outputs(shapes)
        self.objective = objective = self.objective.for_data(outputs, storage)
        objective.check(outputs, storage, numbers)
        question = objective.form, shapes, _target_shapes(storage)
        SHELF.get(self.of_layers(), question, lambda: bool(self.problem(shapes, storage)))

    def of_layers(self) -> Likeness | None:
        """That of the model with its loss, unless a user has written a part of either."""
        if (known := self._likenesses.find(None)) is None:
            likeness = None if callable(self.objective.loss) else likeness_of(self.model)
            known = self._likenesses.keep(None, (likeness,))
        return known[0]

    def likeness(self, shapes: Shapes, storage: Storage) -> Likeness | None:
        """To find a program on the shelf by."""
        return self._with_smoothing(
            self.of_layers() or likeness_of_graph(self.problem(shapes, storage).graph)
        )

    def to_compile(self, shapes: Shapes, storage: Storage) -> tuple[Problem, Likeness | None]:
        """Both of one moment: an array of a layer's settings may have been written to since either."""
        if not self.of_layers():
            return self.problem(shapes, storage), self.likeness(shapes, storage)
        problem = self.objective.problem(self.model, shapes, _target_shapes(storage))
        return problem, self._with_smoothing(likeness_of(self.model))

    def _with_smoothing(self, likeness: Likeness | None) -> Likeness | None:
        if likeness:
            likeness.dials[SMOOTHING] = self.objective.smoothing
        return likeness

    @property
    def has_formulas(self) -> bool:
        return callable(self.objective.loss) or has_formulas(self.model)

    def retrace(self) -> None:
        """A formula may have read more than its watch follows, such as a large array."""
        for (shapes, targets), old in self._problems.items():
            if not old.graph.has_users_code:
                continue
            new = self.objective.problem(self.model, shapes, targets)
            if graph_digest(self.model, new.graph) != graph_digest(self.model, old.graph):
                self.model._note_change()
                break

    def run(
        self,
        stretch: Stretch,
        optimizer: Optimizer,
        fit: range,
        advance: Callable[[int], Any] | None,
        losses: list[float],
        referee: Referee | None = None,
    ) -> Work[tuple[float, float]]:
        """Train on data that has been checked. Returns the summed loss and its summed weight.

        Of several epochs, these are the last one's. The mean losses of the others are added to `losses`.
        """
        step = self.compiled(stretch, optimizer)
        whole, rest = divmod(len(stretch.samples), stretch.size)
        steps = range(stretch.first_step, whole + (rest > 0))
        if stretch.earlier_epochs < step.epochs_to_wait(rest):
            return (yield from self._run(step, stretch, steps, optimizer, fit, advance, losses, referee))
        summed = weight = 0.0
        for own, part in (step, steps[:-1]), (self.compiled(stretch, optimizer, rest), steps[-1:]):
            loss, mass = yield from self._run(own, stretch, part, optimizer, fit, advance, losses, None)
            summed, weight = summed + loss, weight + mass
        return summed, weight

    def _run(
        self,
        step: TrainingStep,
        stretch: Stretch,
        steps: range,
        optimizer: Optimizer,
        fit: range,
        advance: Callable[[int], Any] | None,
        losses: list[float],
        referee: Referee | None,
    ) -> Work[tuple[float, float]]:
        storage, count = stretch.storage, len(stretch.samples)
        before = self._load(step, optimizer, steps.start)
        executable, control = step.executable, step.control
        control[COUNT] = step.epochs.begin(stretch) if stretch.epochs > 1 else count
        control[KEY] = stretch.key
        for source, field in zip(step.sources, storage.fields, strict=True):
            executable.bind(source, field.array)
        executable.bind(step.order, np.ascontiguousarray(storage.locate(stretch.samples)))
        if step.sample_weights and stretch.weights is not None:
            executable.bind(step.sample_weights, stretch.weights)
        if referee:
            referee.begin(steps.stop // stretch.epochs, stretch.epochs)
        try:
            for start, stop in executable.paced(steps.start, steps.stop, RATES):
                lr = rates(optimizer.lr, range(before + start, before + stop), fit)
                step.rates[start % RATES : start % RATES + stop - start] = lr
                run = executable.about_to_run(start, stop)
                try:
                    if (yield referee.around(run) if referee else run):
                        if referee and not run.table[HALTED]:
                            referee.has_stopped = True
                            break
                        self._explain_halt(stretch, step, before)
                finally:  # Ctrl-C strikes as the native code returns, with its steps done
                    self.state.steps = before + min(max(executable.reached, start), stop)
                if advance:
                    advance(stop - start)
        finally:
            executable.release()
            sums = step.totals.take()
            if stretch.epochs > 1:
                losses += step.epochs.end()
            if referee:
                referee.end()
        return sums

    def run_one(
        self, step: TrainingStep, optimizer: Optimizer, arrays: Sequence[Array], batch: Callable[[], Stretch]
    ) -> tuple[float, float]:
        """As `run` for a single batch, with the least Python possible. `batch` is needed only to explain."""
        executable, lr, before = step.executable, optimizer.lr, self._load(step, optimizer, 0)
        step.control[COUNT] = len(arrays[0])
        step.rates[:1] = lr if type(lr) is float else rates(lr, range(before, before + 1), None)
        for number, source in enumerate(step.sources):
            executable.bind(source, arrays[number])
        executable.bind(step.order, step.in_turn)
        try:
            if executable.run():
                self._explain_halt(batch(), step, before)
        finally:
            self.state.steps = before + min(executable.reached, 1)
            executable.release()
            sums = step.totals.take()
        return sums

    def update(self, optimizer: Optimizer) -> None:
        """As in PyTorch, a weight without a gradient neither decays nor moves on by its momentum."""
        rule, step = self.rule(optimizer), self._updates.find(None)
        variables = [each for each in self._learning.get(None, self._prepare_learning) if each.has_gradient()]
        if not (step and step is self._last and step.rule == rule and step.variables == variables):
            step = self._updates.keep(None, self._update_of(variables, rule))
        before = self._load(step, optimizer, 0)
        step.rates[:1] = rates(optimizer.lr, range(before, before + 1), None)
        for host in step.hosts:
            host.take_gradients()
        if step.executable.run():
            raise _diverged(f"A gradient is not finite at step {before + 1}")
        self.state.steps += 1
        for host in step.hosts:
            host.write_back(0)

    def _update_of(self, variables: list[Variable], rule: Rule) -> UpdateStep:
        if not variables:
            raise ValueError("No weight has a gradient. Call the model's forward and backward before update.")
        if self.state.active != (active := set(variables)):
            self.programs.clear()  # they count on the weights that learned so far
        self.state.activate(active)
        groups = self.state.by_age(variables)
        step = self._updates.get(
            (rule, *groups.values()),
            lambda: UpdateStep(self.model, variables, rule, self.clip_norm, self.state, self.threads),
        )
        step.missed[:] = list(groups)
        return step

    def rule(self, optimizer: Optimizer) -> Rule:
        return optimizer.lowered[0] if self.ema is None else Averaging(optimizer.lowered[0])

    def _load(self, step: Step, optimizer: Optimizer, first_step: int) -> int:
        """Returns the number of updates before the program's step 0."""
        self._last = step
        if runner := vars(self.model).get("_runner"):
            runner.forget_forward()
        if self.state.put_aside:
            self.state.leave_average(self.model)
        if (numbers := optimizer.lowered[1]) is not step.written:
            step.settings[: len(numbers)] = step.written = numbers
            step.settings[-1] = math.log(max(self.ema or 0.0, 1e-30))
        before = step.control[STEPS_BEFORE] = self.state.steps - first_step
        return before

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}

    def forget_moments(self) -> None:
        self.state.moments.clear()
        self.forget_programs()  # they hold the moments' addresses

    def forget_programs(self) -> None:
        self._last = None
        for kept in self.programs, self._updates, self._learning, self._problems, self._likenesses:
            kept.clear()

    def check_weights(self) -> None:
        """The next step's loss shows a bad update, but a fit's last update has none after it."""
        if self._last and self._last.executable.run(section=1):
            raise _diverged(f"The weights are not finite after step {self.state.steps}")

    def _prepare_learning(self) -> list[Variable]:
        if not (variables := self.model.learning()):
            raise ValueError(
                "The model has nothing to train: it has no weights, or all its layers are frozen."
            )
        for clip in rounding_clips(self.model):  # an int8 file's steps were made for its own weights
            clip.levels = None
        return variables

    def compiled(self, stretch: Stretch, optimizer: Optimizer, capacity: int = 0) -> TrainingStep:
        """Given a `capacity`, it serves only a last batch of so many samples."""
        storage, rule = stretch.storage, self.rule(optimizer)
        forms = storage.n_inputs, stretch.weights is None, *map(form_of, storage.fields)
        key = stretch.size, capacity, forms, stretch.transforms, rule
        if step := self.programs.find(key):
            return step
        form, threads = (key, self.objective.form, self.clip_norm), self.threads
        # The steps that a frozen weight has missed are a part of its program.
        is_even = not self.state.steps or self.state.is_even(self.model.learning())
        # A user's rule or transform can change in ways that nothing shows.
        is_shared = is_even and is_plain(rule) and is_plain(stretch.transforms)
        likeness = self.likeness(stretch.shapes, storage) if is_shared else None
        if likeness and (step := TrainingStep.shelved(likeness, form, threads)):
            step = step.copied_for(likeness, self.state)
        else:
            self._prepare_learning()
            problem, likeness = self.to_compile(stretch.shapes, storage)
            likeness = likeness if is_shared else None
            capacity = capacity or stretch.size
            step = TrainingStep(
                problem, stretch, capacity, rule, self.clip_norm, self.state, threads, likeness
            )
            step.shelve(likeness, form, threads)
        step.control[SIZE], step.control[SEED] = stretch.size, self._dropout_key
        return self.programs.keep(key, step)

    def _explain_halt(self, stretch: Stretch, step: TrainingStep, before: int) -> NoReturn:
        number, storage = step.executable.reached, stretch.storage
        samples = stretch.samples[number * stretch.size :][: stretch.size]
        names = samples if stretch.names is None else stretch.names
        refuse_batch(storage, samples, names, number * stretch.size, step.checks)
        self.check(stretch.shapes, storage._replace(rows=storage.locate(samples)), names)
        cause = " If it is not finite from the start, look for a logarithm of 0 or a division by 0."
        raise _diverged(f"The loss is not finite at step {before + number + 1}", cause * self.has_formulas)


def _target_shapes(storage: Storage) -> Shapes:
    return tuple([field.array.shape[1:] for field in storage.targets])


def _diverged(finding: str, more: str = "") -> Diverged:
    return Diverged(
        f"{finding}: training has diverged. Lower the learning rate, scale the inputs with nn.Standardize, "
        f"or set clip_norm.{more}"
    )
