"""Choosing a stream's settings on validation data."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.export.checks import Subject
from sprat.export.stream.settings import Settings, checked, settings_for, suited_hop
from sprat.graph.streaming.cut import cut
from sprat.nn import Module
from sprat.tasks.events.matching import Span, match
from sprat.tasks.events.splicing import spliced

_HOPS_A_WINDOW = 4, 6, 8, 12
_FALSE_COST = 3  # in misses. A real stream is far quieter than a spliced one
_SMOOTHINGS, _THRESHOLDS = (1 / 16, 1 / 8, 1 / 5, 1 / 4, 3 / 8, 1 / 2, 3 / 4), (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_MOST_WORK, _LEAST_WINDOWS, _MOST_WINDOWS = 4e9, 30, 500  # for the signal that they are tried on
_MOST_WORK_A_SECOND = 2e6  # multiply-adds, which keep a 64 MHz Cortex-M4 busy for under a tenth of the time
_LEAST_SAMPLES = 16


def wishes(schema: Schema, given: Mapping[str, Any]) -> dict[str, Any]:
    """What the user has said of the stream, checked before any training."""
    if given and not _is_signal(schema):
        raise ValueError(f"{next(iter(given))}= is for a model on signals or sound. For a log, give window=.")
    if "background" in given and schema["task"] == "anomaly":
        raise ValueError("For anomalies, normal= says what is no event. Leave background= out.")
    own = checked(given, schema["classes"] or [], schema["sample_shape"][-1])
    return {name: list(value) if name == "background" else value for name, value in own.items()}


def _is_signal(schema: Schema) -> bool:
    return len(schema["sample_shape"]) == 2 and schema["kind"] not in ("images", "patches")


def settle_stream(
    model: Module, given: Mapping[str, Any], twin: Module | None, val: Dataset | None, seed: int
) -> None:
    """Store the settings of a trained model's stream in it. `twin` has not been trained on `val`."""
    schema = model.metadata["data"]
    if _is_signal(schema) and twin is not None and val is not None and model.task == "classes":
        given = _chosen(twin, val, given, schema.get("sample_rate"), seed).json()
    if given:
        model.metadata["stream"] = dict(given)


def _chosen(twin: Module, val: Dataset, given: Mapping[str, Any], rate: float | None, seed: int) -> Settings:
    """With few samples in `val`, the defaults stay."""
    subject = Subject.of(twin)
    usual, window = settings_for(subject, given), subject.inputs.shape[0]
    hops = [usual.hop] if "hop" in given else _hops(subject, rate)
    work = max(subject.graph.multiply_adds, 4 * subject.graph.inputs[0].size)  # of a window, with its copies
    windows = np.clip(_MOST_WORK / sum(work * window / hop for hop in hops), _LEAST_WINDOWS, _MOST_WINDOWS)
    signal, spans = spliced(val, list(map(subject.class_names.index, usual.background)), int(windows), seed)
    if len(val) < _LEAST_SAMPLES or not spans:
        return replace(usual, hop=max(usual.hop, hops[-1]))
    smoothings = [usual.smoothing] if "smoothing" in given else [int(window * n) for n in _SMOOTHINGS]
    # At even odds, a long quiet raises false events that a short validation does not show.
    safe = [own for own in _THRESHOLDS if own > 0.5 or not usual.background]
    thresholds = [usual.threshold] if "threshold" in given else safe
    weight = min(len(val) / 2 / len(spans), 1)  # samples that are used again tell nothing new
    costs = {}
    for hop in hops:
        pairs = itertools.product(smoothings, thresholds)
        rules = [replace(usual, hop=hop, smoothing=s, threshold=t) for s, t in pairs]
        for rule, errors in zip(rules, _errors(twin, subject, signal, spans, rules), strict=True):
            costs[rule] = weight * errors + _distance(rule, usual, window)
    return min(costs, key=costs.__getitem__)


def _distance(rule: Settings, usual: Settings, window: int) -> float:
    """In errors. Among near equals, the defaults are the safest."""
    smoothing = abs(rule.smoothing - usual.smoothing) / window
    threshold = abs(rule.threshold - usual.threshold)
    return 4 * smoothing + threshold + abs(math.log(rule.hop / usual.hop))


def _hops(subject: Subject, rate: float | None) -> list[int]:
    """The longest first. That one stays, whatever its work."""
    longest, *others = sorted({suited_hop(subject, count) for count in _HOPS_A_WINDOW}, reverse=True)

    def work_a_second(hop: int) -> float:
        return cut(subject.graph, hop, None, in_ticks=False).multiply_adds * (rate or 0) / hop

    return [longest, *[hop for hop in others if work_a_second(hop) <= _MOST_WORK_A_SECOND]]


def _errors(
    twin: Module, subject: Subject, signal: Array, spans: list[Span], rules: list[Settings]
) -> list[int]:
    """Of rules with one hop."""
    from sprat.export.stream.replaying import replayed  # which loads the exporter

    window, hop = subject.inputs.shape[0], rules[0].hop
    windows = np.moveaxis(sliding_window_view(signal, window, 0)[::hop], -1, 1)
    errors = []
    for hops, classes in replayed(twin.predict_proba(windows), subject.class_names, rules):
        positions = window - 1 + hop * hops
        found, false = match(zip(positions.tolist(), classes.tolist(), strict=True), spans, window)
        missed = set(spans).difference(span for span, _ in found)
        # Taking one class for another does not grow with the quiet time.
        mistaken = match(
            [(at, None) for at, _ in false], [span._replace(label=None) for span in missed], window
        )
        errors.append(len(missed) + len(mistaken.found) + _FALSE_COST * len(mistaken.false))
    return errors
