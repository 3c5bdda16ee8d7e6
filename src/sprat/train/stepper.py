"""Running training steps: finding the compiled program, feeding it, and explaining why it halted."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from sprat.kernels.batch import COUNT, KEY, SEED, SIZE, STEPS_BEFORE
from sprat.kernels.update import RATES
from sprat.nn import Sequential
from sprat.nn.programs import Programs, form_of
from sprat.randomness import Stream, derive
from sprat.samples import refuse_bad_samples
from sprat.train.feed import Stretch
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
        self,
        stretch: Stretch,
        optimizer: Optimizer,
        fit: range | None = None,
        advance: Callable[[int], Any] | None = None,
    ) -> tuple[float, float]:
        """Train on data that has been checked. Returns the summed loss and its summed weight."""
        storage, state, step = stretch.storage, self.state, self._compiled(stretch, optimizer)
        self._last = step
        if (settings := optimizer.settings()) != step.written:
            step.settings[: len(settings)] = step.written = settings
        executable, control = step.executable, step.control
        before = control[STEPS_BEFORE] = state.steps - stretch.first_step
        control[COUNT], control[SIZE] = len(stretch.samples), stretch.size
        control[KEY], control[SEED] = stretch.key, self._dropout_key
        executable.bind(step.source, storage.fields[0].array)
        executable.bind(step.loss.source, storage.fields[1].array)
        executable.bind(step.order, np.ascontiguousarray(storage.locate(stretch.samples)))
        try:
            for start, stop in executable.paced(
                stretch.first_step, -(-len(stretch.samples) // stretch.size), RATES
            ):
                lr = rates(optimizer.lr, range(before + start, before + stop), fit)
                step.rates[start % RATES : start % RATES + stop - start] = lr
                try:
                    if executable.run(start, stop):
                        self._explain_halt(stretch, executable.reached, before)
                finally:  # Ctrl-C strikes as the native code returns, with its steps done
                    state.steps = before + min(max(executable.reached, start), stop)
                if advance:
                    advance(stop - start)
        finally:
            executable.release()
            sums = step.loss.take()
        return sums

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}

    def check_weights(self) -> None:
        """The next step's loss shows a bad update, but a fit's last update has none after it."""
        if self._last and self._last.executable.run(section=1):
            raise _diverged(f"The weights are not finite after step {self.state.steps}")

    def _compiled(self, stretch: Stretch, optimizer: Optimizer) -> TrainingStep:
        model, fields, rule = self.model, stretch.storage.fields, optimizer.rule
        key = stretch.size, form_of(fields[0]), form_of(fields[1]), stretch.transforms, rule
        if step := self.programs.find(key):
            return step
        if not model.collect_params():
            raise ValueError(
                "The model has nothing to train: it has no weights, or all its layers are frozen."
            )
        layers = model.logit_layers(self.objective.task)
        step = TrainingStep(layers, stretch, self.objective, rule, self.clip_norm, self.state, self.threads)
        return self.programs.keep(key, step)

    def _explain_halt(self, stretch: Stretch, step: int, before: int) -> NoReturn:
        samples = stretch.samples[step * stretch.size :][: stretch.size]
        refuse_bad_samples(stretch.storage, samples, samples if stretch.names is None else stretch.names)
        raise _diverged(f"The loss is not finite at step {before + step + 1}")


def _diverged(finding: str) -> ValueError:
    return ValueError(
        f"{finding}: training has diverged. Lower the learning rate, scale the inputs with nn.Standardize, "
        "or set clip_norm."
    )
