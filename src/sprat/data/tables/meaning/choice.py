"""What a user asks of a reading, and what it uses each column for."""

from typing import Any, NamedTuple

from sprat.arrays import Array
from sprat.data.tables.meaning.labels import Labels, check_task
from sprat.data.tables.meaning.patterns import check_pattern
from sprat.data.tables.meaning.roles import Role
from sprat.data.tables.meaning.schema import SCHEMA_VERSION
from sprat.data.tables.reading.clock import Clock
from sprat.data.tables.reading.scan import Rows, Scanner

SPLITS = "group", "time", "random"


class Wishes(NamedTuple):
    """The readers' keywords. None leaves the choice to the rules."""

    label: Any = None
    group: Any = None
    columns: Any = None
    categories: Any = None
    task: str | None = None
    pattern: str | None = None
    split: str | None = None

    def checked(self) -> "Wishes":
        check_task(self.task)
        check_split_name(self.split)
        if self.pattern is not None:
            check_pattern(self.pattern)
            if "{label}" in self.pattern and self.label is not None:
                raise ValueError("Both label= and the {label} in pattern= name the labels. Give one of them.")
        return self


def check_split_name(split: str | None) -> None:
    if split not in (None, *SPLITS):
        raise ValueError(f"split must be 'group', 'time' or 'random', not {split!r}.")


class Choice(NamedTuple):
    columns: list[str]
    categorical: list[str]
    label: str | None
    group: str | None
    """The column that the user named."""
    roles: dict[str, Role]
    """Of the columns left out."""
    groupings: list[str]
    """The columns by which to split, the best first."""
    clock: Clock | None = None
    pattern: str | None = None
    split: str | None = None
    is_series: bool = False
    order: Array | None = None
    """A table's rows by their time, unless they are in that order."""

    @property
    def numeric(self) -> list[str]:
        categorical = set(self.categorical)
        return [name for name in self.columns if name not in categorical]


class Understood(NamedTuple):
    data: Rows
    labels: Labels | None
    choice: Choice

    def fields(self, scanner: Scanner) -> dict[str, Any]:
        """Those that the schemas of tables and recordings share."""
        layout, (_, labels, choice) = scanner.head.layout, self
        return {
            "version": SCHEMA_VERSION,
            "columns": choice.columns,
            "left_out": {name: role.value for name, role in choice.roles.items()},
            "label": choice.label,
            "task": "classes" if labels and labels.classes is not None else "values",
            "classes": labels.classes if labels else None,
            "group": choice.group,
            "pattern": choice.pattern,
            "all_columns": list(layout.names),
            "has_header": bool(layout.header) or isinstance(scanner.options.header, list),
            "options": scanner.options.given(),
            "cell_units": self.data.units or None,
            "header_units": dict(zip(layout.names, layout.units, strict=False)) or None,
        }
