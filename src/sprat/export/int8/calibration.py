"""Fitting an int8 model to real data."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from sprat import nn
from sprat.arrays import Array, Field, Storage, as_numbers
from sprat.compiler import Call, Shape, Tensor, slot
from sprat.export.checks import answers, is_same_sample
from sprat.export.int8.comparison import Comparison, compare
from sprat.export.int8.quantize import check_supported, quantized
from sprat.export.layers import prediction_layers, with_input_centred
from sprat.export.lowering import ChipGraph, lower_logits
from sprat.export.steps import Prediction, Step, executable, with_constants_folded
from sprat.kernels.channels import standardize
from sprat.kernels.int8 import observe
from sprat.nn.targets import check_targets, true_labels
from sprat.samples import input_pieces, is_pair, pieces, refuse_bad_samples, storage_of

MOST_WORK = 2e9  # multiply-adds in one pass over the samples that are used
FEWEST_SAMPLES, MOST_SAMPLES = 200, 20_000
_KEPT = (1.0, 0.99, 0.9)  # shares of the samples that a range may cover, so that a glitch does not coarsen it


def calibrate(
    model: nn.Sequential, shape: Shape, data: Any, multiply_adds: int, max_drop: float
) -> tuple[Prediction, Comparison]:
    steps, source, z = _float_steps(model, shape)
    check_supported(steps)
    count = int(np.clip(MOST_WORK / (multiply_adds + 50 * source.size), FEWEST_SAMPLES, MOST_SAMPLES))
    samples, labels = _spread_samples(model, shape, z.shape[1:-1], data, count)
    wanted = answers(model, samples)
    extremes = _extremes(steps, source, samples)
    if not np.isfinite(extremes).all():
        raise ValueError(
            "The model's activations overflow on the calibration data, so int8 cannot hold them."
        )
    best, least_error, widest = None, math.inf, None
    for share in _KEPT:
        lows, highs = np.quantile(extremes[..., 0], 1 - share, 0), np.quantile(extremes[..., 1], share, 0)
        if widest is not None and (2 * (highs - lows) >= widest).all():
            continue
        widest = highs - lows
        ranges = {_result(step).base: (low, high) for step, low, high in zip(steps, lows, highs, strict=True)}
        prediction = quantized(steps, source, z, ranges, model._task)
        found = prediction.run(samples)
        # Rare, large values may be what matters most, so they are clipped only for a clear gain.
        if (error := float(abs(found - wanted).mean())) < least_error / 2 or best is None:
            best, least_error = (prediction, found), error
    assert best
    prediction, found = best
    comparison, complaint = compare(model, wanted, found, labels, max_drop)
    if complaint:
        raise ValueError(
            f"Int8 loses too much ({complaint}), so nothing was written. Inputs of very different sizes are "
            "the usual cause: start the model with nn.Standardize and train again. Or export in float, "
            "or allow a larger max_drop."
        )
    return prediction, comparison


def _float_steps(model: nn.Sequential, shape: Shape) -> tuple[list[Step], Tensor, Tensor]:
    """The first step alone reads the input, and standardizes it. That is where it becomes int8."""
    layers = with_input_centred(prediction_layers(model, shape))
    for start in ([], [nn.Standardize(0, 1)]):
        graph = ChipGraph(model, shape, int8=True)
        z = lower_logits(graph, [*start, *layers])
        steps = with_constants_folded(graph.program.steps)
        if [step.call.kernel for step in steps if graph.input.base in step.bases()] == [standardize]:
            break
    return steps, graph.input, z


def _result(step: Step) -> Tensor:
    result: Tensor = step.call.args[0]
    return result


def _extremes(steps: list[Step], source: Tensor, samples: Array) -> Array:
    """[sample, step, least and greatest]."""
    extremes, row = np.empty((len(samples), len(steps), 2), np.float32), slot((len(steps), 2))
    watched: list[Step] = []
    for number, step in enumerate(steps):
        watched += step, Step(Call(observe, row.at(number), _result(step)), step.origin, step.target)
    program = executable(watched)
    for sample, found in zip(samples, extremes, strict=True):
        program.bind(source, sample)
        program.bind(row, found)
        program.run()
    return extremes.astype(np.float64)


def _pieces(model: nn.Sequential, data: Any) -> tuple[bool, Iterable[Storage]]:
    """Whether the data has labels, and its arrays."""
    if hasattr(data, "__array__"):
        return False, [Storage((Field(as_numbers(data)),))]
    if storage := storage_of(data) or storage_of(getattr(data, "dataset", None)):
        bare = len(storage.fields) == 1
    else:  # a list of samples alone, as opposed to one of pairs
        first = data[0] if isinstance(data, list) and data and not is_pair(data) else ()
        bare = not isinstance(first, tuple) and (not isinstance(first, list) or len(first) != 2)
    return not bare, input_pieces(data) if bare else pieces(data, model.classes)


def _spread_samples(
    model: nn.Sequential, shape: Shape, output: Shape, data: Any, count: int
) -> tuple[Array, Array | None]:
    """A fair draw of up to `count` samples, with their labels if there are any, in bounded memory."""
    if isinstance(data, bool):
        raise TypeError(f"int8 takes the data to calibrate on, such as the training set, not {data}.")
    labelled, parts = _pieces(model, data)
    rng, seen = np.random.default_rng(0), 0
    kept: list[Array] = []
    for piece in parts:
        found = piece.fields[0].array.shape[1:]
        if not is_same_sample(found, shape):
            raise ValueError(f"The model takes samples of shape {shape}, but those for int8 have {found}.")
        lots = rng.random(piece.n_samples)
        drawn = np.sort(np.argsort(lots)[:count])
        part = Storage(piece.fields, piece.locate(drawn))
        with np.errstate(over="ignore"):
            x = np.asarray(part.fields[0].take(part.rows), np.float32).reshape(len(drawn), *shape)
        if not all(np.isfinite(array).all() for array in (x, *[f.take(part.rows) for f in part.fields[1:]])):
            refuse_bad_samples(piece, drawn, seen + drawn)
        columns: list[Array] = [lots[drawn], x]
        if labelled:
            check_targets(part, output, model._task, seen + drawn)
            columns.append(true_labels(part, output, model._task))
        kept = [np.concatenate(pair) for pair in zip(kept, columns, strict=True)] if kept else columns
        if len(kept[0]) > 2 * count:
            kept = [column[np.argsort(kept[0])[:count]] for column in kept]
        seen += piece.n_samples
    if not seen:
        raise ValueError("The data for int8 is empty, so there is nothing to calibrate on.")
    _, samples, *labels = (column[np.argsort(kept[0])[:count]] for column in kept)
    return samples, labels[0] if labels else None
