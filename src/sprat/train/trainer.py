"""The trainer: a model, an optimizer and a loss, with the state that carries on between calls."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from sprat.arrays import real_number, whole_number
from sprat.by_name import as_known, frame_columns, has_same_columns, known_columns, remember_columns
from sprat.compiler.interleaving import Work, carried_out
from sprat.data import DataLoader
from sprat.files import PathLike
from sprat.graph.running.programs import Turns, rounded_batch, whole_form
from sprat.nn import Module
from sprat.randomness import check_seed
from sprat.samples import several
from sprat.train.checkpoint import Checkpoint, Fit
from sprat.train.evaluation import Evaluation
from sprat.train.evaluator import Evaluator
from sprat.train.feed import Feed, single_batch
from sprat.train.fitting import Fitting, describe_data
from sprat.train.history import History
from sprat.train.monitors import Monitor, check_monitor
from sprat.train.objective import Loss, Objective
from sprat.train.optimizers import Optimizer
from sprat.train.step import mean_loss
from sprat.train.stepper import Stepper


class _Default(int):
    """A default that can be told from the same value given on purpose."""


BATCH_SIZE, _SHUFFLE = _Default(32), _Default(True)
_FIXED = "loss", "threads", "label_smoothing", "class_weights", "clip_norm", "task", "ema"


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

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and type(self) is Trainer:  # it would be kept, and have no effect
            raise AttributeError(
                f"A trainer's {name} is fixed. Make another, as in Trainer(..., {name}=...)."
            )
        super().__setattr__(name, value)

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
        """Checks what `fit` is given. Returns its work, whose native runs are left to the caller."""
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback must be one function of the history, not {callback!r}.")
        is_known = has_same_columns(self.model, data)
        matched = as_known(self.model, data, labelled=True, any_rate=True) if is_known else data
        if matched is not data and isinstance(data, DataLoader):
            raise ValueError(
                f"The model takes {known_columns(self.model)[:20]}, in that order, unlike the loader. Give "
                "fit the loader's data set, which it matches by name."
            )
        data = matched
        given_size = None if batch_size is BATCH_SIZE else batch_size
        given_shuffle = None if shuffle is _SHUFFLE else shuffle
        feed = data if isinstance(data, Feed) else Feed(data, given_size, given_shuffle, self.seed)
        feed.match_classes(self.model.classes)
        if sample_weights is not None:
            feed.weigh(sample_weights)
        patience = None if patience is None else whole_number(patience, "patience", 0)
        epochs = whole_number(epochs, "epochs", 0)
        fit = Fit(epochs, patience, check_monitor(monitor), self.epochs, self.steps)
        fitting = Fitting(self, fit, feed, val)
        saver = None
        if checkpoint is not None:
            saver = Checkpoint(checkpoint, self._stepper, self.optimizer, feed, val, fit)
        if not is_known:
            remember_columns(self.model, frame_columns(data))
        return fitting.run(saver, callback, progress)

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
            describe_data(stepper, batch.shapes, None)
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
