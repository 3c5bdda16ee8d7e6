"""Drawing the samples to calibrate on, from data in any form."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sprat.arrays import Array, Field, Storage, as_numbers
from sprat.by_name import as_known
from sprat.export.checks import Subject
from sprat.export.ports import is_same_sample
from sprat.nn.targets import check_targets, true_labels
from sprat.samples import fields_of, input_pieces, is_pair, pieces, refuse_bad_samples, storage_of


def _pieces(subject: Subject, data: Any) -> tuple[bool, Iterable[Storage]]:
    """Whether the data has labels, and its arrays."""
    if hasattr(data, "__array__"):
        return False, [Storage((Field(as_numbers(data)),))]
    if subject.inputs.are_several and isinstance(data, tuple) and not isinstance(data[0], tuple):
        return False, [Storage(fields_of(data), None, len(data))]
    if storage := storage_of(data) or storage_of(getattr(data, "dataset", None)):
        bare = not storage.targets
    else:  # a list of samples alone, as opposed to one of pairs
        first = data[0] if isinstance(data, list) and data and not is_pair(data) else ()
        bare = not isinstance(first, tuple) and (not isinstance(first, list) or len(first) != 2)
    return not bare, input_pieces(data) if bare else pieces(data, subject.model.classes)


def _can_score(subject: Subject, part: Storage) -> bool:
    """A loss of the user's own may have targets that are unlike the outputs, as with several quantiles."""
    if subject.outputs.are_several or len(part.targets) != 1:
        return False
    target, output = part.targets[0].array.shape[1:], subject.outputs.shape
    return subject.task != "values" or output in (target, (*target, 1))


def drawn_samples(subject: Subject, data: Any, count: int) -> tuple[Array, Array | None]:
    """A fair draw of up to `count` samples, with their labels if there are any, in bounded memory."""
    if isinstance(data, bool):
        raise TypeError(f"int8 takes the data to calibrate on, such as the training set, not {data}.")
    has_targets = is_pair(data) and not subject.inputs.are_several
    labelled, parts = _pieces(subject, as_known(subject.model, data, labelled=has_targets))
    shapes, output, task = subject.inputs.shapes, subject.outputs.shapes[0], subject.task
    rng, seen = np.random.default_rng(0), 0
    kept: list[Array] = []
    for piece in parts:
        if piece.n_inputs != len(shapes) or not all(map(is_same_sample, piece.shapes, shapes)):
            wanted, found = (" and ".join(map(str, each)) for each in (shapes, piece.shapes))
            raise ValueError(f"The model takes samples of shape {wanted}, but those for int8 have {found}.")
        lots = rng.random(piece.n_samples)  # the samples with the lowest ones stay
        drawn = np.sort(np.argsort(lots)[:count])
        part = piece._replace(rows=piece.locate(drawn))
        with np.errstate(over="ignore"):
            inputs = tuple(np.asarray(field.take(part.rows), np.float32) for field in part.inputs)
        x = subject.inputs.join(inputs if subject.inputs.are_several else inputs[0])
        if not all(np.isfinite(array).all() for array in (x, *[f.take(part.rows) for f in part.targets])):
            refuse_bad_samples(piece, drawn, seen + drawn)
        columns: list[Array] = [lots[drawn], x]
        if labelled and _can_score(subject, part):
            check_targets(part, output, task, seen + drawn)
            columns.append(true_labels(part, output, task))
        kept = [np.concatenate(pair) for pair in zip(kept, columns, strict=True)] if kept else columns
        if len(kept[0]) > 2 * count:
            kept = [column[np.argsort(kept[0])[:count]] for column in kept]
        seen += piece.n_samples
    if not seen:
        raise ValueError("The data for int8 is empty, so there is nothing to calibrate on.")
    _, samples, *labels = (column[np.argsort(kept[0])[:count]] for column in kept)
    return samples, labels[0] if labels else None
