"""The labels, groups and parts of files that are one sample each, from their paths or from a table."""

import functools
import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning.file_lists import with_lists
from sprat.data.tables.meaning.file_tables import Labelling, Listing, listed
from sprat.data.tables.meaning.naming import PART_NAMES, Naming, find_parts, read_paths
from sprat.data.tables.meaning.open_labels import open_names
from sprat.data.tables.meaning.schema import Schema


def root_folder(path: Path) -> Path:
    return path.resolve() if path.is_dir() else path.parent.resolve()


def relative_paths(path: Path, find: Callable[[Path], Iterator[str]]) -> list[str]:
    """Of the files that `find` gives for a folder or a single file, from its `root_folder`."""
    if not path.is_dir():
        return [path.name for _ in find(path)]
    start = len(str((root := root_folder(path)) / "x")) - 1
    return [Path(file[start:]).as_posix() if "\\" in file else file[start:] for file in find(root)]


def listing_anew(
    path: Path, paths: list[str], labelling: Labelling, noun: str, task: str | None = None
) -> tuple[Listing, str | None]:
    """Also why there are no classes to tell apart, if so."""
    naming, named = _named(paths, labelling.pattern)
    table, telling = None, naming
    if naming.labels and len(set(naming.labels)) == 1:
        fault = f"The {noun} have only the class {naming.labels[0]!r}. Give each class a folder."
        telling = naming._replace(labels=None, fault=fault)
    if path.is_dir() and not labelling.pattern:
        table = listed(root_folder(path), paths, labelling, telling)
    if table is None and (labelling.label or labelling.group):
        raise ValueError(
            f"No table in {path} lists its {noun}, so label= and group= do not apply. Try pattern=."
        )
    if table is None and task == "anomaly":
        return _open(root_folder(path), paths, naming, labelling.pattern, []), None
    listing = table or _by_path(naming, named)
    if table is None and telling.labels is None:
        return (
            listing,
            f"{telling.fault} {noun.capitalize()} may also be labelled by a CSV file of their names.",
        )
    if path.is_dir():
        listing = with_lists(root_folder(path), paths, listing)
    if count := listing.labels.count(None):
        listing.notes.append(
            f"Left out {count:,} {noun} without a label, such as {paths[listing.labels.index(None)]}. They "
            "are for sprat predict."
        )
    return listing, None


def listing_like(
    schema: Schema, path: Path, paths: list[str], labels: bool | None, part: str | None, labelling: Labelling
) -> tuple[Listing, list[int]]:
    """As for a model's data, and which paths count: those of one part, with labels if any are wanted."""
    root, pattern = root_folder(path), labelling.pattern or schema.get("pattern")
    naming, named = _named(paths, pattern, schema["classes"] or [], root.name)
    if schema.get("unnamed") and labels is not False and (own := _named(paths, pattern))[0].labels:
        naming, named = own  # the model's classes have no names, so they are found as for training
    listing, has_table = _by_path(naming, named), schema.get("label") is not None
    if schema["task"] == "anomaly":
        listing = _open(root, paths, naming, pattern, schema["classes"])
    if labels is not False and path.is_dir() and (has_table or naming.labels is None):
        like = labelling._replace(label=schema.get("label") or None, group=schema.get("group"))
        listing = listed(root, paths, like, naming, lenient=True) or listing
    if part is not None and path.is_dir():
        listing = with_lists(root, paths, listing)
    if labels is False:
        listing = listing._replace(labels=[None] * len(paths))
    known = np.array([label is not None for label in listing.labels])
    if labels and not known.any():
        raise ValueError(f"No table in {path} has the labels of its files." if has_table else naming.fault)
    chosen, parts = known if known.any() else ~known, np.array(listing.parts)
    if part is not None:
        order = PART_NAMES if part == "train" else PART_NAMES[::-1]
        chosen = chosen & (parts == next(name for name in order if name in parts[chosen]))
    return listing, np.flatnonzero(chosen).tolist()


def _open(root: Path, paths: list[str], naming: Naming, pattern: str | None, classes: list[Any]) -> Listing:
    """For anomalies, where each file has a class, known or not."""
    folders = [(root / path).parent.name for path in paths]
    labels = open_names(functools.partial(read_paths, paths, parent=root.name), pattern, classes, folders)
    if labels != naming.labels:
        naming = naming._replace(labels=labels, pattern="")
    return _by_path(naming, np.ones(len(paths), bool))


def _named(
    paths: list[str], pattern: str | None, classes: list[Any] | None = None, parent: str = ""
) -> tuple[Naming, Array]:
    """Also which paths have a label. A test folder of numbered files, as in competitions, has none."""
    if pattern is None or classes is not None:  # an archive often unpacks into a folder of its own name
        plain = {path.partition("/")[0] for path in paths if not re.match(r"([^/]+/)\1", path)}
        paths = [path if path.partition("/")[0] in plain else path.partition("/")[2] for path in paths]
        parts = np.array(find_parts(paths))
    else:
        parts = np.full(len(paths), "train")
    tested = [path for path, part in zip(paths, parts, strict=True) if part == "test"]
    folders = {posixpath.dirname(path) for path in tested}
    is_flat = len(folders) == 1 and 0 < len(tested) < len(paths)
    named = np.ones(len(paths), bool)
    if is_flat:
        rest = [path for path, part in zip(paths, parts, strict=True) if part != "test"]
        own = read_paths(rest, pattern, classes, parent=parent)
        if own.labels and read_paths(tested, None, sorted(set(own.labels))).labels is None:
            named, places = parts != "test", np.cumsum(parts != "test") - 1
            labels, groups = (each and [each[k] for k in places] for each in (own.labels, own.groups))
            return own._replace(labels=labels, groups=groups, parts=parts.tolist()), named
    return read_paths(paths, pattern, classes, parent=parent), named


def _by_path(naming: Naming, named: Array) -> Listing:
    labels: list[str | None] = (
        np.where(named, np.array(naming.labels, object), np.array(None)).tolist()
        if naming.labels
        else [None] * len(naming.parts)
    )
    pattern = naming.pattern if "{label}" in naming.pattern or "{group}" in naming.pattern else None
    facts = {"pattern": pattern, "group": naming.groups and "the path"}
    return Listing(labels, naming.groups, naming.parts, facts, naming.notes)
