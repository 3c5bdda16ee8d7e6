"""Dividing the data into what is trained on and what is only scored."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from sprat.data import Dataset
from sprat.data.tables import Part, Samples, Schema
from sprat.data.tables.cells import listing
from sprat.tasks.options import DataOptions
from sprat.tasks.reread import conformed, read_as
from sprat.tasks.shards import class_counts
from sprat.tasks.sources import Reading, read_data


class Parts(NamedTuple):
    train: Dataset
    val: Dataset | None
    """The user's own validation part."""
    test: Dataset
    rule: str
    schema: Schema
    """Learnt from `train` alone."""
    notes: list[str]

    def named(self) -> dict[str, Dataset]:
        parts = {"train": self.train, "val": self.val, "test": self.test}
        return {name: part for name, part in parts.items() if part is not None}

    def for_choosing(self, seed: int) -> tuple[Dataset, Dataset] | None:
        """Parts to train and compare recipes on, without the test part. None if there is too little."""
        if self.val is not None:
            return self.train, self.val
        try:
            if isinstance(self.train, Samples):  # a Samples would learn another encoding
                return Part(self.train, np.arange(len(self.train)), "").split(seed=seed)
            return self.train.split(seed=seed)
        except ValueError:
            return None


def read_and_split(path: Path, options: DataOptions, test: Path | None = None, seed: int = 0) -> Parts:
    return split_reading(read_data(path, options), path, options, test, seed)


def split_reading(reading: Reading, path: Path, options: DataOptions, test: Path | None, seed: int) -> Parts:
    if (
        test is not None
        and test.exists()
        and test.samefile(path)
        and len(_own_parts(reading, path, seed)[0]) == 1
    ):
        raise ValueError(f"{test} is also the training data. Leave test= out, and a part of it is held out.")
    _check_labels(reading.parts["train"], path)
    given, schema, rule = _own_parts(reading, path, seed)
    train, notes = given.pop("train"), list(reading.notes)
    if test is not None:
        if "test" in given:
            given.setdefault("val", given["test"])
        given["test"] = read_as(schema, test, labels=True, part="test", **options.of_files())
        rule = f"as given: {test} is held out"
        notes += getattr(given["test"], "notes", []) + _shared_groups(reading.parts["train"], given["test"])
    elif "test" not in given and "val" in given:
        given["test"] = given.pop("val")
    elif not given:
        if isinstance(train, Samples):
            train, part = train.split(seed=seed, keep_shape=False)
            given["test"], rule, schema = part, part.rule, part.schema
        else:
            rule = "by group" if train.groups is not None else "at random"
            rule += ", stratified by class" if train.groups is None and train.classes else ""
            train, given["test"] = train.split(seed=seed)
    for name in [name for name, part in given.items() if not len(part)]:
        raise ValueError(f"The {name} part of {test or path} holds no samples.")
    parts = Parts(train, given.get("val"), given["test"], rule, schema, notes)
    notes += _absent_classes(parts)
    return parts


def _own_parts(reading: Reading, path: Path, seed: int) -> tuple[dict[str, Dataset], Schema, str]:
    """The parts that the data comes in."""
    whole = reading.parts["train"]
    if not isinstance(whole, Samples):
        others = {
            name: conformed(reading.schema, part, True, f"the {name} part of {path}")
            for name, part in reading.parts.items()
            if name != "train"
        }
        held = "test" if "test" in others else "val"
        return {"train": whole, **others}, reading.schema, f"as given: the data's own {held} part is held out"
    if len(whole.folders) == 1:
        return {"train": whole}, whole.schema, ""
    train, test = whole.split(seed=seed, keep_shape=False)
    parts: dict[str, Dataset] = {"train": train, "test": test}
    if len(whole.folders) == 3:
        parts["train"], parts["val"] = train.split(seed=seed)
    return parts, train.schema, test.rule


def _check_labels(train: Dataset, path: Path) -> None:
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
    if train.classes is not None and len(train.classes) < 2:
        raise ValueError(
            f"{path} has only the class {listing(train.classes)}. Name the column to predict with label=, "
            "or give a folder with one file or one folder a class."
        )


def _shared_groups(train: Dataset, test: Dataset) -> list[str]:
    if isinstance(train, Samples) and isinstance(test, Samples):
        shared = sorted(set(train.group_names) & set(test.group_names))
        if shared:
            return [
                f"The groups {listing(shared, 5)} are in both parts, so the score may not hold for new ones."
            ]
    return []


def _absent_classes(parts: Parts) -> list[str]:
    notes, classes = [], parts.schema["classes"] or []
    for verb, part in (("train", parts.train), ("test", parts.test)) if classes else ():
        if absent := [name for name, count in zip(classes, class_counts(part), strict=True) if not count]:
            notes.append(f"There is no sample to {verb} the classes {listing(absent)} on.")
    return notes
