"""Tables that list files, such as images or sounds, with their labels."""

import os
import posixpath
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning.hints import PEOPLE, core, is_label_name, part_of
from sprat.data.tables.meaning.naming import Naming
from sprat.data.tables.reading.cells import key, listing
from sprat.data.tables.reading.frame import Frame, read_columns
from sprat.data.tables.reading.sources import COMPRESSED, TABLES, suffix

_MOST_TABLES = 16
_CELLS_TRIED = 200
_FEWEST_GROUPS = 8
_MAKERS = PEOPLE | {"actor", "client", "talker", "session"}


class Labelling(NamedTuple):
    """What a user has said about where the labels of files are."""

    pattern: str | None
    label: str | None
    group: str | None
    written: dict[str, Any]
    """The options about how a table is written."""


class Listing(NamedTuple):
    """The first three have one entry a file."""

    labels: list[str | None]
    groups: list[str] | None
    parts: list[str]
    facts: dict[str, Any]
    """For the schema."""
    notes: list[str]


class _Table(NamedTuple):
    name: str
    frame: Frame
    """Without the column of files."""
    files: Array
    """For each row the number of its file, or -1."""


def listed(
    root: Path, paths: list[str], options: Labelling, naming: Naming, *, lenient: bool = False
) -> Listing | None:
    """None if no table labels the files. Beside class folders, a column has to say that it is the label.

    When `lenient`, the label and the group are those of a model's training data, and may be absent.
    """
    files, written = _table_files(root), options.written
    index = _Index(paths) if 0 < len(files) <= _MOST_TABLES else None
    tables = [table for file in files if index and (table := _table(file, root, index, written))]
    found = Listing([None] * len(paths), [""] * len(paths), list(naming.parts), {}, [])
    by_folder = naming.labels is not None and all(
        f"/{name}/" in f"/{path}" for name, path in zip(naming.labels, paths, strict=True)
    )
    if options.label is not None and not lenient and tables:
        tables = [t for t in tables if _has(t, options.label)] or tables
    for table in tables:
        wanted = options.label if not lenient or _has(table, options.label) else None
        if (label := _label(table, wanted, by_folder and not lenient)) is None:
            continue
        wanted = options.group if not lenient or _has(table, options.group) else None
        group = _group(table, *label) if wanted is None else table.frame.find(wanted, table.name)
        found.facts.update(label=label[0], group=group)
        found.notes.append(
            f"The labels are those in {table.name}"
            + (f", column {label[0]!r}." if label[0] else ", one-hot.")
        )
        _enter(found, table, label[1], group, paths)
    if not any(label is not None for label in found.labels):
        return None
    return found if found.facts["group"] else found._replace(groups=None)


def _table_files(root: Path) -> list[Path]:
    """In the folder, or in one of its own."""
    found = []
    for folder in root, *sorted(root.glob("[!._]*/")):
        names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208  paths of all files would be slow
        names = sorted(name for name in names if name.lower().endswith((*TABLES, ".txt", *COMPRESSED)))
        found += [folder / name for name in names if name[0] != "." and "submission" not in name.lower()]
    return [file for file in found if suffix(file) in (*TABLES, ".txt")]


class _Index:
    """Finds a file by its path from the table's folder, or by any end of it that is its alone."""

    def __init__(self, paths: list[str]) -> None:
        self.paths = paths
        self._tops = sorted({path.partition("/")[0] for path in paths if "/" in path})
        self._by_folder: dict[str, dict[str, int]] = {}

    def under(self, folder: str) -> dict[str, int]:
        if folder not in self._by_folder:
            ends = self._by_folder[folder] = {}
            for number, path in enumerate(self.paths):
                steps = path.split("/") if path.startswith(folder) else []
                tails = ["/".join(steps[k:]) for k in range(len(steps))]
                for end in {key(form) for tail in tails for form in (tail, posixpath.splitext(tail)[0])}:
                    ends[end] = -1 if end in ends else number
        return self._by_folder[folder]

    def find(self, cells: Array, name: str) -> Array:
        """`name` is the table's. Of train/1.png and test/1.png, train.csv means the first."""
        own, part = posixpath.dirname(name), part_of(posixpath.splitext(name)[0])
        folders = [own, *(top for top in self._tops if part and part_of(top) == part)]
        places = [*(self.under(f"{folder}/") for folder in folders if folder), self.under("")]

        def number(cell: str) -> int:
            steps = cell.replace("\\", "/").split("/")
            ends = [key("/".join(steps[k:])) for k in range(len(steps))]
            return next((own[end] for own in places for end in ends if own.get(end, -1) >= 0), -1)

        return np.array([number(cell) for cell in cells.tolist()], np.int64)


def _table(file: Path, root: Path, index: _Index, written: dict[str, Any]) -> _Table | None:
    name = file.relative_to(root).as_posix()
    try:
        frame = read_columns(file, written)
    except ValueError:
        if suffix(file) == ".txt" or (
            not any(map(is_label_name, file.stem.split("_"))) and not part_of(file.stem)
        ):
            return None  # credits or a manual
        raise
    counts = {c: len(set(index.find(frame[c][:_CELLS_TRIED], name).tolist()) - {-1}) for c in frame.columns}
    # A row number may also match files that are numbered, but their whole names say more.
    column = max(reversed(counts), key=lambda c: (counts[c], "." in frame[c][0], frame.columns.index(c) == 0))
    if 4 * counts[column] < min(len(frame), _CELLS_TRIED, len(index.paths)):
        return None
    if frame.has_header and "header" not in written and index.find(np.array([column]), name)[0] >= 0:
        return _table(file, root, index, written | {"header": False})
    if not frame.has_header and "header" not in written and index.find(frame[column][:1], name)[0] < 0:
        return _table(file, root, index, written | {"header": True})
    files = index.find(frame.arrays.pop(column), name)
    return _Table(name, frame, files) if frame.arrays else None


def _has(table: _Table, column: str | None) -> bool:
    return column is not None and key(column) in map(key, table.frame.columns)


def _parts(table: _Table) -> str | None:
    """The column that says which files are for training and testing."""
    kinds = {name: set(map(part_of, set(table.frame[name].tolist()))) for name in table.frame.columns}
    return next((name for name, parts in kinds.items() if None not in parts and len(parts) > 1), None)


def _label(table: _Table, wanted: str | None, only_named: bool) -> tuple[str, Array] | None:
    """The column's name, which is empty for one-hot columns, and its cells."""
    frame, part = table.frame, _parts(table)
    if wanted is not None:
        return (name := frame.find(wanted, table.name)), frame[name]
    names = [name for name in frame.columns if name != part]
    if named := list(filter(is_label_name, names)):
        return named[0], frame[named[0]]
    flags = [
        name for name in names if {"0", "1", "true", "false"}.issuperset(map(key, set(frame[name].tolist())))
    ]
    if (hot := frame.one_hot(flags)) is not None:
        return "", hot
    varied = [name for name in names if len(set(frame[name].tolist())) > 1]
    if only_named or not varied:
        return None
    if len(varied) > 1:
        raise ValueError(
            f"Name the column of {table.name} to predict with label=: one of {listing(varied, 20)}."
        )
    return varied[0], frame[varied[0]]


def _group(table: _Table, label: str, labels: Array) -> str | None:
    """The coarsest column of people or sessions, or whose many values each have several files of a label."""
    counts, classes = {}, len(set(labels))
    for name in set(table.frame.columns) - {label}:
        count = len(set(table.frame[name].tolist()))
        pairs = len(set(zip(table.frame[name], labels, strict=True)))
        is_named = core(name) in _MAKERS and pairs >= 2 * classes
        have_one_label = pairs - count <= 0.1 * min(len(labels) - count, count)
        is_many = count >= max(_FEWEST_GROUPS, 3 * classes)
        if count <= 0.9 * len(labels) and (is_named or (is_many and have_one_label)):
            counts[name] = count
    return min(sorted(counts), key=counts.__getitem__, default=None)


def _enter(found: Listing, table: _Table, labels: Array, group: str | None, paths: list[str]) -> None:
    column, own = _parts(table), part_of(posixpath.splitext(posixpath.basename(table.name))[0])
    for row in np.flatnonzero((table.files >= 0) & (labels != "")).tolist():
        file = table.files[row]
        if found.labels[file] not in (None, labels[row]):
            raise ValueError(
                f"{table.name} labels {paths[file]} as {labels[row]!r}, but it is also "
                f"{found.labels[file]!r}. "
                "Give each file one label."
            )
        found.labels[file] = labels[row]
        found.parts[file] = (part_of(table.frame[column][row]) if column else own) or found.parts[file]
        if found.groups is not None:
            found.groups[file] = (group and table.frame[group][row]) or paths[file]
    if absent := np.count_nonzero(table.files < 0):
        found.notes.append(f"{absent:,} rows of {table.name} name no file, or several.")
