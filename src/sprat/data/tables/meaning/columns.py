"""A table's columns by name, with their first values."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from sprat.arrays import Array
from sprat.data.tables.meaning.hints import is_label_name
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.numbers import as_numbers
from sprat.data.tables.reading.options import as_list
from sprat.data.tables.reading.plan import Head

_AXIS_FORMS = [
    re.compile(form, re.I)
    for form in (
        r"(.*?)(?<![^\W\d_])([xyz])(?![^\W\d_])(.*)",
        r"(.*?)([xyz])((?:[\W\d_].*)?)",
        r"()([xyz])(.*)",
    )
]


class Columns:
    """The columns of a table's first rows."""

    def __init__(self, head: Head) -> None:
        self.where, self.names, self.has_header = head.where, head.layout.names, bool(head.layout.header)
        self.cells = dict(zip(self.names, head.columns, strict=True))
        self._numbers: dict[str, Array | None] = {}

    def find(self, wanted: Any, role: str) -> str:
        """The column of that name, or of that number from 0 (from the end if negative)."""
        if (name := cells.find_column(wanted, self.names)) is not None:
            return name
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

    def label(self, columns: Any, group: Any, is_named: Callable[[str], bool] = is_label_name) -> str | None:
        """The first column that is named like a label, and was not given another use."""
        taken = self.find_all([] if columns is None else columns, "columns=")
        taken += [] if group is None else [self.find(group, "the group")]
        return next((name for name in self.names if is_named(name) and name not in taken), None)

    def numbers(self, name: str) -> Array | None:
        """The first values of a column of numbers, or None for a column of text."""
        if name not in self._numbers:
            self._numbers[name] = as_numbers(self.cells[name])
        return self._numbers[name]


def is_axis_name(name: str, names: Sequence[str]) -> bool:
    """As in x, accX and gyro_z, or in ax beside ay, but not in day."""
    if _AXIS_FORMS[0].fullmatch(" ".join(cells.words(name))):
        return True
    return name[-1] in "xyzXYZ" and sum(name[:-1] + axis in names for axis in "xyzXYZ") > 1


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
