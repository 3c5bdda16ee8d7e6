"""Which columns are measurements, and which only say when, where or who."""

import enum
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.clock import SECONDS
from sprat.data.tables.reading.numbers import as_numbers
from sprat.data.tables.reading.options import as_list
from sprat.data.tables.reading.plan import Head

TIME_WORDS = {"time", "timestamp", "datetime", "date", "epoch", "epoc", "elapsed", "millis", "micros", "zeit"}
CLOCK_WORDS = {"t", "ts", "utc", "unix", "uptime", "clock", "tick", "ticks", "stamp", *SECONDS} - {"min"}
SUBJECTS = {"subject", "subj", "participant", "user", "person", "patient", "volunteer", "wearer", "speaker"}
RECORDINGS = {"recording", "session", "trial", "run", "take", "experiment", "file", "filename", "clip"}
COUNTERS = {"index", "idx", "row", "counter", "seq", "sequence", "sample", "packet", "frame", "unnamed"}
ID_WORDS = {"id", "uuid", "guid"}
NUMBER_WORDS = {"no", "nr", "num", "number", "name", "index", "idx", "code", "counter", "0", *ID_WORDS}
SERIAL_WORDS = {"key", "ref", "serial", "record", "entry", *NUMBER_WORDS}
MEASURES = {"value", "signal", "channel", "ch", "feature", "f", "a", "v"}
LABELS = {"label", "labels", "class", "activity", "gesture", "target"}

_AXIS_FORMS = [
    re.compile(form, re.I)
    for form in (
        r"(.*?)(?<![^\W\d_])([xyz])(?![^\W\d_])(.*)",
        r"(.*?)([xyz])((?:[\W\d_].*)?)",
        r"()([xyz])(.*)",
    )
]


class Kind(enum.Enum):
    """The values are the reasons given for leaving a column out."""

    NUMBER = "a number"
    CATEGORY = "text"
    TIME = "a time"
    COUNTER = "a row number"
    SUBJECT = "a subject"
    RECORDING = "a recording's id"
    ID = "an id"
    FREE_TEXT = "text that seldom repeats"
    EMPTY = "empty"


class Columns:
    """The columns of a table's first rows."""

    def __init__(self, head: Head) -> None:
        self.where, self.names, self.has_header = head.where, head.layout.names, bool(head.layout.header)
        self.cells = dict(zip(self.names, head.columns, strict=True))
        self._numbers: dict[str, Array | None] = {}

    def find(self, wanted: Any, role: str) -> str:
        """The column of that name, or of that number from 0 (from the end if negative)."""
        if (position := cells.find_name(str(wanted), self.names)) is not None and str(wanted)[:1] != "-":
            return self.names[position]
        if re.fullmatch(r"-?\d+", str(wanted)) and -len(self.names) <= int(wanted) < len(self.names):
            return self.names[int(wanted)]
        advice = f"Its columns are {cells.listing(self.names, 30)}."
        if not self.has_header:
            advice = (
                f"It has no header, so give a number from 0 to {len(self.names) - 1}, or -1 for the last "
                "column. If it does have one, give header=True."
            )
        raise ValueError(f"{self.where} has no column {wanted!r} for {role}. {advice}")

    def find_all(self, wanted: Any, role: str, taken: Sequence[str | None] = ()) -> list[str]:
        names = [self.find(each, role) for each in as_list(wanted)]
        for name, count in Counter([*names, *filter(None, taken)]).items():
            if count > 1 and name in names:
                raise ValueError(f"{name!r} is in {role} and is also the label, the group or listed twice.")
        return names

    def label(self, columns: Any, group: Any) -> str | None:
        """The first column that is named like a label, and was not given another use."""
        taken = self.find_all([] if columns is None else columns, "columns=")
        taken += [] if group is None else [self.find(group, "the group")]
        return next((name for name in self.names if is_label_name(name) and name not in taken), None)

    def numbers(self, name: str) -> Array | None:
        """The first values of a column of numbers, or None for a column of text."""
        if name not in self._numbers:
            self._numbers[name] = as_numbers(self.cells[name])
        return self._numbers[name]

    def kind(self, name: str) -> Kind:
        column, values = self.cells[name], self.numbers(name)
        if not column:
            return Kind.EMPTY
        parts = cells.words(name)
        core = "".join(word for word in parts if word not in NUMBER_WORDS)
        is_whole = values is None or 0.9 * len(values) < _count_whole(values)
        repeats = len(set(column)) < len(column)
        if self._is_time(name, parts):
            return Kind.TIME
        if is_whole and core.removesuffix("id") in SUBJECTS:
            return Kind.SUBJECT if repeats else Kind.ID
        if is_whole and core.removesuffix("id") in RECORDINGS:
            return Kind.RECORDING if repeats else Kind.ID
        if values is not None and is_whole and self._counts_rows(name, core, values):
            return Kind.COUNTER
        is_numbered = core in COUNTERS and (core != "".join(parts) or not repeats)
        is_id = ID_WORDS.intersection(parts[:1] + parts[-1:]) or name.startswith("__index_level")
        if is_whole and (is_id or is_numbered or (not core and not repeats and not name.isdigit())):
            return Kind.ID
        if values is not None:
            return Kind.NUMBER
        distinct = len(set(column))
        return Kind.FREE_TEXT if distinct > max(len(column) // 2, 20) else Kind.CATEGORY

    def _is_time(self, name: str, parts: list[str]) -> bool:
        values = self.numbers(name)
        if values is None:
            return 2 * sum(map(cells.is_date_or_time, self.cells[name][:50])) > len(self.cells[name][:50])
        if "".join(parts).startswith(("timestamp", "datetime")) or {"date", "timestamp"}.intersection(parts):
            return True
        if name.lower() == "time":
            return True
        if not _rises(values):
            return False
        if TIME_WORDS.intersection(parts) or (name != "T" and parts and CLOCK_WORDS.issuperset(parts)):
            return True
        is_unix = any(1e9 < values[0] / scale < 3e9 for scale in (1, 1e3, 1e6, 1e9))
        return is_unix or (name == "0" and _is_even(values) and values[1] - values[0] != 1)

    def _counts_rows(self, name: str, core: str, values: Array) -> bool:
        if core in COUNTERS or (not core and not name.isdigit()):
            return _rises(values) and 2 * len(np.unique(values)) > len(values)
        if name == "0" and self.has_header:  # the index of a data frame, in any order
            return len(np.unique(values)) == len(values)
        # Under any other name it is a first column that counts, or a long rise of serial numbers, and
        # no measurement may rise likewise.
        rises = _counts_up if name == self.names[0] and _counts_up(values) else _always_rises
        if rises is _always_rises and values[0] < 1000 and not SERIAL_WORDS.intersection(cells.words(name)):
            return False
        others = [other for other in self.names if other != name]
        return (
            bool(others)
            and not any(form.fullmatch(name) for form in _AXIS_FORMS[:2])
            and not MEASURES.intersection(cells.words(name))
            and rises(values)
            and not any(rises(self.numbers(other)) and self._is_unnamed(other) for other in others)
        )

    def _is_unnamed(self, name: str) -> bool:
        """Whether nothing in its name says that a column tells when, where or who."""
        parts = cells.words(name)
        core = "".join(word for word in parts if word not in NUMBER_WORDS).removesuffix("id")
        is_named = core in SUBJECTS | RECORDINGS | COUNTERS or ID_WORDS.intersection(parts)
        return not (is_named or self._is_time(name, parts) or not (core or name.isdigit()))


def _count_whole(values: Array) -> int:
    return int(np.count_nonzero(values == np.floor(values)))


def _rises(values: Array) -> bool:
    return bool(np.count_nonzero(values[1:] > values[:-1]) > 4 * np.count_nonzero(values[1:] < values[:-1]))


def _is_even(values: Array) -> bool:
    steps = np.sort(np.diff(values[np.isfinite(values)]))
    return len(steps) >= 7 and bool(0 < steps[len(steps) * 9 // 10] < 1.5 * steps[len(steps) // 10])


def _counts_up(values: Array | None) -> bool:
    return values is not None and _is_even(values) and bool(values[1] == values[0] + 1)


def _always_rises(values: Array | None) -> bool:
    return values is not None and len(values) >= 100 and bool((values[1:] > values[:-1]).all())


def is_label_name(name: str) -> bool:
    return "".join(word for word in cells.words(name) if word not in NUMBER_WORDS) in LABELS


def find_triads(names: Sequence[str]) -> list[list[int]]:
    """The positions of x, y and z in each three names that differ by their axis alone."""
    triads: list[list[int]] = []
    for form in _AXIS_FORMS:
        sensors: dict[tuple[str, str], dict[str, int]] = {}
        taken = set(itertools.chain(*triads))
        for position, name in enumerate(names):
            if position not in taken and (found := form.fullmatch(name)):
                sensors.setdefault((found[1].lower(), found[3].lower()), {})[found[2].lower()] = position
        triads += [
            [axes[axis] for axis in "xyz"]
            for (before, after), axes in sensors.items()
            if len(axes) == 3 and cells.find_name(f"{before}w{after}", names) is None  # no quaternion
        ]
    return sorted(triads)
