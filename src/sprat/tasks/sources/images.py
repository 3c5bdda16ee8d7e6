"""Image files with their labels, groups and parts, from their paths or from a table."""

from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.data.images.folder import ImageFiles, image_paths
from sprat.data.tables import Schema
from sprat.data.tables.meaning.file_listing import listing_anew, listing_like, relative_paths, root_folder
from sprat.data.tables.meaning.file_tables import Labelling, Listing
from sprat.data.tables.meaning.naming import PART_NAMES
from sprat.data.tables.reading.cells import key
from sprat.data.tables.reading.options import ReadOptions
from sprat.tasks.sources.arrays import classes_among, encoded
from sprat.tasks.sources.options import DataOptions

PHOTO_SIZE = 64


def labelling_of(options: DataOptions) -> Labelling:
    written = {name: value for name, value in options.given().items() if name in ReadOptions.__annotations__}
    return Labelling(options.pattern, options.label, options.group, written)


def read_image_parts(
    folder: Path, options: DataOptions
) -> tuple[dict[str, Dataset], dict[str, Any], list[str]]:
    """The parts, what the schema must keep to read more images alike, and notes."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is one image. Give a folder that has one folder of images a class.")
    root, paths = root_folder(folder), relative_paths(folder, image_paths)
    listing, fault = listing_anew(folder, paths, labelling_of(options), "images")
    if fault:
        raise ValueError(fault)
    known = np.flatnonzero([label is not None for label in listing.labels])
    labels = np.array([listing.labels[k] for k in known])
    numbers = _as_numbers(labels) if "label" in listing.facts else None
    labels = labels if numbers is None else numbers
    classes = classes_among(labels, options.task)
    y, parts = encoded(labels, classes, False), np.array(listing.parts)[known]
    size = _usual_size([root / paths[k] for k in known]) if options.size is None else options.size
    found: dict[str, Dataset] = {
        part: _files(root, paths, size, listing, known[parts == part], y[parts == part], classes)
        for part in PART_NAMES
        if part in parts
    }
    return found, listing.facts, listing.notes


def read_images_like(
    schema: Schema, path: Path, labels: bool | None, part: str | None, options: DataOptions
) -> ImageFiles:
    """With the labels as they are written, if they are wanted and there. Of several parts, one."""
    shape = schema["sample_shape"]
    if len(shape) < 2 or shape[0] != shape[1] or shape[2:] not in ([], [1], [3]):
        raise ValueError(f"The model takes samples of shape {tuple(shape)}, which are no square images.")
    root, paths = root_folder(path), relative_paths(path, image_paths)
    listing, rows = listing_like(schema, path, paths, labels, part, labelling_of(options))
    if listing.labels[rows[0]] is None:
        as_written = path if path.is_dir() else path.parent
        files = [str(as_written / paths[k]) for k in rows]
        return ImageFiles(root, files, None, shape[0], None, name="unlabelled")
    names = np.array([listing.labels[k] for k in rows])
    classes = None if schema["classes"] is None else sorted(set(names.tolist()))
    y = encoded(names if classes else _as_numbers(names, path), classes, False)
    return _files(root, paths, shape[0], listing, np.array(rows), y, classes)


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
    return min(int(np.quantile(sides or [PHOTO_SIZE], 0.5, method="lower")), PHOTO_SIZE)
