"""Image files with their labels, groups and parts, from their paths or from a table."""

import posixpath
import re
import statistics
from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data.images.folder import ImageFiles, image_paths
from sprat.data.tables import Schema
from sprat.data.tables.meaning.naming import PART_NAMES, Naming, find_parts, read_paths
from sprat.data.tables.reading.cells import key
from sprat.tasks.sources.arrays import classes_among, encoded
from sprat.tasks.sources.image_labels import Listing, listed
from sprat.tasks.sources.options import DataOptions

PHOTO_SIZE = 64


def read_image_parts(
    folder: Path, options: DataOptions
) -> tuple[dict[str, ImageFiles], dict[str, Any], list[str]]:
    """The parts, what the schema must keep to read more images alike, and notes."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is one image. Give a folder that has one folder of images a class.")
    root, paths = _paths(folder)
    naming, named = _named(paths, options.pattern)
    table = None if options.pattern else listed(root, paths, options, naming)
    if table is None and (options.label or options.group):
        raise ValueError(
            f"No table in {folder} lists its images, so label= and group= do not apply. Try pattern=."
        )
    if table is None and naming.labels is None:
        raise ValueError(f"{naming.fault} Images may also be labelled by a CSV file of their names.")
    listing = table or _by_path(naming, named)
    known = np.flatnonzero([label is not None for label in listing.labels])
    labels = np.array([listing.labels[k] for k in known])
    numbers = table and _as_numbers(labels)
    labels = labels if table is None or numbers is None else numbers
    classes = classes_among(labels, options.task)
    y, parts = encoded(labels, classes, False), np.array(listing.parts)[known]
    size = _usual_size([root / paths[k] for k in known]) if options.size is None else options.size
    found = {
        part: _files(root, paths, size, listing, known[parts == part], y[parts == part], classes)
        for part in PART_NAMES
        if part in parts
    }
    notes = list(listing.notes)
    if len(known) < len(paths):
        first = paths[listing.labels.index(None)]
        notes.append(
            f"Left out {len(paths) - len(known):,} images without a label, such as {first}. They are for "
            "sprat predict."
        )
    return found, listing.facts, notes


def read_images_like(
    schema: Schema, path: Path, labels: bool | None, part: str | None, options: DataOptions
) -> ImageFiles:
    """With the labels as they are written, if they are wanted and there. Of several parts, one."""
    shape = schema["sample_shape"]
    if len(shape) < 2 or shape[0] != shape[1] or shape[2:] not in ([], [1], [3]):
        raise ValueError(f"The model takes samples of shape {tuple(shape)}, which are no square images.")
    root, paths = _paths(path)
    pattern = options.pattern or schema.get("pattern")
    naming, named = _named(paths, pattern, schema["classes"] or [], root.name)
    listing, has_table = _by_path(naming, named), schema.get("label") is not None
    if labels is not False and path.is_dir() and (has_table or naming.labels is None):
        like = DataOptions(**options.given(), label=schema.get("label") or None, group=schema.get("group"))
        listing = listed(root, paths, like, naming, lenient=True) or listing
    known = np.array([label is not None for label in listing.labels])
    if labels and not known.any():
        raise ValueError(f"No table in {path} has the labels of its images." if has_table else naming.fault)
    is_labelled = labels is not False and bool(known.any())
    chosen, parts = known if is_labelled else np.ones(len(paths), bool), np.array(listing.parts)
    if part is not None:
        order = PART_NAMES if part == "train" else PART_NAMES[::-1]
        chosen = chosen & (parts == next(name for name in order if name in parts[chosen]))
    rows = np.flatnonzero(chosen)
    if not is_labelled:
        files = [
            str((path if path.is_dir() else path.parent) / paths[k]) for k in rows
        ]  # as the user wrote them
        return ImageFiles(root, files, None, shape[0], None, name="unlabelled")
    names = np.array([listing.labels[k] for k in rows])
    classes = None if schema["classes"] is None else sorted(set(names.tolist()))
    y = encoded(names if classes else _as_numbers(names, path), classes, False)
    return _files(root, paths, shape[0], listing, rows, y, classes)


def _paths(path: Path) -> tuple[Path, list[str]]:
    """A folder, and the images under it."""
    root = path.resolve() if path.is_dir() else path.parent.resolve()
    if not path.is_dir():
        return root, [path.name]
    start = len(str(root / "x")) - 1
    return root, [
        Path(file[start:]).as_posix() if "\\" in file else file[start:] for file in image_paths(root)
    ]


def _named(
    paths: list[str], pattern: str | None, classes: list[Any] | None = None, parent: str = ""
) -> tuple[Naming, Array]:
    """Also which paths have a label. A test folder of numbered images, as in competitions, has none."""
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
    naming = read_paths(paths, pattern, classes, parent=parent)
    if classes is None and naming.labels and len(set(naming.labels)) == 1:
        naming = naming._replace(
            labels=None,
            fault=f"The images have only the class {naming.labels[0]!r}. Give each class a folder.",
        )
    return naming, named


def _by_path(naming: Naming, named: Array) -> Listing:
    labels: list[str | None] = (
        np.where(named, np.array(naming.labels, object), np.array(None)).tolist()
        if naming.labels
        else [None] * len(naming.parts)
    )
    facts = {"pattern": naming.pattern, "group": naming.groups and "the path"}
    return Listing(labels, naming.groups, naming.parts, facts, naming.notes)


def _files(
    root: Path,
    paths: list[str],
    size: int,
    listing: Listing,
    rows: Array,
    y: Array,
    classes: list[Any] | None,
) -> ImageFiles:
    files = ImageFiles(
        root, [str(root / paths[k]) for k in rows], y, size, classes, name=listing.parts[rows[0]]
    )
    files.groups = None if listing.groups is None else np.array([key(listing.groups[k]) for k in rows])
    return files


def _as_numbers(labels: Array, needed_for: Path | None = None) -> Any:
    try:
        return labels.astype(np.float64)
    except ValueError:
        if needed_for:
            raise ValueError(
                f"The model predicts values, but the labels of {needed_for} are no numbers."
            ) from None
        return None


def _usual_size(paths: list[Path]) -> int:
    """Small images keep their size."""
    from PIL import Image

    sides = []
    for path in paths[:: len(paths) // 9 + 1]:
        try:
            with Image.open(path) as image:
                sides.append(max(image.size))
        except (OSError, ValueError, Image.DecompressionBombError):
            continue  # decoding will name the file and the cause
    return min(statistics.median_low(sides or [PHOTO_SIZE]), PHOTO_SIZE)
