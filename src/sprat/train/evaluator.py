"""Running a trainer's model and loss over labelled data."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np

from sprat.arrays import Array, Storage
from sprat.by_name import as_known
from sprat.compiler import Shape
from sprat.graph.running.chunks import best_chunk
from sprat.graph.running.programs import Programs, form_of
from sprat.nn.targets import true_labels
from sprat.samples import classes_of, is_pair, joined, pieces, storage_of
from sprat.train.evaluation import Evaluation
from sprat.train.history import History
from sprat.train.referee import Referee
from sprat.train.scoring import Scoring
from sprat.train.step import mean_loss
from sprat.train.stepper import Stepper

_MOST_CHANCES = 1 << 24  # that an evaluation keeps without being asked to


def class_names(task: str | None, known: list[Any] | None, output: Shape) -> list[Any] | None:
    """One name for each output. Those without a name keep their number."""
    if task == "values":
        return None
    count = 2 if task == "binary" else output[-1]
    return [*(known or [])[:count], *range(len(known or []), count)]


class Evaluator:
    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self._scorings: Programs[Scoring] = Programs(stepper.revisions)

    def evaluate(self, data: Any, wants_chances: bool | None) -> Evaluation:
        """None keeps the probabilities unless they are very many."""
        stepper, model = self._stepper, self._stepper.model
        data = as_known(model, data, labelled=True)
        targets, predictions, chances, summed, weight, seen = [], [], [], 0.0, 0.0, 0
        for piece in filter(lambda piece: piece.n_samples, pieces(data, model.classes)):
            stepper.check(piece.shapes, piece, seen)
            task, outputs = str(stepper.objective.task), stepper.outputs(piece.shapes)
            shape = (1,) if task == "binary" and not outputs.shape else outputs.shape  # of the logits
            if wants_chances is None:
                wants_chances = piece.n_samples * math.prod(shape) <= _MOST_CHANCES
            wants_chances &= task != "values"
            results, loss, mass = self._scoring(piece, task, wants_chances).score(piece, seen)
            if wants_chances:
                chances.append(results.pop())
            predictions.append(tuple(results) if outputs.is_tuple else results[0])
            targets.append(_targets(piece, shape, task))
            summed, weight, seen = summed + loss, weight + mass, seen + piece.n_samples
        if not seen:
            raise ValueError("The data is empty, so there is nothing to evaluate.")
        classes = class_names(task, model.classes or classes_of(data), shape)
        found = joined(targets), joined(predictions), classes, joined(chances) if chances else None
        return Evaluation(mean_loss(summed, weight), *found)

    def referee(self, val: Any, history: History, most_samples: int) -> Referee | None:
        """None unless the data lies in arrays, and scoring it takes one thread and no Python."""
        stepper, model = self._stepper, self._stepper.model
        val = as_known(model, val, labelled=True, any_rate=True)  # the model may be about to learn another
        if not (is_pair(val) or storage_of(val)):
            return None
        piece, *more = itertools.islice(pieces(val, model.classes), 2)
        if more or piece.n_samples > most_samples:
            return None
        stepper.check(piece.shapes, piece)
        task, shape = str(stepper.objective.task), stepper.outputs(piece.shapes).shape
        scoring = self._scoring(piece, task, False)
        if not scoring.is_one_thread or scoring.runs_python or scoring.assumptions or scoring.ahead:
            return None
        if task == "values":
            return Referee(scoring, piece, None, history)
        labels = _targets(piece, shape or (1,), task)
        has_padding = (
            isinstance(labels, tuple) or labels.min() < 0
        )  # which a loss of the user's may leave out
        return None if has_padding else Referee(scoring, piece, np.asarray(labels), history)

    def forget_programs(self) -> None:
        self._scorings.clear()

    def _scoring(self, piece: Storage, task: str, wants_chances: bool) -> Scoring:
        stepper, threads = self._stepper, self._stepper.threads
        form = wants_chances, piece.rows is None, piece.n_inputs, *map(form_of, piece.fields)

        def for_count() -> Scoring:
            likeness = stepper.likeness(piece.shapes, piece)
            place = form, piece.n_samples, stepper.objective.form
            if likeness and (found := Scoring.shelved(likeness, place, threads)):
                return self._scorings.get((form, "chunk", found.chunk), partial(found.copied_for, likeness))
            chunk = best_chunk(stepper.problem(piece.shapes, piece).graph, piece.n_samples, threads)
            if known := self._scorings.find((form, "chunk", chunk)):
                return known
            problem, likeness = stepper.to_compile(piece.shapes, piece)
            scoring = Scoring(problem, task, wants_chances, piece, chunk, threads, likeness)
            scoring.shelve(likeness, place, threads)
            return self._scorings.keep((form, "chunk", chunk), scoring)

        while (scoring := self._scorings.get((form, "count", piece.n_samples), for_count)).is_stale:
            self._scorings.clear()
        return scoring


def _targets(piece: Storage, output: Shape, task: str) -> Array | tuple[Array, ...]:
    """In the form of the predictions where they have one, and else as they are."""
    shape = piece.targets[0].array.shape[1:]
    if len(piece.targets) == 1 and (task != "values" or output in (shape, (*shape, 1))):
        return np.array(true_labels(piece, output, task))
    arrays = [np.array(field.take(piece.locate(slice(None)))) for field in piece.targets]
    return tuple(arrays) if len(arrays) > 1 else arrays[0]
