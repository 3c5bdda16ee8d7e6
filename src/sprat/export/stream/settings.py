"""What decides a stream's events, and where it comes from: the caller, else the model, else a default."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from sprat.arrays import real_number, whole_number
from sprat.export.checks import Subject
from sprat.graph.streaming.cut import hop_unit

MOST_READINGS = 1 << 30  # in a time of the rule, which is an int32
_OF_CLASSES = "smoothing", "threshold", "dead_time"
_MOST_VALUES = 1 << 24  # in a hop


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
    window, metadata = window_of(subject), subject.model.metadata
    stored = metadata.get("stream", {}) if isinstance(metadata, dict) else {}
    for source, what in (stored, 'The model\'s metadata["stream"]'), (given, "stream="):
        if not isinstance(source, Mapping) or not set(source) <= set(NAMES):
            raise ValueError(f"{what} must be a dict with some of the keys {NAMES}, not {source!r:.200}.")
    named = (
        _class_list(given["background"], subject.class_names) if given.get("background") is not None else None
    )
    if named is not None and "background" in stored and bool(named) != bool(stored["background"]):
        stored = {
            name: stored[name] for name in stored if name not in _OF_CLASSES
        }  # they suit the other mode
    own = {name: value for source in (stored, given) for name, value in source.items() if value is not None}
    is_anomaly = subject.task == "anomaly"
    own.setdefault("background", subject.class_names[:is_anomaly])
    own = checked(own, subject.class_names, subject.graph.inputs[0].size // window)
    background = own["background"]
    usual: dict[str, Any] = {
        "hop": own.get("hop") or suited_hop(subject, 8),
        # Overlapping windows err together, so a rare false alarm takes a long average to hide.
        "smoothing": window if is_anomaly else window // 5,
        "threshold": 0.5 if is_anomaly else 0.7 if background else 0.6,
        "dead_time": window * bool(background),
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
    for name in [name for name in _OF_CLASSES if name in given and not classes]:
        raise ValueError(f"The model predicts values, which it reports at every hop. Leave {name}= out.")
    return {name: checks[name](value) for name, value in given.items()}


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"exact must be True or False, not {value!r}.")
    return value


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
    if unknown := sorted(named - set(map(str, classes))):
        raise ValueError(f"background= names {unknown}, but the classes are {classes!r:.500}.")
    if named and len(named) == len(classes):
        raise ValueError("background= names every class, which leaves no event to report.")
    return tuple(name for name in classes if str(name) in named)
