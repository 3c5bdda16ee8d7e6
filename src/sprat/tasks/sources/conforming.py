"""Samples in the shape and scale that a model takes, and with its class numbers."""

from typing import Any

import numpy as np

from sprat.arrays import Array, Field
from sprat.data import Dataset, TensorDataset
from sprat.data.audio.clips import Clips
from sprat.data.images.folder import ImageFiles
from sprat.data.tables import Schema
from sprat.data.tables.meaning.labels import with_new_classes
from sprat.data.tables.meaning.open_labels import UNLABELLED
from sprat.data.tables.reading.cells import key, listing
from sprat.samples import checked_index, storage_of
from sprat.tasks.sources.unknown import (
    are_named_in_order,
    as_pixels,
    assumptions,
)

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
            own = files.classes or []
            own = schema["classes"] if are_named_in_order(schema, own) else own
            self._labels = _renumbered(self._labels, own, schema["classes"], self.root)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        index = checked_index(index, len(self))
        pixels = _inputs(self._schema, Field(self._decode(index)[None], 255.0), self.root).take(0)
        x = np.ascontiguousarray(pixels, np.float32)
        return (x,) if self._labels is None else (x, self._labels[index])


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
