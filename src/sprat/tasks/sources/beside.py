"""Tables that lie beside each other: inputs with their labels, or training data with rows to predict."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning.hints import is_label_name, part_of
from sprat.data.tables.meaning.naming import PART_NAMES
from sprat.data.tables.reading.cells import listing
from sprat.data.tables.reading.frame import Frame, read_columns
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.plan import Head
from sprat.data.tables.reading.scan import Scanner
from sprat.data.tables.reading.sources import Source, list_sources
from sprat.tasks.sources.arrays import role_of

_MOST_FILES = 64  # with more, the files are recordings
_OF_TEXT = ReadOptions.__annotations__.keys()


class Tables(NamedTuple):
    sources: list[Source]
    """Those with labels, each with its part."""
    options: dict[str, Any]
    """The label and the group that the files imply."""
    unlabelled: list[Source]
    notes: list[str]

    def for_reading(self, options: dict[str, Any]) -> dict[str, Any]:
        """Files that have been joined are no longer text."""
        is_joined = isinstance(self.sources[0].content, Frame)
        return {name: value for name, value in options.items() if not (is_joined and name in _OF_TEXT)}


def tables_in(folder: Path, options: dict[str, Any]) -> Tables | None:
    """None unless the folder is laid out in one of these ways."""
    sources = list_sources(folder)
    if not 1 < len(sources) <= _MOST_FILES or "pattern" in options:
        return None
    written = {name: value for name, value in options.items() if name in _OF_TEXT}
    return _paired(sources, written) or _competition(sources, written)


def _part(source: Source) -> str | None:
    return next(filter(None, map(part_of, reversed(source.relative.split("/")))), None)


def _paired(sources: list[Source], written: dict[str, Any]) -> Tables | None:
    """X_train.txt with y_train.txt, and perhaps subject_train.txt."""
    found: dict[str, dict[str, Source]] = {}
    for source in sorted(sources, key=lambda source: not _part(source)):
        role = role_of(re.sub(r"(\.\w+)+$", "", source.content.name))
        roles = found.setdefault(_part(source) or "train", {})
        if role in roles and _part(source) == _part(roles[role]):
            return None  # such as x.csv and y.csv in each folder, which are axes
        if role in ("x", "y", "groups"):
            roles.setdefault(role, source)
    are_axes = any(Path(source.relative).stem.lower() == "z" for source in sources)
    if are_axes or not {"x", "y"} <= found.get("train", {}).keys() or _are_alike(found["train"], written):
        return None
    tables = Tables([], {}, [], [])
    for part, roles in [(part, found[part]) for part in PART_NAMES if "x" in found.get(part, {})]:
        frame = read_columns(roles["x"].content, written, as_numbers=True)
        for role, option in ("y", "label"), ("groups", "group"):
            if role in roles:
                name, values = _column_for(frame, roles[role], roles["x"], option)
                frame.arrays[tables.options.setdefault(option, name)] = values
        source = roles["x"]._replace(
            content=frame, part=PART_NAMES.index(part), relative="", origins=frame.origins
        )
        (tables.sources if "y" in roles else tables.unlabelled).append(source)
    x, y = found["train"]["x"], found["train"]["y"]
    tables.notes.append(f"The labels in {y.relative} go with the rows of {x.relative}.")
    return tables


def _are_alike(roles: dict[str, Source], written: dict[str, Any]) -> bool:
    """As the logs of two classes called x and y are."""
    x, y = _head(roles["x"], written), _head(roles["y"], written)
    return len(x.columns) > 1 and x.layout.names == y.layout.names


def _column_for(frame: Frame, source: Source, inputs: Source, role: str) -> tuple[str, Array]:
    """The name and the cells of the column that another file adds, in the order of the frame's rows."""
    other = read_columns(source.content, {"header": False})
    if len(other) == len(frame) + 1:  # its first row then holds names
        other = read_columns(source.content, {"header": True})
    if len(other) != len(frame):
        raise ValueError(
            f"{inputs.name} has {len(frame):,} rows, but {source.name} has {len(other):,}. Give each row one."
        )
    names, order = other.columns, np.arange(len(frame))
    if len(names) > 1 and len(set(other[names[0]])) == len(other):  # an id or a row number
        ids, own = other[names.pop(0)], frame.arrays.get(other.columns[0]) if other.has_header else None
        if own is not None and own.dtype == object:
            if set(own) != set(ids):
                raise ValueError(
                    f"{inputs.name} and {source.name} differ in {other.columns[0]!r}. Give both the same "
                    "rows."
                )
            order[np.argsort(own)] = np.argsort(ids)
    values = other[names[0]] if len(names) == 1 else other.one_hot(names)
    if values is None:
        raise ValueError(
            f"{source.name} has the columns {listing(names)}. Keep only the {role}, or make them one-hot."
        )
    name = names[0] if len(names) == 1 and names[0][:1].isalpha() else role
    return f"{name}_" if name in frame.arrays else name, values[order]


def _head(source: Source, written: dict[str, Any]) -> Head:
    return Scanner([source], ReadOptions.of(written)).head


def _full_heads(sources: list[Source], written: dict[str, Any]) -> list[Head]:
    scanners = [Scanner([source], ReadOptions.of(written)) for source in sources]
    if len({frozenset(scanner.head.layout.names) for scanner in scanners}) > 1:
        for scanner in scanners:  # JSON lines may show a key late
            scanner.revise()
    return [scanner.full_head() for scanner in scanners]


def _competition(sources: list[Source], written: dict[str, Any]) -> Tables | None:
    """train.csv, a test.csv that may lack the label, and other tables, such as a sample submission."""
    trains = [source for source in sources if _part(source) == "train"]
    if len(trains) != 1 or len(sources) > 6:
        return None
    heads = _full_heads(sources, written)
    train = heads[sources.index(trains[0])]
    tables, lacking, strays = Tables([], {}, [], []), set[str](), []
    for source, head in zip(sources, heads, strict=True):
        part = _part(source)
        names = {name for name, column in zip(head.layout.names, head.columns, strict=True) if column}
        absent = [
            name
            for name, column in zip(train.layout.names, train.columns, strict=True)
            if column and name not in names
        ]
        is_of_a_kind = 2 * len(absent) <= len(train.columns) and names <= set(train.layout.names)
        if part is None and not absent:
            return None  # "train" is then a class
        if part and not absent:
            tables.sources.append(source._replace(part=PART_NAMES.index(part)))
        elif part and is_of_a_kind and (train.layout.header or len(absent) == 1):
            tables.unlabelled.append(source)
            lacking.update(absent)
        elif part and not is_of_a_kind and "submission" not in source.relative.lower():
            return None  # reading them together says what differs
        else:
            strays.append(source.relative)
    if not strays and not lacking:
        return None
    labels = list(lacking) if len(lacking) == 1 else list(filter(is_label_name, lacking))
    if len(labels) == 1 and train.layout.header:
        tables.options["label"] = labels[0]
    for source in tables.unlabelled:
        tables.notes.append(
            f"{source.relative} lacks {listing(sorted(lacking))}, so it cannot be scored. Give it to sprat "
            "predict."
        )
    if strays:
        tables.notes.append(f"Left out {listing(strays)}, with other columns than {trains[0].relative}.")
    return tables
