"""The job behind `sprat eval --events`."""

import bisect
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sprat.data.tables.meaning import hints
from sprat.data.tables.reading.cells import key, listing
from sprat.export.checks import Subject
from sprat.export.stream.running import Stream
from sprat.export.stream.settings import NAMES
from sprat.files import PathLike
from sprat.nn import Module
from sprat.tasks.events.finding import EventFinder
from sprat.tasks.events.leaks import held_out_rows, listener_of, refuse_training_sound
from sprat.tasks.events.matching import Span, match
from sprat.tasks.events.recordings import Truth
from sprat.tasks.sources.normal import as_names
from sprat.tasks.sources.reread import schema_of


class _Heard(NamedTuple):
    """Of one stretch."""

    labelled: list[Span]
    reports: list[tuple[int, Any]]
    seconds: float
    """NaN without a rate."""
    rate: float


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
    schema, classes, notes = schema_of(model), Subject.of(model).class_names, list[str]()
    if not classes:
        raise ValueError("The model predicts values, so it has no events to score. Leave events out.")
    if normal is not None and model.task != "anomaly":
        raise ValueError("normal= is for anomaly models. For any other, background= says what is no event.")
    of_files = {name: value for name, value in options.items() if name not in NAMES}
    rows = None if everything else held_out_rows(model, source, of_files)
    if rows is not None:
        notes.append("The model came from this data, so only the held-out stretches are scored.")
    finder, heard = EventFinder(model, source, Truth(label, labels, rows), int8, **options), []
    listener = None if everything else listener_of(model)
    for stretch, events in finder.stretches(listener.passed if listener else iter):
        reports, rate = [(event.position, event.label) for event in events], stretch.rate or np.nan
        heard.append(_Heard(stretch.spans, reports, finder.readings / rate, rate))
    names = list(dict.fromkeys(span.label for each in heard for span in each.labelled))
    if model.task == "anomaly":
        class_of = _classes_of_anomalies(names, classes, schema, normal, notes)
    else:
        class_of = _classes(names, classes, notes)
    facts = _counted(heard, class_of, classes, finder.stream)
    if listener:
        refuse_training_sound(listener.clips, facts["n_events"])
    if facts["hours"] is None:
        notes.append("The log has no times, and the model no rate= from training, so hours are unknown.")
    return facts | {"stream": finder.stream.settings.json(), "notes": notes + finder.notes}


def _counted(
    heard: list[_Heard], class_of: dict[Any, Any], classes: list[Any], stream: Stream
) -> dict[str, Any]:
    background = stream.settings.background
    true, found, false, delays = Counter[Any](), Counter[Any](), Counter[Any](), list[float]()
    for labelled, reports, _, rate in heard:
        spans = _events(labelled, class_of, background)
        matches = match(reports, spans, stream.window)
        true.update(span.label for span in spans)
        found.update(span.label for span, _ in matches.found)
        delays += [(position + 1 - span.start) / rate for span, position in matches.found]
        has_state = _has_state(spans)  # without a background, no report is wrong where nothing is labelled
        false.update(name for position, name in matches.false if background or has_state(position))
    seconds = sum(each.seconds for each in heard)
    hours = None if np.isnan(seconds) else seconds / 3600
    return {
        "n_events": true.total(),
        "n_found": found.total(),
        "share_found": found.total() / true.total() if true else None,
        "n_false": false.total(),
        "false_per_hour": false.total() / hours if hours else None,
        "hours": hours,
        "median_delay": float(np.median(delays)) if delays and hours else None,
        "per_class": {
            str(name): {"n_events": true[name], "n_found": found[name], "n_false": false[name]}
            for name in classes
            if name not in background
        },
    }


def _classes(names: list[Any], classes: list[Any], notes: list[str]) -> dict[Any, Any]:
    """The model's class for each label that has one."""
    known = {key(name): name for name in classes}
    unknown = [name for name in names if key(name) not in known]
    if len(unknown) == len(names) > 1:
        raise ValueError(f"None of the labels {listing(names)} is a class of the model: {listing(classes)}.")
    if unknown:
        notes.append(f"The labels {listing(unknown)} are no classes of the model, and count as no event.")
    return {name: known[key(name)] for name in names if key(name) in known}


def _classes_of_anomalies(
    names: list[Any], classes: list[Any], schema: dict[str, Any], given: Any, notes: list[str]
) -> dict[Any, Any]:
    """A track marks only what is unusual, so a name that training lacked is an anomaly."""
    known = set(map(key, schema["classes"] or ()))
    if given is not None:
        normal = set(map(key, as_names(given)))
    else:
        normal = set(map(key, schema.get("normal") or ())) | ((hints.NORMAL | hints.NO) - known)
        if new := [name for name in names if key(name) not in normal and key(name) not in known]:
            notes.append(f"The labels {listing(new)} count as anomalies. normal= overrides that.")
    usual, anomaly = classes
    return {name: usual if key(name) in normal else anomaly for name in names}


def _events(spans: list[Span], class_of: dict[Any, Any], background: tuple[Any, ...]) -> list[Span]:
    """In order. A stream reports once what goes on without a break."""
    events: list[Span] = []
    for start, stop, name in sorted(spans, key=lambda span: span[:2]):
        if name not in class_of or class_of[name] in background:
            continue
        last = events[-1] if events else None
        if last and last.label == class_of[name] and (last.stop >= start or not background):
            events[-1] = last._replace(stop=max(stop, last.stop))
        else:
            events.append(Span(start, stop, class_of[name]))
    return events


def _has_state(spans: list[Span]) -> Callable[[int], bool]:
    """Whether a position lies in one of the spans."""
    starts = [span.start for span in spans]

    def has_state(position: int) -> bool:
        begun = bisect.bisect(starts, position)
        return begun > 0 and position < spans[begun - 1].stop

    return has_state
