"""What makes data unfit to train on, and notes on what may spoil its score."""

from pathlib import Path

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.data.tables import Samples, Schema
from sprat.data.tables.meaning import copies
from sprat.data.tables.reading.cells import listing
from sprat.samples import storage_of
from sprat.tasks.sources.portions import class_counts

_MOST_VALUES = 1 << 27


def _inputs(dataset: Dataset) -> tuple[list[Array], Array] | None:
    """The array of inputs and the rows in it, unless there are too many to look for copies."""
    is_small = len(dataset) * np.size(dataset[0][0]) <= _MOST_VALUES
    storage = storage_of(dataset) if is_small else None
    return storage and ([storage.fields[0].array], storage.locate(np.arange(len(dataset))))


def copies_across(train: Dataset, test: Dataset) -> list[str]:
    """A note where the split was not Sprat's to choose, or a class has nothing but copies."""
    trained, tested = _inputs(train), _inputs(test)
    if trained is None or tested is None:
        return []
    count = np.isin(copies.digests(*tested), copies.digests(*trained), kind="sort").sum()
    if count <= copies.HARMLESS_SHARE * len(test):
        return []
    return [f"{count:,} of {len(test):,} test samples equal a training sample, so the score may be too high."]


def check_labels(train: Dataset, path: Path) -> None:
    if isinstance(train, Samples) and not train.has_labels:
        schema = train.schema
        which = (
            f"one of {listing(schema['all_columns'], 20)}"
            if schema["has_header"]
            else "its number from 0, or -1 for the last"
        )
        raise ValueError(f"Name the column of {path} to predict with label=: {which}.")
    if not isinstance(train, Samples) and len(train[0]) < 2:
        raise ValueError(f"{path} has samples but no labels, so there is nothing to learn.")
    if train.classes is None and not isinstance(train, Samples) and _is_constant(train):
        raise ValueError(f"All targets of {path} are equal, so there is nothing to learn.")
    if train.classes is not None and np.count_nonzero(counts := class_counts(train)) < 2:
        raise ValueError(
            f"{path} has only the class {listing(train.classes[counts.argmax() :][:1])}. Name the column "
            "to predict with label=, or give a folder with one file or one folder a class."
        )


def _is_constant(train: Dataset) -> bool:
    storage = storage_of(train)
    return (
        storage is not None
        and not np.ptp(storage.fields[1].take(storage.locate(slice(None))).astype(float), 0).any()
    )


def shared_groups(train: Dataset, test: Dataset) -> list[str]:
    if isinstance(train, Samples) and isinstance(test, Samples):
        shared = sorted(set(train.group_names) & set(test.group_names))
        if shared:
            return [
                f"The groups {listing(shared, 5)} are in both parts, so the score may not hold for new ones."
            ]
    return []


def absent_classes(schema: Schema, train: Dataset, test: Dataset) -> list[str]:
    if not (classes := schema["classes"]):
        return []
    notes = []
    for verb, part in ("train", train), ("test", test):
        if absent := [name for name, count in zip(classes, class_counts(part), strict=True) if not count]:
            notes.append(f"There is no sample to {verb} the classes {listing(absent)} on.")
    return notes
