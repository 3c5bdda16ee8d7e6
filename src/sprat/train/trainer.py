"""The trainer: a model, an optimizer and a loss, with the state that carries on between calls."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sprat.arrays import Storage, real_number, whole_number
from sprat.by_name import as_known, has_same_columns, remember_columns
from sprat.compiler import Shape
from sprat.data import DataLoader
from sprat.files import PathLike
from sprat.kernels.augment import output_shape
from sprat.nn import Sequential, Softmax
from sprat.nn.chunks import chunk_size
from sprat.nn.programs import Programs, Turns, form_of, rounded_batch
from sprat.nn.shapes import check_batch, shape_after
from sprat.nn.targets import check_targets, true_labels
from sprat.randomness import check_seed
from sprat.samples import classes_of, is_numbered, pieces
from sprat.train.checkpoint import Checkpoint, Fit, named_weights
from sprat.train.evaluation import Evaluation, Scoring
from sprat.train.feed import Feed, refuse_normalize, single_batch
from sprat.train.history import History
from sprat.train.objective import Objective
from sprat.train.optimizers import Optimizer
from sprat.train.progress import Progress
from sprat.train.stepper import Stepper


class _Default(int):
    """A default that can be told from the same value given on purpose."""


_BATCH_SIZE, _SHUFFLE = _Default(32), _Default(True)


class Trainer:
    """Trains a model in place.

    `loss` is "cross_entropy", "binary_cross_entropy", "mse", "mae" or "poisson", whose outputs are log rates.
    A final Softmax or Sigmoid is folded into it.
    `threads` is an upper limit: a step that is too small to share uses fewer.
    `clip_norm` limits the norm of all gradients together.
    """

    def __init__(
        self,
        model: Sequential,
        optimizer: Optimizer,
        loss: str = "cross_entropy",
        *,
        threads: int | None = None,
        seed: int = 0,
        label_smoothing: float = 0.0,
        class_weights: object = None,
        clip_norm: float | None = None,
    ) -> None:
        if not isinstance(model, Sequential):
            raise TypeError(f"The model must be an nn.Sequential, not {type(model).__name__}.")
        self.seed = check_seed(seed)
        self.epochs = 0
        self._objective = Objective.checked(loss, label_smoothing, class_weights)
        threads = None if threads is None else whole_number(threads, "threads")
        clip_norm = None if clip_norm is None else real_number(clip_norm, "clip_norm", 1e-30)
        self._stepper = Stepper(model, self._objective, threads, self.seed, clip_norm)
        self._scorings: Programs[Scoring] = Programs(model)
        self._outputs: Programs[Shape] = Programs(model)
        self._turns = Turns()
        self.optimizer = optimizer

    @property
    def model(self) -> Sequential:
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
        batch_size: int = _BATCH_SIZE,
        *,
        val: Any = None,
        shuffle: bool | int = _SHUFFLE,
        patience: int | None = None,
        checkpoint: PathLike | None = None,
        progress: bool = True,
        callback: Callable[[History], object] | None = None,
        sample_weights: object = None,
    ) -> History:
        """Train on a data set, `(X, y)` or a DataLoader.

        `patience` stops after that many epochs without a lower loss on `val`, and the model ends
        with the best epoch's weights. With `checkpoint`, the same call after a crash carries on.
        `callback` gets the history after each epoch, and stops the fit by returning True.
        `sample_weights` has a factor for each training sample's loss.
        """
        is_known = has_same_columns(self.model, data)
        feed = Feed(
            as_known(self.model, data, labelled=True)
            if is_known and not isinstance(data, DataLoader)
            else data,
            None if batch_size is _BATCH_SIZE else batch_size,
            None if shuffle is _SHUFFLE else shuffle,
            self.seed,
        )
        feed.match_classes(self.model.classes)
        if sample_weights is not None:
            feed.weigh(sample_weights)
        patience = None if patience is None else whole_number(patience, "patience", 0)
        fit = Fit(whole_number(epochs, "epochs", 0), patience, self.epochs, self.steps)
        self._check_before_fit(feed, val, patience)
        saver = (
            None
            if checkpoint is None
            else Checkpoint(checkpoint, self._stepper, self.optimizer, feed, val, fit)
        )
        if not is_known:
            remember_columns(self.model, data)
        if saver and saver.resume():
            self.epochs = fit.first_epoch + len(fit.history.loss)
            self._describe_data(tuple(self.model.input_shape or ()), feed)
        bar = Progress(fit.history, fit.epochs, feed.n_batches) if progress else None
        try:
            while not fit.finished:
                self._train_epoch(fit, feed, bar)
                if val is not None:
                    self._validate(fit, val)
                if callback and (verdict := callback(fit.history)) is not None:
                    fit.stopped |= isinstance(verdict, bool | np.bool_) and bool(verdict)
                if saver:
                    saver.save_if_due()
                if bar:
                    bar.end_epoch()
        finally:
            if bar:
                bar.close()
        self._stepper.check_weights()
        for name, (weight, _) in named_weights(self.model).items() if fit.best else ():
            weight[...] = fit.best[name]
        return fit.history

    def step(self, x: Any, y: Any) -> float:
        """One update on one batch. Returns its loss before the update."""
        with self._turns.lock:
            stepper, optimizer, key = self._stepper, self._optimizer, None
            if type(x) is np.ndarray and type(y) is np.ndarray:
                key = x.shape, x.strides, x.dtype, y.shape, y.strides, y.dtype
                if (step := stepper.programs.find(key)) and step.rule == optimizer.lowered[0]:
                    return _mean(*stepper.run_one(step, optimizer, x, y))
            batch = single_batch(x, y)
            inputs, targets = (field.array for field in batch.storage.fields)
            self._check(batch.storage, inputs.shape[1:])
            step = stepper.compiled(batch._replace(size=rounded_batch(batch.size)), optimizer)
            loss = _mean(*stepper.run_one(step, optimizer, inputs, targets))
            self._describe_data(inputs.shape[1:], None)
            if inputs is x and targets is y:  # arrays like these can skip the checks from now on
                stepper.programs.keep(key, step)
            return loss

    def evaluate(self, data: Any) -> Evaluation:
        """Loss, accuracy, per-class figures and the confusion matrix; for regression, loss and R²."""
        task, data = self._objective.task, as_known(self.model, data, labelled=True)
        targets, predictions, summed, weight, seen = [], [], 0.0, 0.0, 0
        for piece in filter(lambda piece: piece.n_samples, pieces(data, self.model.classes)):
            output = self._check(piece, piece.fields[0].array.shape[1:], seen)
            with self._turns.lock:
                predicted, loss, mass = self._scoring(piece).score(piece, seen)
            predictions.append(predicted)
            targets.append(true_labels(piece, output, task))
            summed, weight, seen = summed + loss, weight + mass, seen + len(predicted)
        if not seen:
            raise ValueError("The data is empty, so there is nothing to evaluate.")
        classes = self._class_names(self.model.classes or classes_of(data), output)
        return Evaluation(
            _mean(summed, weight), np.concatenate(targets), np.concatenate(predictions), classes
        )

    def _scoring(self, piece: Storage) -> Scoring:
        form, threads = (piece.rows is None, *map(form_of, piece.fields)), self._stepper.threads

        def for_count() -> Scoring:
            layers = self.model.logit_layers(self._objective.task)
            chunk = chunk_size(layers, piece.fields[0].array.shape[1:], piece.n_samples, threads)
            return self._scorings.get(
                (form, "chunk", chunk), lambda: Scoring(layers, piece, chunk, self._objective, threads)
            )

        return self._scorings.get((form, "count", piece.n_samples), for_count)

    def _train_epoch(self, fit: Fit, feed: Feed, bar: Progress | None) -> None:
        span = range(fit.first_step, fit.first_step + fit.epochs * feed.n_batches)
        summed = weight = 0.0
        for stretch in feed.epoch(self.epochs):
            shape, before = (
                output_shape(stretch.transforms, stretch.storage.fields[0].array.shape[1:]),
                self.steps,
            )
            if not feed.native:
                self._check(stretch.storage, shape, stretch.names)
            try:
                with self._turns.lock:
                    loss, mass = self._stepper.run(
                        stretch, self._optimizer, span, bar.advance if bar else None
                    )
            finally:  # the model takes on its new task with its first update, even if Ctrl-C follows
                if self.steps > before == fit.first_step:
                    self._describe_data(shape, feed)
            summed, weight = summed + loss, weight + mass
        self.epochs += 1
        fit.history.loss.append(_mean(summed, weight))

    def _validate(self, fit: Fit, val: Any) -> None:
        result, history = self.evaluate(val), fit.history
        history.val_loss.append(result.loss)
        history.val_accuracy += [] if result.accuracy is None else [result.accuracy]
        if fit.patience is not None:
            waited = len(history.val_loss) - 1 - (history.best_epoch or 0)
            if not waited:
                fit.best = {name: weight.copy() for name, (weight, _) in named_weights(self.model).items()}
            fit.stopped = waited >= max(fit.patience, 1)

    def _check_before_fit(self, feed: Feed, val: Any, patience: int | None) -> None:
        """Find what is wrong before any time is spent or any weight is changed."""
        if val is not None:
            refuse_normalize(val)
            piece = next(pieces(val, feed.classes), None)
            if piece is None or not piece.n_samples:
                raise ValueError("The validation data is empty.")
            self._check(piece, piece.fields[0].array.shape[1:])
        elif patience is not None:
            raise ValueError("patience needs validation data to watch. Give val= too.")
        if feed.native and feed.storage:
            shape = output_shape(feed.transforms, feed.storage.fields[0].array.shape[1:])
            self._check(feed.storage, shape)

    def _check(self, storage: Storage, shape: Shape, numbers: Any = 0) -> Shape:
        """The shape of the model's output, once inputs and targets are known to fit it."""
        output = self._output_shape(shape)
        check_targets(storage, output, self._objective.task, numbers)
        return output

    def _output_shape(self, shape: Shape) -> Shape:
        if output := self._outputs.find(shape):
            return output
        check_batch((1, *shape))
        if self._objective.task == "binary" and self.model.ends_in(Softmax):
            raise ValueError(
                'A model that ends in Softmax needs loss="cross_entropy". A binary loss goes with Sigmoid.'
            )
        return self._outputs.keep(shape, shape_after(self.model, shape))

    def _describe_data(self, shape: Shape, feed: Feed | None) -> None:
        model, classes = self.model, feed.classes if feed else None
        names = self._class_names(
            model.classes if is_numbered(classes) else classes, self._output_shape(shape)
        )
        vars(model).update(task=self._objective.task, input_shape=shape, classes=names)
        schema = getattr(feed.dataset, "schema", None) if feed else None
        if isinstance(schema, dict) and "sample_shape" in schema:
            model.metadata["data"] = schema  # by which sprat.predict reads other files

    def _class_names(self, known: list[Any] | None, output: Shape) -> list[Any] | None:
        """One name for each output. Those without a name keep their number."""
        if self._objective.task == "values":
            return None
        count = 2 if self._objective.task == "binary" else output[-1]
        return [*(known or [])[:count], *range(len(known or []), count)]


def _mean(summed: float, weight: float) -> float:
    return summed / weight if weight else 0.0
