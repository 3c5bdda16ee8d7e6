"""Fitting an int8 model to real data."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from sprat.arrays import Array, Field, Storage, as_numbers
from sprat.export.checks import Subject
from sprat.export.int8.comparison import Comparison, compare
from sprat.export.int8.floats import extremes
from sprat.export.int8.preparing import prepared
from sprat.export.int8.quantize import Quantizer, unsupported
from sprat.export.int8.scales import has_scales, own_ranges, unclipped
from sprat.export.int8.weights import with_int8_weights
from sprat.export.lowering import float_prediction
from sprat.export.ports import is_same_sample
from sprat.export.steps import Form, Prediction
from sprat.graph.node import Graph
from sprat.nn.targets import check_targets, true_labels
from sprat.samples import fields_of, input_pieces, is_pair, pieces, refuse_bad_samples, several, storage_of

MOST_WORK = 2e9  # multiply-adds in one pass over the samples that are used
FEWEST_SAMPLES, MOST_SAMPLES = 200, 20_000
_KEPT = (1.0, 0.99, 0.9)  # shares of the samples that a range may cover, so that a glitch does not coarsen it


def calibrate(subject: Subject, data: Any, max_drop: float) -> tuple[Prediction, Comparison]:
    """All in integers if each operation has such a form, and otherwise with int8 weights alone.

    A model that has its own scales keeps them, and the data only checks them.
    """
    work = subject.graph.multiply_adds + 50 * math.prod(subject.inputs.shape)
    samples, labels = _spread_samples(
        subject, data, int(np.clip(MOST_WORK / work, FEWEST_SAMPLES, MOST_SAMPLES))
    )
    graph, wanted = prepared(subject.graph), subject.answers(samples)
    if has_scales(subject.model):
        found = (prediction := with_own_scales(subject)).run(subject.options.as_given(samples))
    elif node := unsupported(graph):
        prediction = _with_float_activations(subject, subject.place_of(node))
        found = prediction.run(subject.options.as_given(samples))
    else:
        prediction, found = _in_integers(subject, graph, samples, wanted)
    comparison, complaint = compare(subject, wanted, found, labels, max_drop, prediction.form)
    if complaint:
        raise ValueError(
            f"Int8 loses too much ({complaint}), so nothing was written. Inputs of very different sizes are "
            "the usual cause: start the model with nn.Standardize and train again. Or export in float, "
            "or allow a larger max_drop."
        )
    return prediction, comparison


def with_own_scales(subject: Subject) -> Prediction:
    """For a model from an int8 file. That may have left some of its layers in float."""
    ranges = own_ranges(graph := prepared(subject.graph))
    lacking = (node for node in graph.nodes if node.batched and node.inputs and node not in ranges)
    if node := unsupported(graph) or unclipped(subject.graph) or next(lacking, None):
        return _with_float_activations(subject, subject.place_of(node))
    return Quantizer(subject, graph, ranges, finely=True).predicted()


def _with_float_activations(subject: Subject, obstacle: str) -> Prediction:
    if not (graph := with_int8_weights(subject.graph)):
        raise ValueError(
            f"{obstacle} has no int8 form, and the model has no weights that int8 would shrink. "
            "Export it in float, without int8."
        )
    return replace(float_prediction(replace(subject, graph=graph)), form=Form.INT8_WEIGHTS, obstacle=obstacle)


def _in_integers(subject: Subject, graph: Graph, samples: Array, wanted: Array) -> tuple[Prediction, Array]:
    """The best of a few choices of ranges, with its outputs."""
    seen = extremes(graph, several(subject.inputs.split(samples)))
    ends = np.stack(list(seen.values()), 1)
    if not np.isfinite(ends).all():
        raise ValueError(
            "The model's activations overflow on the calibration data, so int8 cannot hold them."
        )
    best, least_error, widest, given = None, math.inf, None, subject.options.as_given(samples)
    for share in _KEPT:
        lows, highs = np.quantile(ends[..., 0], 1 - share, 0), np.quantile(ends[..., 1], share, 0)
        if widest is not None and (2 * (highs - lows) >= widest).all():
            continue
        widest = highs - lows
        prediction = Quantizer(
            subject, graph, dict(zip(seen, zip(lows, highs, strict=True), strict=True))
        ).predicted()
        found = prediction.run(given)
        # Rare, large values may be what matters most, so they are clipped only for a clear gain.
        if (error := float(abs(found - wanted).mean())) < least_error / 2 or best is None:
            best, least_error = (prediction, found), error
    assert best
    return best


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


def _spread_samples(subject: Subject, data: Any, count: int) -> tuple[Array, Array | None]:
    """A fair draw of up to `count` samples, with their labels if there are any, in bounded memory."""
    if isinstance(data, bool):
        raise TypeError(f"int8 takes the data to calibrate on, such as the training set, not {data}.")
    labelled, parts = _pieces(subject, data)
    shapes, output, task = subject.inputs.shapes, subject.outputs.shapes[0], subject.task
    rng, seen = np.random.default_rng(0), 0
    kept: list[Array] = []
    for piece in parts:
        if piece.n_inputs != len(shapes) or not all(map(is_same_sample, piece.shapes, shapes)):
            wanted, found = (" and ".join(map(str, each)) for each in (shapes, piece.shapes))
            raise ValueError(f"The model takes samples of shape {wanted}, but those for int8 have {found}.")
        lots = rng.random(piece.n_samples)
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
