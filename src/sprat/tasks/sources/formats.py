"""Telling what kind of data a path holds, and reading it."""

import os
import statistics
from pathlib import Path
from typing import NamedTuple

from sprat.data import Dataset
from sprat.data.downloads.cifar import read_cifar, unpacked_cifars
from sprat.data.images.folder import ImageFolder, image_paths
from sprat.data.images.records import IMAGES, PatchRecords
from sprat.data.tables import Samples, Schema, read_recordings
from sprat.data.tables.meaning.columns import find_triads, is_label_name
from sprat.data.tables.meaning.paths import PART_NAMES, PARTS, class_from_path, find_sources
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.scan import Scanner
from sprat.data.tables.reading.sources import TABLES, suffix
from sprat.data.tables.samples.table import read_rows
from sprat.tasks.sources.arrays import idx_files, read_idx_parts, read_numpy_parts
from sprat.tasks.sources.options import DataOptions, FileOptions

SAMPLE = Path(__file__).parent.parent / "sample"
SCHEMA_VERSION = 1
PHOTO_SIZE = 64

_FILE_OPTIONS = [name for name in FileOptions.__annotations__ if name != "rate_tolerance"]
_NOUNS = {"idx": "IDX files", "cifar": "CIFAR", "numpy": "arrays", "patches": "patch records"}


class Reading(NamedTuple):
    parts: dict[str, Dataset]
    """By "train", "val" and "test". Tables and logs are one part, whose `split` knows their folders."""
    schema: Schema
    notes: list[str]


def part_folders(path: Path) -> dict[str, Path]:
    """train/, val/ and test/. Alone among other folders, "train" is a class, as "bus" is."""
    folders = [f for f in sorted(path.glob("*/")) if f.is_dir() and not f.name.startswith((".", "__"))]
    parts = {PART_NAMES[PARTS[f.name.lower()]]: f for f in folders if f.name.lower() in PARTS}
    return parts if len(parts) > 1 or len(folders) == 1 else {}


def format_of(path: Path) -> str:
    """One of "idx", "cifar", "numpy", "patches", "images" and "rows"."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Give a file or a folder on this computer.")
    name = path.name.lower()
    if idx_files(path):
        return "idx"
    if not path.is_dir():
        if name.endswith((".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".zip")):
            if "cifar" in name and not name.endswith(".zip"):
                return "cifar"
            raise ValueError(f"{path} is an archive. Unpack it, and give the folder.")
        return "numpy" if name.endswith((".npy", ".npz")) else "images" if any(image_paths(path)) else "rows"
    if any((folder / IMAGES).exists() for folder in (path, *part_folders(path).values())):
        return "patches"
    if unpacked_cifars(path):
        return "cifar"
    # Logs may have a plot beside them, and photos a list of credits.
    images = sum(1 for _ in image_paths(path))
    tables = images and sum(suffix(Path(file)) in TABLES for *_, files in os.walk(path) for file in files)
    return "images" if images > tables else "rows"


def read_data(path: Path, options: DataOptions) -> Reading:
    """Any kind of data that Sprat reads, with the schema by which more of it can be read alike."""
    form = format_of(path)
    if form == "rows":
        samples = _read_rows(path, options)
        return Reading({"train": samples}, {}, samples.notes)
    given = options.only(
        _NOUNS.get(form, form), "split", *{"images": ["size"], "numpy": ["task"]}.get(form, [])
    )
    given.pop("split", None)
    parts = read_parts(path, form, **given)
    if len(parts) == 1:
        parts = {"train": parts.popitem()[1]}
    if "train" not in parts:
        raise ValueError(f"{path} has {' and '.join(parts)} parts, but none to train on.")
    if not len(parts["train"]):
        raise ValueError(f"{path} holds no samples.")
    train = parts["train"]
    x = train[0][0]
    schema = {
        "version": SCHEMA_VERSION,
        "kind": "patches" if form == "patches" else kind_of_shape(path, x.shape, form),
        "sample_shape": list(x.shape),
        "task": "values" if train.classes is None else "classes",
        "classes": train.classes,
        "byte_divisor": 1 if form == "numpy" else 255,
    }
    return Reading(parts, schema, [])


def read_parts(path: Path, form: str, size: int | None = None, task: str | None = None) -> dict[str, Dataset]:
    if form == "idx":
        return {**read_idx_parts(path)}
    if form == "numpy":
        return {**read_numpy_parts(path, task)}
    if form == "cifar":
        return dict(zip(("train", "test"), read_cifar(path), strict=True))
    folders = part_folders(path) or {"train": path}
    if form == "patches":
        return {part: PatchRecords(folder) for part, folder in folders.items()}
    if not path.is_dir():
        raise ValueError(f"{path} is one image. Give a folder that has one folder of images a class.")
    size = _usual_size(folders.get("train", path)) if size is None else size
    return {part: ImageFolder(folder, size) for part, folder in folders.items()}


def _usual_size(folder: Path) -> int:
    """Small images keep their size."""
    from PIL import Image

    paths, sides = list(image_paths(folder)), []
    for path in paths[:: len(paths) // 9 + 1]:
        try:
            with Image.open(path) as image:
                sides.append(max(image.size))
        except (OSError, ValueError, Image.DecompressionBombError):
            continue  # decoding will name the file and the cause
    return min(statistics.median_low(sides or [PHOTO_SIZE]), PHOTO_SIZE)


def kind_of_shape(path: Path, shape: tuple[int, ...], form: str) -> str:
    if len(shape) > 3 or (len(shape) == 3 and shape[0] <= 4 < shape[2]):
        raise ValueError(
            f"The samples of {path} have the shape {shape}. They need to be (features,), (time, channels) "
            "or (height, width, channels), with channels last."
        )
    if len(shape) == 2:
        return "images" if min(shape) >= 8 and (form == "idx" or shape[0] == shape[1]) else "signals"
    return "images" if len(shape) == 3 else "vectors"


def _read_rows(path: Path, options: DataOptions) -> Samples:
    """Recordings if they are to be cut, or come in captures. Else a table, which may lack a label."""
    common = "label", "group", "columns", "task", *_FILE_OPTIONS
    cuts = "window", "step", "max_gap", "rate_tolerance"
    if options.given().keys() & set(cuts):
        return read_recordings(path, **options.only("recordings", *common, *cuts))
    given, notes = options.only("a table", *common, "categories"), []
    written = ReadOptions.of(options.of_files())
    if options.label is None:
        scanner = Scanner(find_sources(path), written)
        named = next(filter(is_label_name, scanner.head.layout.names), None)
        classes = {class_from_path(source).lower() for source in scanner.sources}
        if named is None and len(classes) > 1 and not classes <= PARTS.keys():
            return read_recordings(path, **options.only("recordings", *common))
        if named is not None:
            given["label"], notes = named, [f"The labels are those in the column {named!r}."]
    table = read_rows(
        path, written, given.get("label"), options.columns, options.group, options.categories, options.task
    )
    samples = read_recordings(path, **given) if options.categories is None and table.is_captures() else table
    if samples is table and find_triads(table.columns):
        notes.append("Each row is one sample. If this is a sensor log, give window= to learn from stretches.")
    samples.notes += notes
    return samples
