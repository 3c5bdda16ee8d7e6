"""Telling what kind of data a path holds, and reading it."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sprat.data import Dataset
from sprat.data.audio.files import audio_paths
from sprat.data.downloads.cifar import read_cifar, unpacked_cifars
from sprat.data.images.folder import image_paths
from sprat.data.images.records import IMAGES, PatchRecords
from sprat.data.tables import Schema, read_samples
from sprat.data.tables.meaning.hints import part_of
from sprat.data.tables.meaning.schema import SCHEMA_VERSION
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.sources import TABLES, suffix
from sprat.tasks.sources.arrays import idx_files, numpy_files, read_idx_parts, read_numpy_parts, role_of
from sprat.tasks.sources.axes import channels_last, is_channels_first, kind_of
from sprat.tasks.sources.beside import tables_in
from sprat.tasks.sources.images import read_image_parts
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.series import read_series_parts, series_files
from sprat.tasks.sources.sound import parts_of_clips, read_sound

SAMPLE = Path(__file__).parent.parent / "sample"

_ROW_OPTIONS = {field.name for field in fields(DataOptions)} - {
    "normal",
    "size",
    "seconds",
    "channels_first",
    *DataOptions.STATED,
}
_FORMS = {  # each one's name in messages, and the options that apply to it
    "idx": ("IDX files",),
    "cifar": ("CIFAR",),
    "patches": ("patch records",),
    "numpy": ("arrays", "task", "channels_first"),
    "series": ("series", "task"),
    "images": ("images", "size", "task", "pattern", "label", "group", *ReadOptions.__annotations__),
    "sound": ("sound", "seconds", "task", "pattern", "label", "group", *ReadOptions.__annotations__),
}


class Reading(NamedTuple):
    parts: dict[str, Dataset]
    """By "train", "val" and "test". Tables and logs are one part, whose `split` knows their folders."""
    schema: Schema
    notes: list[str]


def part_folders(path: Path) -> dict[str, Path]:
    """train/, val/ and test/. Alone among other folders, "train" is a class, as "bus" is."""
    folders = [f for f in sorted(path.glob("*/")) if f.is_dir() and not f.name.startswith((".", "__"))]
    parts = {part: folder for folder in folders if (part := part_of(folder.name))}
    return parts if len(parts) > 1 or len(folders) == 1 else {}


def format_of(path: Path) -> str:
    """One of "idx", "cifar", "numpy", "series", "patches", "images", "sound" and "rows"."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Give a file or a folder on this computer.")
    name = path.name.lower()
    if idx_files(path):
        return "idx"
    if series_files(path):
        return "series"
    if not path.is_dir():
        if name.endswith((".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".zip")):
            if "cifar" in name and not name.endswith(".zip"):
                return "cifar"
            raise ValueError(f"{path} is an archive. Unpack it, and give the folder.")
        if name.endswith((".npy", ".npz")):
            return "numpy"
        return "images" if any(image_paths(path)) else "sound" if any(audio_paths(path)) else "rows"
    if any((folder / IMAGES).exists() for folder in (path, *part_folders(path).values())):
        return "patches"
    if unpacked_cifars(path):
        return "cifar"
    if any(role_of(file.stem) != "y" for file in numpy_files(path)):
        return "numpy"
    # Logs may have a plot beside them, and photos a list of credits.
    images, sounds = (sum(1 for _ in find(path)) for find in (image_paths, audio_paths))
    if not images + sounds:
        return "rows"
    names = [name for *_, files in os.walk(path) for name in files]
    is_close = len(names) - images - sounds >= max(images, sounds)  # or there is no need to look at each name
    tables = sum(suffix(Path(name)) in TABLES for name in names) if is_close else 0
    return "rows" if tables >= max(images, sounds) else "images" if images > sounds else "sound"


def read_data(path: Path, options: DataOptions) -> Reading:
    """Any kind of data that Sprat reads, with the schema by which more of it can be read alike."""
    form = format_of(path)
    if form == "rows":
        return _read_tables(path, options)
    check_options(form, options)
    if form == "sound":
        clips = read_sound(path, options)
        return Reading(parts_of_clips(clips), clips.schema, clips.notes)
    if form == "images":
        parts, facts, notes = read_image_parts(path, options)
    else:
        (parts, facts), notes = read_parts(path, form, options.task), []
    unlabelled = [name for name, part in parts.items() if name != "train" and len(part) and len(part[0]) < 2]
    for name in unlabelled if len(parts) > 1 else ():
        notes.append(f"The {name} part has no labels, so it cannot be scored. It is for sprat predict.")
        del parts[name]
    if len(parts) == 1:
        parts = {"train": parts.popitem()[1]}
    if "train" not in parts:
        raise ValueError(f"{path} has {' and '.join(parts)} parts, but none to train on.")
    if not len(parts["train"]):
        raise ValueError(f"{path} holds no samples.")
    if facts.get("stretched"):
        notes.append(
            f"The series differ in length, so each is stretched to {len(parts['train'][0][0]):,} steps."
        )
    return reading_of(parts, form, path, options.channels_first, facts, notes)


def check_options(form: str, options: DataOptions) -> None:
    options.only(*_FORMS[form], "split")


def reading_of(
    parts: dict[str, Dataset],
    form: str,
    where: Path,
    channels_first: bool | None,
    facts: dict[str, Any],
    notes: list[str],
) -> Reading:
    """Of parts that are not tables. Arrays get their channels last."""
    shape, kind = np.shape(parts["train"][0][0]), {"series": "signals", "patches": "patches"}.get(form)
    if len(shape) == 2 and form == "idx" and min(shape) >= 8:
        kind = kind or "images"
    if channels_first is not None and len(shape) < 2:
        raise ValueError(f"The samples of {where} have one axis, so channels_first= does not apply.")
    if channels_first is not None and len(shape) == 2:
        kind = "signals"
    if form == "numpy" and channels_first is None and is_channels_first(parts["train"], where):
        channels_first = True
        notes.append(
            f"The samples of shape {shape} have their channels first. If not, give channels_first=False."
        )
    if channels_first:
        parts = {name: channels_last(part) for name, part in parts.items()}
        facts = facts | {"channels_first": True}
    train = parts["train"]
    schema = {
        "version": SCHEMA_VERSION,
        "kind": kind or kind_of(train, where),
        "sample_shape": list(np.shape(train[0][0])),
        "task": "values" if train.classes is None else "classes",
        "classes": train.classes,
        "byte_divisor": 1 if form in ("numpy", "series") else 255,
    }
    return Reading(parts, schema | facts, notes)


def read_parts(
    path: Path, form: str, task: str | None, length: int | None = None
) -> tuple[dict[str, Dataset], dict[str, Any]]:
    """Of arrays of any format, with what the schema must keep. Series are stretched to any `length`."""
    if form == "series":
        parts, facts = read_series_parts(path, task, length)
        return {**parts}, facts
    if form == "cifar":
        return dict(zip(("train", "test"), read_cifar(path), strict=True)), {}
    if form == "patches":
        return {part: PatchRecords(f) for part, f in (part_folders(path) or {"train": path}).items()}, {}
    return {**(read_idx_parts(path) if form == "idx" else read_numpy_parts(path, task))}, {}


def _read_tables(path: Path, options: DataOptions) -> Reading:
    if options.channels_first is not None:
        raise ValueError("The data is read as rows, to which channels_first= does not apply. See channels=.")
    tables = tables_in(path, options.given()) if path.is_dir() else None
    if tables is not None:
        options = DataOptions(**tables.options | tables.for_reading(options.given()))
    reading = read_rows(tables.sources if tables else path, options)
    reading.notes.extend(tables.notes if tables else [])
    return reading


def read_rows(source: Any, options: DataOptions) -> Reading:
    """Of the files of a table or a log, or of a data frame."""
    samples = read_samples(source, **options.only("rows", *_ROW_OPTIONS))
    return Reading({"train": samples}, {}, samples.notes)
