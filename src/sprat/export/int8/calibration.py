"""Fitting an int8 model to real data."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.export.checks import Subject
from sprat.export.int8.comparison import Comparison, compare
from sprat.export.int8.drawing import drawn_samples
from sprat.export.int8.floats import extremes
from sprat.export.int8.preparing import prepared
from sprat.export.int8.quantize import Quantizer, unsupported
from sprat.export.int8.scales import has_scales, own_ranges, unclipped
from sprat.export.int8.weights import with_int8_weights
from sprat.export.lowering import float_prediction
from sprat.export.options import COUNT_RANGE
from sprat.export.prediction import Form, Prediction
from sprat.graph.node import Graph
from sprat.samples import several

MOST_WORK = 2e9  # multiply-adds in one pass over the samples that are used
FEWEST_SAMPLES, MOST_SAMPLES = 200, 20_000
_KEPT = (1.0, 0.99, 0.9)  # shares of the samples that a range may cover, so that a glitch does not coarsen it


def calibrate(subject: Subject, data: Any, max_drop: float) -> tuple[Prediction, Comparison]:
    """All in integers if each operation has such a form, and otherwise with int8 weights alone.

    A model that has its own scales keeps them, and the data only checks them.
    """
    count = int(np.clip(MOST_WORK / subject.work, FEWEST_SAMPLES, MOST_SAMPLES))
    samples, labels = drawn_samples(subject, data, count)
    graph, wanted = prepared(subject.graph), subject.answers(samples)
    if has_scales(subject.model):
        prediction = with_own_scales(subject)
        found = prediction.run(subject.options.as_given(samples))
    elif node := unsupported(graph):
        prediction = _with_float_activations(subject, subject.place_of(node))
        found = prediction.run(subject.options.as_given(samples))
    else:
        prediction, found = _in_integers(subject, graph, samples, wanted)
    comparison, complaint = compare(subject, wanted, found, labels, max_drop, prediction.form)
    if complaint:
        raise ValueError(
            f"Int8 loses too much ({complaint}), so nothing was written. {_likely_cause(subject, samples)} "
            "Or export in float, or allow a larger max_drop."
        )
    return prediction, comparison


def _likely_cause(subject: Subject, samples: Array) -> str:
    if subject.options.counts:
        given = subject.options.as_given(samples).reshape(-1, (subject.inputs.shape or (1,))[-1])
        is_lost = (np.isin(given, COUNT_RANGE).mean(0) > 0.01) | ~given.any(0)
        if lost := np.flatnonzero(is_lost & samples.reshape(given.shape).any(0)).tolist():
            return (
                f"As counts, the channels {lost} pass the range of int16 or round to 0. Give counts= the "
                "size of one count for each channel, in the units of the data."
            )
    return (
        "Inputs of very different sizes are the usual cause: start the model with nn.Standardize and train "
        "again."
    )


def with_own_scales(subject: Subject) -> Prediction:
    """For a model from an int8 file. That may have left some of its layers in float."""
    graph = prepared(subject.graph)
    ranges = own_ranges(graph)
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
    given = subject.options.as_given(samples)
    best, least_error, widest = None, math.inf, None
    for share in _KEPT:
        lows, highs = np.quantile(ends[..., 0], 1 - share, 0), np.quantile(ends[..., 1], share, 0)
        if widest is not None and (2 * (highs - lows) >= widest).all():  # no range would gain a bit
            continue
        widest = highs - lows
        ranges = {node: (low, high) for node, low, high in zip(seen, lows, highs, strict=True)}
        prediction = Quantizer(subject, graph, ranges).predicted()
        found = prediction.run(given)
        # Rare, large values may be what matters most, so they are clipped only for a clear gain.
        if (error := float(abs(found - wanted).mean())) < least_error / 2 or best is None:
            best, least_error = (prediction, found), error
    assert best
    return best
