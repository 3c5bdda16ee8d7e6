"""Reading data the way a model's training data was read."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sprat.arrays import Array, Field
from sprat.data import Dataset, TensorDataset
from sprat.data.audio.clips import Clips
from sprat.data.audio.folder import read_clips_like
from sprat.data.images.folder import ImageFiles
from sprat.data.tables import Schema, read_like
from sprat.data.tables.meaning.labels import with_new_classes
from sprat.data.tables.meaning.naming import PART_NAMES
from sprat.data.tables.meaning.open_labels import UNLABELLED
from sprat.data.tables.meaning.paths import find_sources
from sprat.data.tables.reading.cells import key, listing
from sprat.samples import checked_index, storage_of
from sprat.tasks.sources.axes import channels_last
from sprat.tasks.sources.beside import tables_in
from sprat.tasks.sources.formats import check_options, format_of, read_parts
from sprat.tasks.sources.images import labelling_of, read_images_like
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.sound import as_sound
from sprat.tasks.sources.stored_schema import checked_schema
from sprat.tasks.sources.unknown import (
    are_named_in_order,
    as_pixels,
    assumptions,
    read_by_position,
    schema_by_shape,
)

if TYPE_CHECKING:
    from sprat.nn import Module

ROW_KINDS = "table", "recordings"
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Files(TensorDataset):
    """Samples that are one file each."""

    paths: list[str]
    notes: list[str]


class _Uncached(ImageFiles):
    """Images that the cache does not hold, conformed to a schema one at a time."""

    def __init__(self, schema: Schema, files: ImageFiles) -> None:
        vars(self).update(vars(files), classes=schema["classes"])
        self._schema, self.notes = schema, assumptions(schema, files, has_bytes=True)
        if self._labels is not None and schema["classes"] is not None:
            own = (
                schema["classes"] if are_named_in_order(schema, files.classes or []) else files.classes or []
            )
            self._labels = _renumbered(self._labels, own, schema["classes"], self.root)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        index = checked_index(index, len(self))
        pixels = _inputs(self._schema, Field(self._decode(index)[None], 255.0), self.root).take(0)
        x = np.ascontiguousarray(pixels, np.float32)
        return (x,) if self._labels is None else (x, self._labels[index])


def schema_of(model: "Module") -> Schema:
    """What a model remembers of its data. For one that was trained on bare arrays, what its shape tells."""
    from sprat.nn import Module  # inspecting data needs no layers

    if not isinstance(model, Module):
        raise TypeError(f"The model must be a Sprat model, not {type(model).__name__}. Use sprat.load.")
    if not isinstance(model.metadata, dict):
        raise ValueError(f"The model's metadata must be a dict, not {type(model.metadata).__name__}.")
    if schema := model.metadata.get("data"):
        return checked_schema(schema)
    return schema_by_shape(model)


def read_for(
    model: "Module", source: Any, *, labels: bool | None = None, part: str | None = None, **options: Any
) -> Dataset:
    """A file, folder or data frame as the model's inputs, with labels numbered as its classes.

    `labels=True` demands labels, False ignores them, and None uses those that are there.
    Of data that comes in train, val and test parts, `part` picks "train" or the "test" that was held out.
    `options` are those about how a table or a log is written.
    """
    return read_as(schema_of(model), source, labels=labels, part=part, **options)


def read_as(
    schema: Schema, source: Any, *, labels: bool | None = None, part: str | None = None, **options: Any
) -> Dataset:
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    form = "rows" if path is None else format_of(path)
    if form == "rows" and schema["kind"] == "arrays" and sum(n > 1 for n in schema["sample_shape"]) <= 1:
        return conformed(schema, read_by_position(schema, path or source, labels, options), labels, path)
    if (form == "rows") != (schema["kind"] in ROW_KINDS):
        if form != "rows":
            raise ValueError(f"The model reads the columns {listing(schema['columns'])}, unlike {path}.")
        raise ValueError(
            f"The model was trained on {schema['kind']} of shape {tuple(schema['sample_shape'])}, so it has "
            "no columns to read from a table. Give such data, or pass an array to model.predict."
        )
    if path is None or form == "rows":
        return _read_rows(schema, path or source, labels, part, options)
    check_options(form, given := DataOptions.of(options))
    if form == "sound":
        clips = read_clips_like(as_sound(schema), path, labels, part, labelling_of(given))
        return conformed(schema, clips, labels, path)
    if form == "images":
        return conformed(schema, read_images_like(schema, path, labels, part, given), labels, path)
    length = schema["sample_shape"][0] if schema.get("stretched") else None
    parts = read_parts(path, form, schema["task"], length)[0]
    usable = {name: part for name, part in parts.items() if not labels or not len(part) or len(part[0]) > 1}
    dataset = _pick(usable or parts, part or "train")
    if form == "numpy" and len(dataset) and _has_channels_first(schema, dataset, given.channels_first):
        dataset = channels_last(dataset)
    return conformed(schema, dataset, labels, path)


def _read_rows(
    schema: Schema, source: Any, labels: bool | None, part: str | None, options: dict[str, Any]
) -> Dataset:
    if options.pop("channels_first", None) is not None:
        raise ValueError("The model reads rows, to which channels_first= does not apply.")
    if isinstance(source, Path) and source.is_dir():
        tables = tables_in(source, options)
        pattern = options.get("pattern") or schema.get("pattern")
        sources = tables.sources if tables else find_sources(source, pattern, strict=False)
        if tables and tables.unlabelled and labels is False:
            source = tables.unlabelled
        elif part:
            wanted = _pick({PART_NAMES[each.part]: each.part for each in sources}, part)
            source = [each for each in sources if each.part == wanted]
        options = tables.for_reading(options) if tables else options
    return read_like(schema, source, labels=labels, **options)


def _has_channels_first(schema: Schema, dataset: Dataset, said: bool | None) -> bool:
    """Whichever way fits the model. If both do, as in its training data."""
    shape, wanted = np.shape(dataset[0][0]), tuple(schema["sample_shape"])
    if said is not None or len(shape) < 2:
        return bool(said) and len(shape) > 1
    fits = [n for n in (*shape[1:], shape[0]) if n != 1] == [n for n in wanted if n != 1]
    return fits and (shape != wanted or bool(schema.get("channels_first")))


def _pick(parts: dict[str, Any], wanted: str) -> Any:
    order = PART_NAMES if wanted == "train" else PART_NAMES[::-1]
    return next(parts[name] for name in order if name in parts)


def conformed(schema: Schema, dataset: Dataset, labels: bool | None, where: object) -> Dataset:
    """The samples in the schema's shape and scale, and with its class numbers."""
    storage = storage_of(dataset)
    if storage is None:
        assert isinstance(dataset, ImageFiles)
        return _Uncached(schema, dataset)
    inputs, targets = _inputs(schema, storage.fields[0], where), storage.fields[1:]
    own, known = dataset.classes or [], schema["classes"]
    if schema["task"] == "anomaly" and labels is not False:  # it needs no labels, and faults may be new
        if not targets:
            targets, own = (Field(np.zeros(len(inputs.array), np.int64)),), [UNLABELLED]
        known = with_new_classes(known, own)
    if not targets and labels:
        raise ValueError(f"{where} has no labels.")
    if not targets or labels is False:
        result = Files(inputs)
    elif schema["classes"] is None:
        result = Files(inputs, targets[0].array.astype(np.float32), groups=dataset.groups)
    else:
        y = _renumbered(targets[0].array, known if are_named_in_order(schema, own) else own, known, where)
        result = Files(inputs, y, classes=known, groups=dataset.groups)
    if isinstance(dataset, Clips):
        arrays = [field.array for field in result.fields]
        return Clips(arrays, dataset.origins, dataset.groups, schema | {"classes": known}, dataset.notes)
    result.paths = getattr(dataset, "paths", [])
    result.notes = assumptions(schema, dataset, storage.fields[0].array.dtype == np.uint8)
    return result


def _inputs(schema: Schema, field: Field, where: object) -> Field:
    (x, divisor), shape = field, tuple(schema["sample_shape"])
    if x.dtype == np.uint8:
        divisor = schema["byte_divisor"] or divisor
        if x.shape[1:] == (*shape[:2], 3) and shape[2:] in ((), (1,)):
            x = np.rint(x @ _LUMA).astype(np.uint8)
    if [n for n in x.shape[1:] if n != 1] != [n for n in shape if n != 1]:
        raise ValueError(f"{where} has samples of shape {x.shape[1:]}, but the model takes {shape}.")
    x = x.reshape(len(x), *shape)
    return Field(*as_pixels(schema, x)) if x.dtype == np.uint8 and "pixels" in schema else Field(x, divisor)


def _renumbered(y: Array, own: list[Any], known: list[Any], where: object) -> Array:
    places = {key(name): place for place, name in enumerate(known)}
    if own == list(range(len(own))) and len(own) <= len(known) and not places.keys() & set(map(key, own)):
        return y  # classes without names go by their numbers
    if unknown := [own[k] for k in np.unique(y) if key(own[k]) not in places]:
        raise ValueError(
            f"Unknown classes {listing(unknown)} in {where}. The model knows {listing(known)}. "
            "Name the classes as they were named in training."
        )
    return np.array([places.get(key(name), 0) for name in own], np.int64)[y]
