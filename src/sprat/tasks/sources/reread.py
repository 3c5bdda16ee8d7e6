"""Reading data the way a model's training data was read."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset, TensorDataset
from sprat.data.audio.folder import read_clips_like
from sprat.data.tables import Schema, read_like
from sprat.data.tables.meaning.naming import PART_NAMES
from sprat.data.tables.meaning.paths import find_sources
from sprat.data.tables.meaning.schema import record_of
from sprat.data.tables.reading.cells import listing
from sprat.files import as_path
from sprat.tasks.sources.axes import channels_last
from sprat.tasks.sources.beside import tables_in
from sprat.tasks.sources.conforming import conformed
from sprat.tasks.sources.formats import check_options, format_of, read_parts
from sprat.tasks.sources.images import labelling_of, read_images_like
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.sound import as_sound
from sprat.tasks.sources.unknown import (
    read_by_position,
    schema_by_shape,
)

if TYPE_CHECKING:
    from sprat.nn import Module

_ROW_KINDS = "table", "recordings"


def schema_of(model: "Module") -> Schema:
    """What a model remembers of its data. For one that was trained on bare arrays, what its shape tells."""
    from sprat.nn import Module  # inspecting data needs no layers

    if not isinstance(model, Module):
        raise TypeError(f"The model must be a Sprat model, not {type(model).__name__}. Use sprat.load.")
    if not isinstance(model.metadata, dict):
        raise ValueError(f"The model's metadata must be a dict, not {type(model.metadata).__name__}.")
    if schema := model.metadata.get("data"):
        return _checked(schema)
    return schema_by_shape(model)


def _checked(schema: Any) -> Schema:
    """Anyone may have edited a model's file."""
    try:
        record_of(schema)
    except msgspec.ValidationError as error:
        raise ValueError(
            f'The model\'s metadata["data"] is not a description of data by Sprat: {error!s:.300}. '
            "Train the model again, or pass an array to model.predict."
        ) from None
    return dict(schema)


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
    if isinstance(source, np.ndarray):
        return _of_array(schema, source, labels, DataOptions.of(options))
    path = as_path(source) if isinstance(source, str | os.PathLike) else None
    form = "rows" if path is None else format_of(path)
    is_bare = schema["kind"] == "arrays" or schema.get("input_names")
    if form == "rows" and is_bare and sum(n > 1 for n in schema["sample_shape"]) <= 1:
        return conformed(schema, read_by_position(schema, path or source, labels, options), labels, path)
    if form != "rows" and schema["kind"] in _ROW_KINDS:
        raise ValueError(f"The model reads the columns {listing(schema['columns'])}, unlike {path}.")
    if form == "rows" and schema["kind"] not in _ROW_KINDS:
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


def _of_array(schema: Schema, x: Array, labels: bool | None, options: DataOptions) -> Dataset:
    options.only("arrays", "channels_first")
    dataset: Dataset = TensorDataset(x)
    if len(x) and _has_channels_first(schema, dataset, options.channels_first):
        dataset = channels_last(dataset)
    return conformed({"byte_divisor": None} | schema, dataset, labels, "The array")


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
