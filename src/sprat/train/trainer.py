"""The trainer: a model, an optimizer and a loss, with the state that carries on between calls."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from sprat.arrays import real_number, whole_number
from sprat.by_name import as_known, has_same_columns, remember_columns
from sprat.compiler.interleaving import Work, carried_out
from sprat.data import DataLoader
from sprat.files import PathLike
from sprat.graph.running.faults import Diverged
from sprat.graph.running.programs import Edits, Turns, rounded_batch, whole_form
from sprat.graph.running.runner import Shapes
from sprat.nn import Module
from sprat.nn.shapes import as_input_shape, each_shape
from sprat.nn.state import named_weights
from sprat.randomness import check_seed
from sprat.samples import is_numbered, pieces, several
from sprat.train.checkpoint import Checkpoint, Fit
from sprat.train.evaluation import Evaluation
from sprat.train.evaluator import Evaluator, class_names
from sprat.train.feed import Feed, refuse_normalize, single_batch
from sprat.train.history import History
from sprat.train.monitors import Monitor, check_monitor, monitored
from sprat.train.objective import Loss, Objective
from sprat.train.optimizers import Optimizer
from sprat.train.progress import Progress
from sprat.train.referee import Referee
from sprat.train.step import MOST_EPOCHS, mean_loss
from sprat.train.stepper import Stepper


class _Default(int):
    """A default that can be told from the same value given on purpose."""


BATCH_SIZE, _SHUFFLE = _Default(32), _Default(True)
_MOST_JOINED_SAMPLES = 1 << 16


class Trainer:
    """Trains a model in place.

    `loss` is "cross_entropy", "binary_cross_entropy", "mse", "mae", "huber" or "poisson", into which a
    final Softmax or Sigmoid is folded. Or it is a formula of the output and the target that gives each
    sample's losses; `task` then says what the outputs mean, unless the targets can.
    `threads` is an upper limit: a step that is too small to share uses fewer.
    `clip_norm` limits the norm of all gradients together.
    `ema` is the decay of a running average of the weights, with which the model validates and ends a fit.
    """

    def __init__(
        self,
        model: Module,
        optimizer: Optimizer,
        loss: Loss = "cross_entropy",
        *,
        threads: int | None = None,
        seed: int = 0,
        label_smoothing: float = 0.0,
        class_weights: object = None,
        clip_norm: float | None = None,
        task: str | None = None,
        ema: float | None = None,
    ) -> None:
        if not isinstance(model, Module):
            raise TypeError(
                f"The model must be an nn.Sequential or an nn.Module, not {type(model).__name__}."
            )
        self.seed = check_seed(seed)
        self.epochs = 0
        objective = Objective.checked(loss, label_smoothing, class_weights, task)
        threads = None if threads is None else whole_number(threads, "threads")
        clip_norm = None if clip_norm is None else real_number(clip_norm, "clip_norm", 1e-30)
        ema = None if ema is None else real_number(ema, "ema", 0, 1 - 1e-9)
        self._stepper = Stepper(model, objective, threads, self.seed, clip_norm, ema)
        self._evaluator = Evaluator(self._stepper)
        self._turns = Turns()
        self.optimizer = optimizer

    @property
    def model(self) -> Module:
        return self._stepper.model

    @property
    def optimizer(self) -> Optimizer:
        """Its settings may be changed at any time. Another optimizer starts without state."""
        return self._optimizer

    @optimizer.setter
    def optimizer(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"The optimizer must be one such as sprat.Adam(1e-3), not {optimizer!r}.")
        self._optimizer = optimizer
        self._stepper.forget_moments()

    @property
    def steps(self) -> int:
        """The updates made so far."""
        return self._stepper.state.steps

    def fit(
        self,
        data: Any,
        epochs: int,
        batch_size: int = BATCH_SIZE,
        *,
        val: Any = None,
        shuffle: bool | int = _SHUFFLE,
        patience: int | None = None,
        checkpoint: PathLike | None = None,
        progress: bool = True,
        callback: Callable[[History], object] | None = None,
        sample_weights: object = None,
        monitor: Monitor = "loss",
    ) -> History:
        """Train on a data set, `(X, y)` or a DataLoader.

        `patience` stops after that many epochs without a better `monitor` on `val`, and the model ends
        with the best epoch's weights. `monitor` is "loss", "accuracy", "auc", "f1", "r2" or a function
        of an evaluation where more is better. With `checkpoint`, the same call after a crash carries on.
        `callback` gets the history after each epoch, and stops the fit by returning True.
        `sample_weights` has a factor for each training sample's loss.
        """
        options = val, shuffle, patience, checkpoint, progress, callback, sample_weights, monitor
        return carried_out(self.fitting(data, epochs, batch_size, *options))

    def fitting(
        self,
        data: Any,
        epochs: int,
        batch_size: int,
        val: Any,
        shuffle: bool | int = _SHUFFLE,
        patience: int | None = None,
        checkpoint: PathLike | None = None,
        progress: bool = False,
        callback: Callable[[History], object] | None = None,
        sample_weights: object = None,
        monitor: Monitor = "loss",
    ) -> Work[History]:
        """`fit`, with its native runs left to the caller."""
        is_known = has_same_columns(self.model, data)
        if is_known and not isinstance(data, DataLoader):
            data = as_known(self.model, data, labelled=True)
        order = None if batch_size is BATCH_SIZE else batch_size, None if shuffle is _SHUFFLE else shuffle
        feed = data if isinstance(data, Feed) else Feed(data, *order, self.seed)
        feed.match_classes(self.model.classes)
        if sample_weights is not None:
            feed.weigh(sample_weights)
        patience = None if patience is None else whole_number(patience, "patience", 0)
        fit = Fit(
            whole_number(epochs, "epochs", 0), patience, check_monitor(monitor), self.epochs, self.steps
        )
        self._check_before_fit(feed, val, fit)
        saver = (
            None
            if checkpoint is None
            else Checkpoint(checkpoint, self._stepper, self.optimizer, feed, val, fit)
        )
        if not is_known:
            remember_columns(self.model, data)
        if saver and saver.resume():
            self.epochs = fit.first_epoch + len(fit.history.loss)
            self._describe_data(each_shape(self.model.input_shape), feed)
        bar = Progress(fit.history, fit.epochs, feed.n_batches) if progress else None
        is_watched = callback is not None or saver is not None
        try:
            while not fit.finished:
                self.model._refresh()
                count = 1 if is_watched else self._epochs_at_once(feed, fit.epochs - len(fit.history.loss))
                referee = self._referee(fit, feed, val) if val is not None and count > 1 else None
                if val is not None and count > 1 and not referee:
                    count, is_watched = 1, True
                yield from self._train_epochs(fit, feed, bar, count, referee)
                if val is not None:
                    self._validate(fit, val)
                if callback and (verdict := callback(fit.history)) is not None:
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
        self.use_average()
        for name, (weight, _) in named_weights(self.model).items() if fit.best else ():
            weight[...] = fit.best[name]
        return fit.history

    def step(self, x: Any, y: Any) -> float:
        """One update on one batch. Returns its loss before the update."""
        with self._turns.lock:
            stepper, optimizer, key = self._stepper, self._optimizer, None
            if stepper.model._watch:
                stepper.model._refresh()
            given = (x, y) if type(x) is type(y) is np.ndarray else (*several(x), *several(y))
            if type(x) is type(y) is np.ndarray or all(type(array) is np.ndarray for array in given):
                key = type(x) is tuple and len(x), *map(whole_form, given)
                if (step := stepper.programs.find(key)) and step.rule == stepper.rule(optimizer):
                    return mean_loss(*stepper.run_one(step, optimizer, given, lambda: single_batch(x, y)))
            batch = single_batch(x, y)
            arrays = [field.array for field in batch.storage.fields]
            stepper.check(batch.shapes, batch.storage)
            step = stepper.compiled(batch._replace(size=rounded_batch(batch.size)), optimizer)
            loss = mean_loss(*stepper.run_one(step, optimizer, arrays, lambda: batch))
            self._describe_data(batch.shapes, None)
            if all(map(operator.is_, arrays, given)):  # arrays like these can skip the checks from now on
                stepper.programs.keep(key, step)
            return loss

    def update(self) -> None:
        """One update on the gradients that `backward` has set, for a training loop of your own."""
        with self._turns.lock:
            self._stepper.update(self._optimizer)

    def use_average(self) -> None:
        """With `ema`, give the model the average of its weights. The next update goes on from the others."""
        if self._stepper.ema is not None:
            self._stepper.state.use_average(self.model)

    def evaluate(self, data: Any) -> Evaluation:
        """Loss, accuracy, per-class figures and the confusion matrix; for regression, loss and R²."""
        with self._turns.lock:
            self.model._refresh()
            return self._evaluator.evaluate(data, None)

    @contextmanager
    def on_one_thread(self) -> Iterator[Self]:
        """For one of many models. It keeps no program afterwards, since those outweigh small weights."""
        stepper, threads = self._stepper, self._stepper.threads
        self._forget_programs()
        try:
            stepper.threads = 1
            yield self
        finally:
            stepper.threads = threads
            self._forget_programs()

    def _forget_programs(self) -> None:
        self._stepper.forget_programs()
        self._evaluator.forget_programs()

    def _train_epochs(
        self, fit: Fit, feed: Feed, bar: Progress | None, count: int, referee: Referee | None
    ) -> Work[None]:
        """Fewer than `count` if the referee stops them. The last is still to be validated."""
        span, losses = range(fit.first_step, fit.first_step + fit.epochs * feed.n_batches), fit.history.loss
        summed = weight = 0.0
        numbers, done = range(self.epochs, self.epochs + count), len(losses)
        for stretch in [feed.joined(numbers)] if count > 1 else feed.epoch(self.epochs):
            before = self.steps
            if not feed.native:
                self._stepper.check(stretch.shapes, stretch.storage, stretch.names)
            try:
                with self._turns.lock:
                    loss, mass = yield from self._stepper.run(
                        stretch, self._optimizer, span, bar.advance if bar else None, losses, referee
                    )
            finally:  # the model takes on its new task with its first update, even if Ctrl-C follows
                self.epochs = numbers.start + len(losses) - done
                if self.steps > before == fit.first_step:
                    self._describe_data(stretch.shapes, feed)
            summed, weight = summed + loss, weight + mass
        if not (referee and referee.has_stopped):
            self.epochs += 1
            losses.append(mean_loss(summed, weight))

    def _epochs_at_once(self, feed: Feed, most: int) -> int:
        most = min(most, MOST_EPOCHS, _MOST_JOINED_SAMPLES // feed.n_samples)
        if most < 2 or not feed.can_join(self.epochs):
            return 1
        with self._turns.lock:
            step = self._stepper.compiled(feed.glimpse(), self._optimizer)
        steps = max(step.executable.plan.pace, 2)  # a single step is not timed, so the pace would stay 1
        on_this_step = step.epochs_to_wait(feed.n_samples % feed.size) - self.epochs
        return max(1, int(min(most, steps // feed.n_batches, on_this_step))) if step.joins_epochs else 1

    def _referee(self, fit: Fit, feed: Feed, val: Any) -> Referee | None:
        if fit.monitor != "loss" or self._stepper.ema is not None:
            return None
        with self._turns.lock:  # A larger `val` would make a run much longer than its steps suggest.
            referee = self._evaluator.referee(val, fit.history, 3 * feed.n_samples)
        if referee and fit.patience is not None:
            weights = {name: parameter.array for name, parameter in self.model.named_parameters().items()}
            fit.best = fit.best or {name: weight.copy() for name, weight in weights.items()}
            referee.watch(fit.patience, list(weights.values()), [fit.best[name] for name in weights])
        return referee

    def _validate(self, fit: Fit, val: Any) -> None:
        self.use_average()
        with self._turns.lock:
            result, history = (
                self._evaluator.evaluate(val, fit.monitor == "auc" or callable(fit.monitor)),
                fit.history,
            )
        history.val_score += [] if fit.monitor == "loss" else [monitored(fit.monitor, result)]
        history.add_validation(result)
        if fit.patience is not None:
            waited = len(history.val_loss) - 1 - (history.best_epoch or 0)
            if not waited:
                fit.best = self.model.state_dict()
            fit.stopped = waited >= max(fit.patience, 1)

    def _check_before_fit(self, feed: Feed, val: Any, fit: Fit) -> None:
        """Find what is wrong before any time is spent or any weight is changed."""
        if val is None and (fit.patience is not None or fit.monitor != "loss"):
            raise ValueError(
                f"{'monitor' if fit.patience is None else 'patience'} needs validation data to watch. "
                "Give val= too."
            )
        self._stepper.retrace()
        if feed.native:
            data = feed.glimpse()
            self._stepper.check(data.shapes, data.storage)
        if val is not None:
            refuse_normalize(val)
            piece = next(pieces(val, feed.classes), None)
            if piece is None or not piece.n_samples:
                raise ValueError("The validation data is empty.")
            self._stepper.check(piece.shapes, piece)

    def _describe_data(self, shapes: Shapes, feed: Feed | None) -> None:
        model, classes, task = self.model, feed.classes if feed else None, self._stepper.objective.task
        output = self._stepper.outputs(shapes).shape
        names = class_names(task, model.classes if is_numbered(classes) else classes, output)
        Edits.count += task != model._told_task  # an ensemble of this model averages by its task
        vars(model).update(task=task, input_shape=as_input_shape(shapes), classes=names)
        schema = getattr(feed.dataset, "schema", None) if feed else None
        if isinstance(schema, dict) and "sample_shape" in schema:
            model.metadata["data"] = schema  # by which sprat.predict reads other files
