"""Validation between joined epochs, in native code.

The referee scores each epoch that another one follows. Where the fit may have to end, it stops the run and
leaves that epoch to the trainer, which therefore takes every decision and raises every error.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array, Storage
from sprat.compiler import ANY, F64, HALT, I64, Executable, Program, Target, Tensor, Var, slot
from sprat.compiler.executable import Run
from sprat.compiler.flow import loop, repeat, when
from sprat.compiler.ir import constant, minimum, where
from sprat.compiler.plan import Plan
from sprat.compiler.runtime import CURRENT_STEP, HALTED, run_alone
from sprat.compiler.target import host_target
from sprat.train.history import History
from sprat.train.scoring import Scoring
from sprat.train.step import MOST_EPOCHS

_STOP, _JUDGED, _WAITED, _PATIENCE, _BATCHES, _LAST, _CHUNKS, _LABELS, _SIZES = range(9)
_NO_LIMIT = 1 << 62


class _Operands(NamedTuple):
    counts: Tensor  # by the names above, and from _SIZES on the size of each weight
    record: Tensor  # the best loss so far, and then each epoch's loss and right predictions
    training: Tensor  # a table, as is the next
    scoring: Tensor
    totals: Tensor
    predictions: Tensor
    labels: Tensor


def _train_and_judge(
    halt: Tensor, own: _Operands, weights: tuple[Tensor, ...], best: tuple[Tensor, ...]
) -> None:
    counts, training = own.counts, own.training
    with repeat(lambda: (training[CURRENT_STEP] < counts[_STOP]) & halt.value.equals(0)):
        end = (training[CURRENT_STEP] // counts[_BATCHES] + 1) * counts[_BATCHES]
        run_alone(training, minimum(end, counts[_STOP]))
        halt.value = training[HALTED]
        with when(training[CURRENT_STEP].equals(end) & (end < counts[_LAST])):
            _judge(halt, own)
            for number, (weight, kept) in enumerate(zip(weights, best, strict=True)):
                for k in loop(where(counts[_WAITED].equals(0), counts[_SIZES + number], 0)):
                    kept[k] = weight[k]


def _judge(halt: Tensor, own: _Operands) -> None:
    counts, record, totals = own.counts, own.record, own.totals
    own.scoring[CURRENT_STEP], totals[0], totals[1] = 0, 0.0, 0.0
    run_alone(own.scoring, counts[_CHUNKS])
    loss, right = where(totals[1] > 0.0, totals[0] / totals[1], totals[1]), Var(constant(0, I64))
    for k in loop(counts[_LABELS]):
        right.value += own.predictions[k].equals(own.labels[k]).astype(I64)
    counts[_WAITED] = where(loss < record[0], 0, counts[_WAITED] + 1)
    halt.value = own.scoring[HALTED] | (counts[_WAITED] >= counts[_PATIENCE]).astype(I64)
    with when(halt.value.equals(0)):
        record[0] = minimum(loss, record[0])
        record[2 * counts[_JUDGED] + 1], record[2 * counts[_JUDGED] + 2] = loss, right.value.astype(F64)
        counts[_JUDGED] += 1


@functools.cache
def _planned(n_weights: int, target: Target) -> tuple[Plan, list[Tensor]]:
    """With its slots. One serves all models that have as many arrays."""
    own = _Operands(*[slot((ANY,), dtype) for dtype in (I64, F64, I64, I64, F64, I64, I64)])
    weights, best = (tuple(slot((ANY,)) for _ in range(n_weights)) for _ in range(2))
    program = Program(1, target)
    program.call(_train_and_judge, HALT, own, weights, best)
    return Plan(program), [*own, *weights, *best]


class Referee:
    """For one stretch. Both programs have one shard and no Python. `labels` is None for regression."""

    def __init__(self, scoring: Scoring, val: Storage, labels: Array | None, history: History) -> None:
        self._scoring, self._val, self._history = scoring, val, history
        self._labels = np.ascontiguousarray(() if labels is None else labels, np.int64)
        self._weights: list[Array] = []
        self._best: list[Array] = []
        self._patience = _NO_LIMIT
        self.has_stopped = False

    def watch(self, patience: int, weights: list[Array], best: list[Array]) -> None:
        """`best` gets the weights of each epoch that is better than all before it."""
        self._patience, self._weights, self._best = min(max(patience, 1), _NO_LIMIT), weights, best

    def begin(self, batches: int, epochs: int) -> None:
        scoring, val, losses = self._scoring, self._val, self._history.val_loss
        self._predictions = scoring.bind([field.array for field in val.fields], val.rows)[0]
        assert self._labels.size <= self._predictions.size
        chunks, waited = (
            -(-val.n_samples // scoring.chunk.size),
            len(losses) - 1 - (self._history.best_epoch or 0),
        )
        counts = 0, 0, waited, self._patience, batches, batches * epochs, chunks, self._labels.size
        self._counts = np.array([*counts, *[weight.size for weight in self._weights]], np.int64)
        self._record = np.empty(1 + 2 * MOST_EPOCHS)
        self._record[0] = min(losses, default=math.inf)
        plan, self._slots = _planned(len(self._weights), host_target())
        self._executable = Executable(plan)

    def around(self, training: Run) -> Run:
        """A run that takes the place of the training program's."""
        scoring = self._scoring.executable.about_to_run(0, 0)
        self._counts[_STOP] = training.stop
        own = self._counts, self._record, training.table, scoring.table, self._scoring.totals.array
        arrays = *own, self._predictions, self._labels, *self._weights, *self._best
        for place, array in zip(self._slots, arrays, strict=True):
            self._executable.bind(place, array)
        return self._executable.about_to_run(0, 1)

    def end(self) -> None:
        """Adds the epochs that it has judged to the history."""
        self._scoring.executable.release()
        figures = self._record[1 : 1 + 2 * self._counts[_JUDGED]]
        self._history.val_loss += figures[::2].tolist()
        if self._labels.size:
            self._history.val_accuracy += (figures[1::2] / self._labels.size).tolist()
