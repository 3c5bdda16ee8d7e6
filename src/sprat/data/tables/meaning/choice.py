"""What a reading uses each column for: chosen anew, or as a stored schema says."""

from typing import Any, NamedTuple, TypeAlias

from sprat.data.tables.meaning.columns import Columns, Kind
from sprat.data.tables.meaning.doubts import doubts, rounded
from sprat.data.tables.meaning.labels import Labels, is_target, known_labels, new_labels
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.clock import Clock
from sprat.data.tables.reading.plan import Plan
from sprat.data.tables.reading.scan import Rows, Scanner

Schema: TypeAlias = dict[str, Any]
SCHEMA_VERSION = 1


class Choice(NamedTuple):
    columns: list[str]
    categorical: list[str]
    label: str | None
    task: str | None
    group: str | None
    left_out: dict[str, str]
    kinds: dict[str, Kind]
    """Of the columns left out."""

    def of_kind(self, *kinds: Kind) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in kinds]

    @property
    def groupings(self) -> list[str]:
        """The columns by which to split, the best first."""
        given = [] if self.group is None else [self.group]
        return given + self.of_kind(Kind.SUBJECT) + self.of_kind(Kind.RECORDING)

    def plan(self, more_texts: list[str], clock: Clock | None = None) -> Plan:
        target = self.label if self.task == "values" else None
        texts = [
            *self.categorical,
            None if self.task == "values" else self.label,
            *self.groupings,
            *more_texts,
        ]
        numbers = [name for name in self.columns if name not in self.categorical]
        return Plan(numbers, [name for name in dict.fromkeys(texts) if name is not None], target, clock)

    def labels(self, data: Rows, classes: list[Any] | None = None) -> Labels | None:
        if self.label is None:
            return None
        if data.target is not None:
            return Labels(data.target, None)
        if classes is not None:
            return known_labels(data.texts[self.label], classes, data.origins)
        return new_labels(data.texts[self.label], self.task, data.origins)

    def schema(self, kind: str, scanner: Scanner, labels: Labels | None) -> Schema:
        layout = scanner.head.layout
        return {
            "version": SCHEMA_VERSION,
            "kind": kind,
            "columns": self.columns,
            "left_out": self.left_out,
            "label": self.label,
            "task": "classes" if labels and labels.classes is not None else "values",
            "classes": labels.classes if labels else None,
            "group": self.group,
            "all_columns": list(layout.names),
            "has_header": bool(layout.header) or isinstance(scanner.options.header, list),
            "options": scanner.options.given(),
        }


def choose(
    found: Columns, label: Any, group: Any, columns: Any, categories: Any, task: str | None, usable: set[Kind]
) -> Choice:
    label = None if label is None else found.find(label, "the label")
    group = None if group is None else found.find(group, "the group")
    if label is not None and label == group:
        raise ValueError(f"{label!r} cannot be both the label and the group.")
    forced = [] if categories is None else found.find_all(categories, "categories=", [label, group])
    kinds = {name: found.kind(name) for name in found.names if name not in (label, group)}
    if columns is None:
        used = [name for name, kind in kinds.items() if kind in usable or name in forced]
    else:
        used = found.find_all(columns, "columns=", [label, group])
    left_out = {} if group is None else {group: "the group"}
    for name in used:
        del kinds[name]
    left_out |= {name: "not chosen" if kind in usable else kind.value for name, kind in kinds.items()}
    if not used:
        reasons = ", ".join(f"{name!r} is {reason}" for name, reason in list(left_out.items())[:12])
        raise ValueError(
            f"{found.where} has no column to learn from{reasons and ': '}{reasons}. Name some with columns=, "
            "or give separator= if the columns were not told apart."
        )
    categorical = [
        name for name in used if Kind.CATEGORY in usable and (name in forced or found.numbers(name) is None)
    ]
    if label is not None and is_target(found.numbers(label), task):
        task = "values"
        for fault in doubts(found, [label], rounded):
            raise ValueError(f"The target {fault}")
    return Choice(used, categorical, label, task, group, left_out, kinds)


def choose_like(scanner: Scanner, schema: Schema, labels: bool | None) -> tuple[Choice, Columns]:
    """The schema's columns under the schema's names, whatever this source calls them."""
    label, layout = schema["label"], scanner.head.layout
    if not schema["has_header"] and not isinstance(scanner.options.header, list):
        names = schema["all_columns"]
        if len(layout.names) == len(names) - 1:  # no labels, unless the last column is only empty
            is_whole = layout.width >= len(names)
            names = names if is_whole else [name for name in names if name != label]
        if not len(layout.names) <= len(names) <= layout.width:
            raise ValueError(
                f"{scanner.head.where} has {len(layout.names)} columns, which go by position. It needs the "
                f"{len(schema['all_columns'])} of the training data, or all of them but the label."
            )
        scanner.rename(names)
    found = Columns(scanner.head)
    own = {
        name: cells.find_name(name, found.names) for name in [*schema["columns"], label] if name is not None
    }
    needed = schema["columns"] + [label] * bool(labels and label is not None)
    if absent := [name for name in needed if own[name] is None]:
        has = (
            f"It has {cells.listing(found.names)}." if layout.header else "Give its names with header=[...]."
        )
        raise ValueError(
            f"{found.where} lacks the columns {cells.listing(absent)} of the training data. {has}"
        )
    positions = [position for position in own.values() if position is not None]
    if len(taken := set(positions)) < len(positions):
        raise ValueError(f"{found.where} needs the columns {cells.listing(own)}, spelt exactly so.")
    kinds = {name: found.kind(name) for k, name in enumerate(found.names) if k not in taken}
    position = None if schema["group"] is None else cells.find_name(schema["group"], found.names)
    return Choice(
        schema["columns"],
        list(schema.get("categories", ())),
        None if labels is False or own.get(label) is None else label,
        schema["task"],
        None if position is None else found.names[position],
        schema["left_out"],
        kinds,
    ), found
