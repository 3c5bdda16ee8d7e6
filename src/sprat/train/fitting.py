"""One call of `fit`: its epochs, with validation and early stopping between them."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from sprat.by_name import facts_of
from sprat.compiler.interleaving import Work
from sprat.data.dataset import root_of
from sprat.graph.running.faults import Diverged
from sprat.graph.running.programs import Edits, Turns
from sprat.graph.running.runner import Shapes
from sprat.nn.shapes import as_input_shape, each_shape
from sprat.nn.state import named_weights
from sprat.rates import refuse_other_rate
from sprat.samples import is_numbered, pieces, schema_under
from sprat.train.checkpoint import Checkpoint, Fit
from sprat.train.evaluator import Evaluator, class_names
from sprat.train.feed import Feed, refuse_normalize
from sprat.train.history import History
from sprat.train.monitors import monitored
from sprat.train.optimizers import Optimizer
from sprat.train.progress import Progress
from sprat.train.referee import Referee
from sprat.train.step import MOST_EPOCHS, mean_loss
from sprat.train.stepper import Stepper

_MOST_JOINED_SAMPLES = 1 << 16
_MOST_REFEREED = 3  # validation samples for each one of training. More would make a run much longer


class _Trainer(Protocol):
    epochs: int
    _optimizer: Optimizer  # which a callback may replace
    _stepper: Stepper
    _evaluator: Evaluator
    _turns: Turns

    def use_average(self) -> None: ...


class Fitting:
    """Making one finds what is wrong, before any time is spent or any weight is changed."""

    def __init__(self, trainer: _Trainer, fit: Fit, feed: Feed, val: Any) -> None:
        self._trainer, self._fit, self._feed, self._val = trainer, fit, feed, val
        self._stepper = stepper = trainer._stepper
        if val is None and (fit.patience is not None or fit.monitor != "loss"):
            option = "monitor" if fit.patience is None else "patience"
            raise ValueError(f"{option} needs validation data to watch. Give val= too.")
        if watch := stepper.model._watch:
            stepper.model._refresh(closely=True)
            if not watch.is_complete:
                stepper.retrace()
        if feed.native:
            data = feed.glimpse()
            stepper.check(data.shapes, data.storage)
        if val is not None:
            refuse_normalize(val)
            refuse_other_rate(schema_under(feed.dataset) or facts_of(stepper.model).get("data"), val)
            piece = next(pieces(val, feed.classes), None)
            if piece is None or not piece.n_samples:
                raise ValueError("The validation data is empty.")
            stepper.check(piece.shapes, piece)

    def run(
        self, saver: Checkpoint | None, callback: Callable[[History], object] | None, progress: bool
    ) -> Work[History]:
        trainer, fit, model = self._trainer, self._fit, self._stepper.model
        if saver and saver.resume():
            trainer.epochs = fit.first_epoch + len(fit.history.loss)
            describe_data(self._stepper, each_shape(model.input_shape), self._feed)
        bar = Progress(fit.history, fit.epochs, self._feed.n_batches) if progress else None
        may_join = callback is None and saver is None
        try:
            while not fit.finished:
                model._refresh()
                count, referee = self._epochs_at_once() if may_join else 1, None
                if self._val is not None and count > 1 and not (referee := self._referee()):
                    count, may_join = 1, False
                yield from self._train(count, referee, bar)
                if self._val is not None:
                    self._validate()
                if callback:
                    verdict = callback(fit.history)
                    fit.stopped |= isinstance(verdict, bool | np.bool_) and bool(verdict)
                if saver:
                    saver.save_if_due()
                if bar:
                    bar.log()
            self._stepper.check_weights()
        except Diverged as error:
            error.history = fit.history
            raise
        finally:
            if bar:
                bar.close()
        trainer.use_average()
        if fit.best:
            for name, (weight, _) in named_weights(model).items():
                weight[...] = fit.best[name]
        return fit.history

    def _train(self, count: int, referee: Referee | None, bar: Progress | None) -> Work[None]:
        """For `count` epochs, or fewer if the referee stops them. The last is still to be validated."""
        trainer, stepper, fit, feed = self._trainer, self._stepper, self._fit, self._feed
        all_steps = range(fit.first_step, fit.first_step + fit.epochs * feed.n_batches)
        losses, first, advance = fit.history.loss, trainer.epochs, bar.advance if bar else None
        summed, weight, done = 0.0, 0.0, len(losses)
        for stretch in [feed.joined(range(first, first + count))] if count > 1 else feed.epoch(first):
            steps_before = stepper.state.steps
            if not feed.native:
                stepper.check(stretch.shapes, stretch.storage, stretch.names)
            try:
                with trainer._turns.lock:
                    work = stepper.run(stretch, trainer._optimizer, all_steps, advance, losses, referee)
                    loss, mass = yield from work
            finally:  # the model takes on its new task with its first update, even if Ctrl-C follows
                trainer.epochs = first + len(losses) - done
                if stepper.state.steps > steps_before == fit.first_step:
                    describe_data(stepper, stretch.shapes, feed)
            summed, weight = summed + loss, weight + mass
        if not (referee and referee.has_stopped):
            trainer.epochs += 1
            losses.append(mean_loss(summed, weight))

    def _epochs_at_once(self) -> int:
        trainer, feed, left = self._trainer, self._feed, self._fit.epochs - len(self._fit.history.loss)
        most = min(left, MOST_EPOCHS, _MOST_JOINED_SAMPLES // feed.n_samples)
        if most < 2 or not feed.can_join(trainer.epochs):
            return 1
        with trainer._turns.lock:
            step = self._stepper.compiled(feed.glimpse(), trainer._optimizer)
        steps = max(step.executable.plan.pace, 2)  # a single step is not timed, so the pace would stay 1
        on_this_step = step.epochs_to_wait(feed.n_samples % feed.size) - trainer.epochs
        return max(1, int(min(most, steps // feed.n_batches, on_this_step))) if step.joins_epochs else 1

    def _referee(self) -> Referee | None:
        trainer, fit = self._trainer, self._fit
        if fit.monitor != "loss" or self._stepper.ema is not None:
            return None
        with trainer._turns.lock:
            referee = trainer._evaluator.referee(
                self._val, fit.history, _MOST_REFEREED * self._feed.n_samples
            )
        if referee and fit.patience is not None:
            weights = {name: each.array for name, each in self._stepper.model.named_parameters().items()}
            fit.best = fit.best or {name: weight.copy() for name, weight in weights.items()}
            referee.watch(fit.patience, list(weights.values()), [fit.best[name] for name in weights])
        return referee

    def _validate(self) -> None:
        trainer, fit, history = self._trainer, self._fit, self._fit.history
        trainer.use_average()
        with trainer._turns.lock:
            wants_chances = fit.monitor == "auc" or callable(fit.monitor)
            result = trainer._evaluator.evaluate(self._val, wants_chances)
        if fit.monitor != "loss":
            history.val_score.append(monitored(fit.monitor, result))
        history.add_validation(result)
        if fit.patience is not None:
            waited = len(history.val_loss) - 1 - (history.best_epoch or 0)
            if not waited:
                fit.best = self._stepper.model.state_dict()
            fit.stopped = waited >= max(fit.patience, 1)


def describe_data(stepper: Stepper, shapes: Shapes, feed: Feed | None) -> None:
    """Tell the model what it has been trained on."""
    model, classes, task = stepper.model, feed.classes if feed else None, stepper.objective.task
    output = stepper.outputs(shapes).shape
    names = class_names(task, model.classes if is_numbered(classes) else classes, output)
    if task != model._told_task:
        Edits.count += 1  # an ensemble of this model averages by its task
    for name, value in ("task", task), ("input_shape", as_input_shape(shapes)), ("classes", names):
        object.__setattr__(model, name, value)  # a model that stands in for another passes these on
    _note_training(model.metadata, getattr(root_of(feed.dataset)[0], "schema", None) if feed else None)


def _note_training(metadata: Any, schema: Any) -> None:
    """Keep the `schema`, by which other files are read, and drop what this training makes untrue."""
    if not isinstance(metadata, dict):
        return
    if isinstance(seen := metadata.get("seen"), dict):  # it may have been on the samples that were held out
        metadata["seen"] = seen | {"all": None, "held_out": "", "partial": True}
    if isinstance(schema, dict) and "sample_shape" in schema:
        if isinstance(old := metadata.get("data"), dict) and not _is_same_input(old, schema):
            metadata.pop("input", None)  # which would put the old names and rate into a header
        metadata["data"] = schema


def _is_same_input(old: dict[str, Any], new: dict[str, Any]) -> bool:
    before, after = old.get("sample_rate"), new.get("sample_rate")
    if before and after and not math.isclose(before, after, rel_tol=0.05):
        return False
    return all(old.get(key) == new.get(key) for key in ("columns", "features", "sample_shape"))
