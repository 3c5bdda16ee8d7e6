"""What decides a stream's events, and where it comes from: the caller, else the model, else a default."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from sprat.arrays import real_number, whole_number
from sprat.by_name import facts_of
from sprat.export.checks import Subject
from sprat.graph.operations.recurrent import Recurrent
from sprat.graph.operations.spectrum import Spectrum
from sprat.graph.streaming.cut import hop_unit

MOST_READINGS = 1 << 30  # in a time of the rule, which is an int32
_OF_CLASSES = "smoothing", "threshold", "dead_time"
_MOST_VALUES = 1 << 24  # in a hop
_NO_SIGNALS = "table", "vectors", "images", "patches"  # kinds of data


@dataclass(frozen=True)
class Settings:
    """Times are in readings. A model keeps these in `metadata["stream"]`."""

    hop: int
    smoothing: int
    """The mean age of the probabilities in their running average."""
    threshold: float
    dead_time: int
    background: tuple[Any, ...]
    exact: bool
    """Whether recurrent layers run over each whole window, and keep no state."""

    def json(self) -> dict[str, Any]:
        return asdict(self) | {"background": list(self.background)}


NAMES = [field.name for field in fields(Settings)]


def taken_from(options: dict[str, Any]) -> dict[str, Any]:
    """Removes the settings of a stream from some keywords, and returns those that are not None."""
    return {name: value for name in NAMES if (value := options.pop(name, None)) is not None}


def window_of(subject: Subject) -> int:
    if subject.inputs.are_several or not subject.inputs.shape:
        raise ValueError(
            f"A stream needs a model with one input of (time, channels), not {list(subject.inputs.shapes)}."
        )
    return subject.inputs.shape[0]


def suited_hop(subject: Subject, hops_a_window: int) -> int:
    """The nearest hop at which the model can keep its columns."""
    window = window_of(subject)
    unit = hop_unit(subject.graph, window // hops_a_window)
    unit = unit if unit > 1 else hop_unit(subject.graph, window // 2)  # long frames are worth a longer hop
    return unit * max(1, round(window / hops_a_window / unit))


def settings_for(subject: Subject, given: Mapping[str, Any]) -> Settings:
    """What is None in `given` is not given."""
    window, stored = window_of(subject), facts_of(subject.model).get("stream", {})
    for source, what in (stored, 'The model\'s metadata["stream"]'), (given, "stream="):
        if not isinstance(source, Mapping) or not set(source) <= set(NAMES):
            raise ValueError(f"{what} must be a dict with some of the keys {NAMES}, not {source!r:.200}.")
    if given.get("background") is not None and "background" in stored:
        has_background = bool(_class_list(given["background"], subject.class_names))
        if has_background != bool(stored["background"]):  # the stored rule suits the other mode
            stored = {name: value for name, value in stored.items() if name not in _OF_CLASSES}
    own = {name: value for source in (stored, given) for name, value in source.items() if value is not None}
    is_anomaly = subject.task == "anomaly"
    own.setdefault("background", subject.class_names[:1] if is_anomaly else [])
    own = checked(own, subject.class_names, subject.graph.inputs[0].size // window)
    background = own["background"]
    usual: dict[str, Any] = {
        "hop": own.get("hop") or suited_hop(subject, 8),
        # Overlapping windows err together, so a rare false alarm takes a long average to hide.
        "smoothing": window if is_anomaly else window // 5,
        "threshold": 0.5 if is_anomaly else 0.7 if background else 0.6,
        "dead_time": window if background else 0,
        "exact": False,
    }
    return Settings(**usual | own)


def checked(given: Mapping[str, Any], classes: list[Any], channels: int) -> dict[str, Any]:
    checks: dict[str, Callable[[Any], Any]] = {
        "hop": lambda value: _count(value, "hop", 1, _MOST_VALUES // channels),
        "smoothing": lambda value: _count(value, "smoothing"),
        "threshold": lambda value: real_number(value, "threshold", 0, 1),
        "dead_time": lambda value: _count(value, "dead_time"),
        "background": lambda value: _class_list(value, classes),
        "exact": _flag,
    }
    if not classes and (name := next((name for name in _OF_CLASSES if name in given), None)):
        raise ValueError(f"The model predicts values, which it reports at every hop. Leave {name}= out.")
    return {name: checks[name](value) for name, value in given.items()}


def _flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"exact must be True or False, not {value!r}.")
    return bool(value)


def _count(value: Any, name: str, least: int = 0, most: int = MOST_READINGS) -> int:
    if (count := whole_number(value, name, least)) > most:
        raise ValueError(f"{name} may be at most {most:,} readings, not {count:,}.")
    return count


def _class_list(background: Any, classes: list[Any]) -> tuple[Any, ...]:
    """The classes that are named, as the model spells them."""
    if isinstance(background, str):  # one class, or A,B
        is_one = background in map(str, classes)
        background = [background] if is_one else filter(None, map(str.strip, background.split(",")))
    named = set(map(str, background if isinstance(background, Iterable) else [background]))
    if named and not classes:
        raise ValueError("The model predicts values, so it has no classes for background=.")
    if respelt := named - set(map(str, classes)):
        from sprat.data.tables.reading.cells import key  # which the exact names need not load

        spellings = {key(name): str(name) for name in classes}
        named = (named - respelt) | {spellings.get(key(name), name) for name in respelt}
    if unknown := sorted(named - set(map(str, classes))):
        raise ValueError(f"background= names {unknown}, but the classes are {classes!r:.500}.")
    if named and len(named) == len(classes):
        raise ValueError("background= names every class, which leaves no event to report.")
    return tuple(name for name in classes if str(name) in named)


def is_on_signals(subject: Subject) -> bool:
    """By its data or, where that is unknown, by its input and its layers."""
    schema, shape = facts_of(subject.model).get("data"), subject.inputs.shape
    if subject.inputs.are_several or not shape or shape[0] == 1:
        return False
    if isinstance(schema, dict) and schema.get("kind") in _NO_SIGNALS:
        return False
    if len(shape) == 1:
        ops = [node.op for node in subject.graph.nodes]
        return any(isinstance(op, Recurrent | Spectrum) or getattr(op, "axes", 0) == 1 for op in ops)
    return len(shape) == 2 or (len(shape) == 3 and min(shape[1:]) == 1 and shape[0] > max(shape[1:]))
