"""Putting data whose columns have names into the order and the encoding that a model knows."""

import os
from typing import Any

import numpy as np

from sprat.arrays import Array, Field, Storage, as_numbers
from sprat.rates import refuse_other_rate
from sprat.samples import Stored, column_names, is_pair, is_unaltered, schema_under, storage_of


def facts_of(model: Any) -> dict[str, Any]:
    """Its metadata. A user may store any JSON there, but only a dict says anything to Sprat."""
    return model.metadata if isinstance(model.metadata, dict) else {}


def known_columns(model: Any) -> list[str]:
    """The names of a model's inputs or channels, if it knows them."""
    metadata = facts_of(model)
    return list(_inputs_of(metadata.get("data")) or _from_frame(metadata))


def _from_frame(metadata: dict[str, Any]) -> list[str]:
    """The columns of a frame that training took as it was, without reading it as a table."""
    of_schema = schema.get("input_names") if isinstance(schema := metadata.get("data"), dict) else None
    names = of_schema or metadata.get("columns")  # which users may have filled with something else
    return list(names) if isinstance(names, list | tuple) else []


def as_known(model: Any, data: Any, *, labelled: bool = False, any_rate: bool = False) -> Any:
    """A frame, a table or `(X, y)` by the model's names of columns and classes. Other data is left alone."""
    metadata = getattr(model, "metadata", None)
    if not isinstance(metadata, dict) or type(data) is np.ndarray:
        return data
    if isinstance(data, str | os.PathLike):
        raise TypeError(f"This takes data, not the path {data}. sprat.data and sprat.predict read files.")
    if labelled and is_pair(data):
        return as_known(model, data[0]), _class_numbers(model, data[1])
    schema: Any = metadata.get("data")
    if not any_rate:
        refuse_other_rate(schema, data)
    inputs, known = _inputs_of(schema), _from_frame(metadata)
    if not (names := column_names(data)):
        if is_pair(data):
            return data
        own = _inputs_of(schema_under(data)) or frame_columns(data) or []
        if inputs:
            return _matched(data, own, inputs)
        return _matched(data, own, known) if set(own) & set(known) else data
    if inputs and (labelled or names != inputs or _needs_encoding(schema)):
        from sprat.data.tables import read_like  # which a model on arrays never needs

        samples = read_like(schema, data, labels=labelled)
        storage = samples.storage()
        return samples if labelled else storage.fields[0].take(storage.locate(slice(None)))
    if names == known or not set(names) & set(known):
        return data
    _refuse_missing(known, names)
    return np.column_stack([as_numbers(data[name], f"The column {name!r}") for name in known])


def remember_columns(model: Any, names: list[str] | None) -> None:
    """After training on a data frame."""
    if names and len(set(names)) == len(names):
        if model.metadata.pop("data", None):  # the columns of an earlier training
            model.metadata.pop("input", None)
        model.metadata["columns"] = names


def has_same_columns(model: Any, data: Any) -> bool:
    """Whether more training is on data of the kind that the model knows, and not on a new kind."""
    if not facts_of(model):
        return False
    schema: Any = model.metadata.get("data")
    known = schema.get("columns") if _inputs_of(schema) else _from_frame(model.metadata)
    own = frame_columns(data) or (schema_under(data) or {}).get("columns")
    return bool(own) and set(own or ()) in (set(known or ()), set(_inputs_of(schema) or ()))


def _needs_encoding(schema: Any) -> bool:
    """Of a frame whose columns are the model's inputs, in their order."""
    return schema["kind"] != "table" or not schema.get("categories")


def _inputs_of(schema: Any) -> list[str] | None:
    """The name of each input of a table, or of each channel of a log."""
    return (schema.get("features") or schema.get("columns")) if isinstance(schema, dict) else None


def frame_columns(data: Any) -> list[str] | None:
    """Those of the frame in `(X, y)`, a data set or a loader, unless users' code may have changed them."""
    if is_pair(data):
        return column_names(data[0])
    dataset = data if isinstance(data, Stored) else getattr(data, "dataset", None)
    names: list[str] | None = getattr(dataset, "input_names", None)
    return names if names and is_unaltered(data) else None


def _refuse_missing(wanted: Any, names: list[str]) -> None:
    if missing := [name for name in wanted if name not in names]:
        raise ValueError(f"The model reads the columns {missing[:10]}, but the data has only {names[:20]}.")


def _matched(data: Any, own: list[str], inputs: list[str]) -> Any:
    """A table that was read by itself, and so has its `own` order of columns and its own categories."""
    if not own or own == inputs:
        return data
    dataset: Any = data if isinstance(data, Stored) else data.dataset
    if (storage := storage_of(dataset)) is None or getattr(data, "transforms", None):
        raise ValueError(f"The model takes {inputs[:20]}, in that order, but the data has {own[:20]}.")
    x, *labels = (field.take(storage.locate(slice(None))) for field in storage.fields)
    is_by_row = x.shape[-1] != len(own)  # each row of the file is a whole window
    values = x.reshape(len(x), -1) if is_by_row else x
    exact = dict(zip(own, np.moveaxis(values, -1, 0), strict=True))
    columns = {str(name).casefold(): column for name, column in exact.items()}
    found = [exact[name] if name in exact else _input(str(name), columns) for name in inputs]
    matched = np.stack(found, -1, dtype=np.float32)
    if is_by_row:
        matched = matched.reshape(len(x), -1, x.shape[-1])
    return _Matched(dataset.classes, matched, *labels)


def _input(name: str, columns: dict[str, Array]) -> Array:
    """A category that the table lacks is 0. Codes may have been read as numbers."""
    if (found := columns.get(name.casefold())) is not None:
        return found
    for start in [place + 1 for place, letter in enumerate(name) if letter == "="]:
        column, value = name[: start - 1].casefold(), name[start:]
        if column in columns:
            return np.asarray(np.char.mod("%.9g", columns[column]) == value)
        if any(other.startswith(f"{column}=") for other in columns):
            return np.zeros_like(next(iter(columns.values())))
    raise ValueError(
        f"The model reads {name!r}, but the data has only {list(columns)[:20]}. Give the model the data "
        "frame itself, or give sprat.predict the file."
    )


class _Matched(Stored):
    def __init__(self, classes: list[Any] | None, *arrays: Array) -> None:
        self.classes, self._arrays = classes, arrays

    def __len__(self) -> int:
        return len(self._arrays[0])

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple(array[index] for array in self._arrays)

    def storage(self) -> Storage:
        return Storage(tuple(Field(np.ascontiguousarray(array)) for array in self._arrays))


def _class_numbers(model: Any, labels: Any) -> Any:
    """Numbers are the places of classes, as `predict` gives them, unless they are the label's own column."""
    schema, name = model.metadata.get("data"), getattr(labels, "name", None)
    is_own = isinstance(schema, dict) and isinstance(name, str) and name == schema.get("label")
    if not model.classes or isinstance(labels, Stored):
        return labels
    values = np.asarray(labels)
    if not is_own and not isinstance(values.flat[0] if values.size else 0, str):
        return labels
    places = {key: place for place, known in enumerate(model.classes) for key in (known, str(known))}
    found = [places.get(value, places.get(str(value))) for value in values.ravel().tolist()]
    if None in found:
        unknown = values.flat[found.index(None)]
        raise ValueError(f"The label {str(unknown)!r} is not among the model's classes: {model.classes}.")
    return np.array(found, np.int64).reshape(values.shape)
