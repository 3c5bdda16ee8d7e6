"""What a Python caller gives as data, as a training part and a test part."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array, Storage, as_array, as_numbers
from sprat.by_name import frame_columns
from sprat.data import Dataset, TensorDataset
from sprat.data.audio.clips import Clips
from sprat.data.dataset import root_of
from sprat.data.loading.collate import collate
from sprat.data.tables import Part, Samples
from sprat.data.tables.meaning.labels import check_task
from sprat.data.tables.meaning.open_labels import UNLABELLED
from sprat.files import as_path
from sprat.rates import refuse_other_rate
from sprat.samples import column_names, is_pair, refuse_bad_samples, storage_of
from sprat.tasks.sources.arrays import labelled_parts
from sprat.tasks.sources.formats import Reading, read_rows, reading_of
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.parts import Parts, read_and_split, split_reading
from sprat.tasks.sources.sound import parts_of_clips

_NAME = Path("the data")


def parts_of(data: Any, test: Any, options: DataOptions, seed: int) -> Parts:
    """A frame is read as a table's file is, and `(X, y)` as an npz file."""
    if isinstance(data, Parts):
        return data
    data, test = (as_path(own) if isinstance(own, str | os.PathLike) else own for own in (data, test))
    if options.task == "anomaly":
        data, test = ((x, [UNLABELLED] * len(x)) if isinstance(x, np.ndarray) else x for x in (data, test))
    if is_pair(data) and column_names(data[0]) and np.ndim(data[1]) == 1:
        options = replace(options, label=_label_name(data, options))
        data = _with_label(data, options.label)
        test = _with_label(test, options.label) if is_pair(test) else test
    is_readable = test is None or isinstance(test, Path) or _is_frame(test)
    if isinstance(data, Path) or _is_frame(data):
        if not is_readable:
            raise TypeError("A file or a frame needs a path or a frame as test=, to be read in the same way.")
        if isinstance(data, Path):
            return read_and_split(data, options, test, seed)
        return split_reading(read_rows(data, options), _NAME, options, test, seed)
    given = {"train": data} if is_readable else {"train": data, "test": test}
    if isinstance(data, Samples | Part):
        options.only("a data set that has been read")
        reading = Reading(given, data.schema, [])
    elif isinstance(clips := root_of(data)[0], Clips):
        options.only("a data set that has been read", "split")
        refuse_other_rate(clips.schema, test)
        own = parts_of_clips(clips) if data is clips else {"train": data}
        tested = {name: _dataset(part, is_test=True) for name, part in given.items() if name == "test"}
        reading = Reading(own | tested, clips.schema, clips.notes)
    else:
        reading = _of_arrays(given, options)
    return split_reading(reading, _NAME, options, test if is_readable else None, seed)


def _is_frame(data: Any) -> bool:
    return hasattr(data, "columns") and not isinstance(data, Dataset)


def _label_name(pair: Any, options: DataOptions) -> str:
    if options.label is not None:
        raise ValueError("In (X, y) the labels are y, so label= does not apply.")
    name, taken = str(getattr(pair[1], "name", None) or "label"), column_names(pair[0]) or ()
    while name in taken:
        name += "_"
    return name


def _with_label(pair: Any, name: Any) -> Any:
    frame, y = pair[0], np.asarray(pair[1])
    if not column_names(frame):
        raise TypeError("X has named columns, so test= needs a frame with the same names.")
    if len(y) != len(frame):
        raise ValueError(f"X has {len(frame):,} rows, but there are {len(y):,} labels.")
    if hasattr(frame, "assign"):  # pandas
        return frame.assign(**{name: y})
    return frame.with_columns(**{name: y.astype(str) if y.dtype == object else y})


def _of_arrays(given: dict[str, Any], options: DataOptions) -> Reading:
    parts: dict[str, Dataset]
    if all(map(is_pair, given.values())):
        check_task(options.only("arrays", "split", "channels_first", "task").get("task"))
        parts = {
            **labelled_parts({k: _by_role(*pair) for k, pair in given.items()}, options.task, None, _NAME)
        }
    else:
        options.only("a data set", "split", "channels_first")
        parts = {name: _dataset(part, is_test=name == "test") for name, part in given.items()}
    if not len(parts["train"]):
        raise ValueError("The data holds no samples.")
    if storage_of(parts["train"]):  # only arrays can be turned
        facts = {"byte_divisor": 1} | _names_of(given)
        return reading_of(parts, "numpy", _NAME, options.channels_first, facts, [])
    return reading_of(parts, "samples", _NAME, None, {"byte_divisor": 1}, [])


def _names_of(given: dict[str, Any]) -> dict[str, Any]:
    """For the schema of a data set that is made of a frame."""
    names, tested = frame_columns(given["train"]), frame_columns(given.get("test"))
    if names and tested and names != tested:
        raise ValueError(f"test= needs the columns {names[:20]}, in that order, but has {tested[:20]}.")
    return {"input_names": names} if names else {}


def _by_role(x: Any, y: Any) -> dict[str, Array]:
    x, y = as_numbers(x, "X"), as_array(y, "y")
    if x.ndim < 2 or not x.size:
        raise ValueError(
            f"Training needs samples that are arrays, as in (samples, features). X is {x.shape}."
        )
    if x.shape[:1] != y.shape[:1]:
        raise ValueError(f"X has {len(x):,} samples, but y has the shape {y.shape}.")
    if y.dtype == object:
        y = y.astype(str) if all(isinstance(label, str) for label in y.flat) else as_numbers(y, "y")
    return {"x": x, "y": y}


def _dataset(data: Any, *, is_test: bool) -> Dataset:
    if is_pair(data):
        return labelled_parts({"train": _by_role(*data)}, None, None, _NAME)["train"]
    if not isinstance(data, Dataset):
        raise TypeError(
            f"The data must be a path, a frame, (X, y) or a sprat.data.Dataset, not {type(data).__name__}."
        )
    if not len(data) or not np.ndim(data[0][0]):
        raise ValueError("Training needs samples that are arrays, as in an X of (samples, features).")
    needs_arrays = is_test or not (data.classes or storage_of(data))  # targets are scaled in an array
    dataset = _in_arrays(data) if needs_arrays else data
    if storage := storage_of(dataset):
        _check_finite(storage)
    return dataset


def _check_finite(storage: Storage) -> None:
    """Training would name a bad sample by its place in a part or a fold."""
    for array in (field.array for field in storage.fields if field.array.dtype.kind == "f"):
        sums = array.sum(tuple(range(1, array.ndim)), np.float64)
        suspects = np.flatnonzero(~np.isfinite(sums[storage.locate(slice(None))]))
        refuse_bad_samples(storage, suspects, suspects)


def _in_arrays(dataset: Dataset) -> Dataset:
    arrays = collate([dataset[index] for index in range(len(dataset))])
    return TensorDataset(*arrays, classes=dataset.classes, groups=dataset.groups)
