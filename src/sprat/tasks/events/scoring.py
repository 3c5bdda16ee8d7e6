"""The job behind `sprat eval --events`."""

import bisect
import contextlib
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data.tables import Recordings
from sprat.data.tables.meaning import hints
from sprat.data.tables.reading.cells import key, listing
from sprat.export.checks import Subject
from sprat.export.stream.settings import NAMES
from sprat.files import PathLike
from sprat.nn import Module
from sprat.tasks.events.finding import Search
from sprat.tasks.events.matching import Span, match
from sprat.tasks.events.recordings import Truth
from sprat.tasks.sources.normal import as_names
from sprat.tasks.sources.reread import read_as, schema_of
from sprat.tasks.sources.seen import unseen


def score_events(
    model: Module,
    source: Any,
    *,
    label: str | None = None,
    labels: PathLike | None = None,
    normal: Any = None,
    everything: bool = False,
    int8: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """`sprat eval --events`: the share of a long log's events that a stream finds, and its false ones.

    The true events are in the column `label`, or in the Audacity label track `labels`, which is by default
    NAME.txt beside the file. `options` are those of `Stream`, and those of how files are written.
    """
    schema, classes = schema_of(model), Subject.of(model).class_names
    if not classes:
        raise ValueError("The model predicts values, so it has no events to score. Leave events out.")
    if normal is not None and model.task != "anomaly":
        raise ValueError("normal= is for anomaly models. For any other, background= says what is no event.")
    rows, notes = (None, []) if everything or labels else _held_out(model, source, options)
    search = Search(model, source, Truth(label, labels, rows), int8, **options)
    settings, window = search.stream.settings, search.stream.window
    heard, seconds = [], 0.0
    for stretch, events in search.stretches():
        heard.append((stretch.spans, [event[:2] for event in events]))
        seconds += search.readings / (rate := stretch.rate or np.nan)
    names = list(dict.fromkeys(span.label for spans, _ in heard for span in spans))
    class_of = (
        _classes_of_anomalies(names, classes, schema, normal, notes)
        if model.task == "anomaly"
        else _classes(names, classes, notes)
    )
    true, found, false, delays = Counter[Any](), Counter[Any](), Counter[Any](), list[int]()
    for labelled, reports in heard:
        spans = _events(labelled, class_of, settings.background)
        matches = match(reports, spans, window)
        true.update(span.label for span in spans)
        found.update(span.label for span, _ in matches.found)
        delays += [position + 1 - span.start for span, position in matches.found]
        is_judged = (lambda position: True) if settings.background else _has_state(spans)
        false.update(name for position, name in matches.false if is_judged(position))
    hours = None if np.isnan(seconds) else seconds / 3600
    if hours is None:
        notes.append("The log has no times, and the model no rate= from training, so hours are unknown.")
    return {
        "n_events": true.total(),
        "n_found": found.total(),
        "share_found": found.total() / true.total() if true else None,
        "n_false": false.total(),
        "false_per_hour": hours and false.total() / hours,
        "hours": hours,
        "median_delay": float(np.median(delays)) / rate if delays and hours else None,
        "per_class": {
            str(name): {"n_events": true[name], "n_found": found[name], "n_false": false[name]}
            for name in classes
            if name not in settings.background
        },
        "stream": settings.json(),
        "notes": notes + search.notes,
    }


def _held_out(model: Module, source: Any, options: dict[str, Any]) -> tuple[Array | None, list[str]]:
    """Of the log that the model came from, the rows at which held-out stretches start and stop."""
    schema, record, dataset = schema_of(model), model.metadata.get("seen"), None
    of_files = {name: value for name, value in options.items() if name not in NAMES}
    if record and schema["kind"] == "recordings" and not schema.get("padded"):
        with contextlib.suppress(ValueError):  # then it is not laid out as the training data was
            dataset = read_as(schema, source, labels=True, **of_files)
    if not isinstance(dataset, Recordings):
        return None, []
    if (held := unseen(record, dataset, schema, source)) is None:
        return None, []
    starts = dataset.rows_of(held)
    stops = starts + schema["window"]
    is_first = np.append(True, starts[1:] > stops[:-1])
    ends = np.column_stack([starts[is_first], stops[np.roll(is_first, -1)]]).ravel()
    return ends, ["The model came from this data, so only the held-out stretches are scored."]


def _classes(names: list[Any], classes: list[Any], notes: list[str]) -> dict[Any, Any]:
    known = {key(name): name for name in classes}
    unknown = [name for name in names if key(name) not in known]
    if len(unknown) == len(names) > 1:
        raise ValueError(f"None of the labels {listing(names)} is a class of the model: {listing(classes)}.")
    notes += [f"The labels {listing(unknown)} are no classes of the model, and count as no event."] * bool(
        unknown
    )
    return {name: known[key(name)] for name in names if name not in unknown}


def _classes_of_anomalies(
    names: list[Any], classes: list[Any], schema: dict[str, Any], given: Any, notes: list[str]
) -> dict[Any, Any]:
    """A track marks only what is unusual, so a name that training lacked is an anomaly."""
    known = set(map(key, schema["classes"] or ()))
    usual = {*map(key, schema.get("normal") or ()), *(hints.NORMAL | hints.NO) - known}
    normal = [
        name for name in names if key(name) in (usual if given is None else set(map(key, as_names(given))))
    ]
    if given is None and (new := [name for name in names if name not in normal and key(name) not in known]):
        notes.append(f"The labels {listing(new)} count as anomalies. normal= overrides that.")
    return {name: classes[name not in normal] for name in names}


def _events(spans: list[Span], class_of: dict[Any, Any], background: tuple[Any, ...]) -> list[Span]:
    """In order. A stream reports once what goes on without a break."""
    events: list[Span] = []
    for start, stop, name in sorted(spans, key=lambda span: span[:2]):
        if name not in class_of or class_of[name] in background:
            continue
        if events and events[-1].label == class_of[name] and (events[-1].stop >= start or not background):
            start, stop = events[-1].start, max(stop, events.pop().stop)
        events.append(Span(start, stop, class_of[name]))
    return events


def _has_state(spans: list[Span]) -> Callable[[int], bool]:
    """Where no state is labelled, no report is wrong."""
    starts = [span.start for span in spans]
    return lambda position: (k := bisect.bisect(starts, position)) > 0 and position < spans[k - 1].stop
