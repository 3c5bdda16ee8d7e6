"""Running training steps: finding the compiled program, feeding it, and explaining why it halted."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from sprat.arrays import Array, Storage
from sprat.kernels.batch import COUNT, KEY, SEED, SIZE, STEPS_BEFORE
from sprat.kernels.update import RATES
from sprat.nn import Sequential
from sprat.nn.inference import Diverged
from sprat.nn.programs import Programs, form_of
from sprat.nn.targets import check_targets
from sprat.randomness import Stream, derive
from sprat.samples import refuse_bad_samples
from sprat.train.feed import Stretch, single_batch
from sprat.train.objective import Objective
from sprat.train.optimizers import Optimizer
from sprat.train.schedules import rates
from sprat.train.step import OptimizerState, TrainingStep


class Stepper:
    def __init__(
        self, model: Sequential, objective: Objective, threads: int | None, seed: int, clip_norm: float | None
    ) -> None:
        self.model, self.objective, self.threads, self.clip_norm = model, objective, threads, clip_norm
        self.state = OptimizerState()
        self.programs: Programs[TrainingStep] = Programs(model)
        self._last: TrainingStep | None = None
        self._dropout_key = derive(seed, Stream.DROPOUT)

    def run(
        self, stretch: Stretch, optimizer: Optimizer, fit: range, advance: Callable[[int], Any] | None
    ) -> tuple[float, float]:
        """Train on data whose shapes have been checked. Returns the summed loss and its summed weight."""
        step, storage, count = self.compiled(stretch, optimizer), stretch.storage, len(stretch.samples)
        before = self._load(
            step, optimizer, storage.fields[0].array, storage.fields[1].array, stretch.first_step
        )
        executable, control = step.executable, step.control
        control[COUNT], control[KEY] = count, stretch.key
        executable.bind(step.order, np.ascontiguousarray(storage.locate(stretch.samples)))
        if step.sample_weights and stretch.weights is not None:
            executable.bind(step.sample_weights, stretch.weights)
        try:
            for start, stop in executable.paced(stretch.first_step, -(-count // stretch.size), RATES):
                lr = rates(optimizer.lr, range(before + start, before + stop), fit)
                step.rates[start % RATES : start % RATES + stop - start] = lr
                try:
                    if executable.run(start, stop):
                        self._explain_halt(stretch, step, before)
                finally:  # Ctrl-C strikes as the native code returns, with its steps done
                    self.state.steps = before + min(max(executable.reached, start), stop)
                if advance:
                    advance(stop - start)
        finally:
            executable.release()
            sums = step.loss.take()
        return sums

    def run_one(self, step: TrainingStep, optimizer: Optimizer, x: Array, y: Array) -> tuple[float, float]:
        """As `run` for a single batch, with the least Python possible."""
        executable, lr, before = step.executable, optimizer.lr, self._load(step, optimizer, x, y, 0)
        step.control[COUNT] = len(x)
        step.rates[:1] = lr if type(lr) is float else rates(lr, range(before, before + 1), None)
        executable.bind(step.order, step.in_turn)
        try:
            if executable.run():
                self._explain_halt(single_batch(x, y), step, before)
        finally:
            self.state.steps = before + min(executable.reached, 1)
            executable.release()
            sums = step.loss.take()
        return sums

    def _load(self, step: TrainingStep, optimizer: Optimizer, x: Array, y: Array, first_step: int) -> int:
        """Returns the number of updates before the program's step 0."""
        self._last = step
        self.model._runner.forget_forward()
        if (numbers := optimizer.lowered[1]) is not step.written:
            step.settings[: len(numbers)] = step.written = numbers
        step.executable.bind(step.source, x)
        step.executable.bind(step.loss.source, y)
        before = step.control[STEPS_BEFORE] = self.state.steps - first_step
        return before

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}

    def forget_moments(self) -> None:
        self.state.moments.clear()
        self.programs.clear()  # they hold the moments' addresses

    def check_weights(self) -> None:
        """The next step's loss shows a bad update, but a fit's last update has none after it."""
        if self._last and self._last.executable.run(section=1):
            raise _diverged(f"The weights are not finite after step {self.state.steps}")

    def compiled(self, stretch: Stretch, optimizer: Optimizer) -> TrainingStep:
        model, fields, rule = self.model, stretch.storage.fields, optimizer.lowered[0]
        forms = form_of(fields[0]), form_of(fields[1]), stretch.weights is None
        key = stretch.size, forms, stretch.transforms, rule
        if step := self.programs.find(key):
            return step
        if not model.collect_params():
            raise ValueError(
                "The model has nothing to train: it has no weights, or all its layers are frozen."
            )
        layers = model.logit_layers(self.objective.task)
        step = TrainingStep(layers, stretch, self.objective, rule, self.clip_norm, self.state, self.threads)
        step.control[SIZE], step.control[SEED] = stretch.size, self._dropout_key
        return self.programs.keep(key, step)

    def _explain_halt(self, stretch: Stretch, step: TrainingStep, before: int) -> NoReturn:
        number, storage = step.executable.reached, stretch.storage
        samples = stretch.samples[number * stretch.size :][: stretch.size]
        names = samples if stretch.names is None else stretch.names
        refuse_bad_samples(storage, samples, names)
        check_targets(
            Storage(storage.fields, storage.locate(samples)), step.output_shape, self.objective.task, names
        )
        raise _diverged(f"The loss is not finite at step {before + number + 1}")


def _diverged(finding: str) -> Diverged:
    return Diverged(
        f"{finding}: training has diverged. Lower the learning rate, scale the inputs with nn.Standardize, "
        "or set clip_norm."
    )
