"""Dividing the data into what is trained on and what is only scored."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.data.tables import Part, Samples, Schema
from sprat.data.tables.meaning import copies
from sprat.data.tables.reading.cells import listing
from sprat.samples import storage_of
from sprat.tasks.report.scores import Blocks
from sprat.tasks.sources.apart import Split, blocks_of, divide, split_of
from sprat.tasks.sources.formats import Reading, read_data
from sprat.tasks.sources.normal import normal_sides
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.portions import class_counts
from sprat.tasks.sources.reread import conformed, read_as
from sprat.tasks.sources.seen import record_of, record_of_split
from sprat.tasks.sources.stated import with_stated

_MOST_VALUES = 1 << 27


class Parts(NamedTuple):
    train: Dataset
    val: Dataset | None
    """The user's own validation part."""
    test: Dataset
    split: Split
    schema: Schema
    """Learnt from `train` alone."""
    notes: list[str]
    whole: Dataset | None = None
    """What Sprat has split into `train` and `test`, unless the test part was given."""
    notes_on_reading: Sequence[str] = ()
    """Those that hold for any split."""
    folds: Sequence["Parts"] = ()
    """Of `train`. If they alone give the score, `test` is `train`."""

    def blocks(self) -> Blocks | None:
        """Of the test part."""
        is_independent = self.split.kind == "random" and getattr(self.test, "groups", None) is None
        return (
            None if is_independent and not isinstance(self.test, Part) else blocks_of(self.test, self.schema)
        )

    def record(self) -> dict[str, Any]:
        """What a model keeps, so that it knows these samples again."""
        if self.test is self.train:  # nothing is held out, but a fold tells how often samples recur
            fold = self.folds[0]
            by_chance = record_of(fold.train, fold.test, self.schema, by_time=False)["by_chance"]
            return record_of(self.train, fold.test, self.schema, by_time=False) | {"by_chance": by_chance}
        record = record_of(self.train, self.test, self.schema, by_time=self.split.kind == "time")
        return record | record_of_split(self.train, self.test)

    def named(self) -> dict[str, Dataset]:
        parts = {"train": self.train, "val": self.val, "test": None if self.test is self.train else self.test}
        return {name: part for name, part in parts.items() if part is not None}

    def for_choosing(self, seed: int) -> tuple[Dataset, Dataset] | None:
        """Parts to train and compare recipes on, without the test part. None if there is too little."""
        if self.val is not None:
            return self.train, self.val
        try:
            if isinstance(self.train, Samples):  # a Samples would learn another encoding
                return Part(self.train, np.arange(len(self.train)), "").split(seed=seed)
            if isinstance(self.train, Part):
                return self.train.split(seed=seed)
            return divide(self.train, self.schema, self.split.to_repeat, seed)[:2]
        except ValueError:
            return None


def read_and_split(path: Path, options: DataOptions, test: Any = None, seed: int = 0) -> Parts:
    return split_reading(read_data(path, options), path, options, test, seed)


def split_reading(reading: Reading, path: Path, options: DataOptions, test: Any, seed: int) -> Parts:
    """`test` is a path, a data frame or None."""
    where = path if test is None else test if isinstance(test, Path) else "the test frame"
    if (
        isinstance(test, Path)
        and test.exists()
        and path.exists()
        and test.samefile(path)
        and len(_own_parts(reading, path, seed)[0]) == 1
    ):
        raise ValueError(f"{test} is also the training data. Leave test= out, and a part of it is held out.")
    if options.task == "anomaly":
        read = functools.partial(read_as, source=test, labels=True, part="test", **options.of_files())
        train, held, split, schema, notes = normal_sides(
            reading, options, None if test is None else read, seed
        )
        notes = [*reading.notes, *getattr(held, "notes", []), *notes, *_seen(train, held)]
        return Parts(train, None, held, split, with_stated(schema, options), notes)
    _check_labels(reading.parts["train"], path)
    given, schema, split = _own_parts(reading, path, seed)
    train, notes = given.pop("train"), list(reading.notes)
    whole = None if given or test is not None else train
    if options.split and (given or test is not None):
        raise ValueError(f"{where} has the test part already, so split= does not apply.")
    if test is not None:
        if "test" in given:
            given.setdefault("val", given["test"])
        given["test"] = read_as(schema, test, labels=True, part="test", **options.of_files())
        split = Split(f"as given: {where} is held out", "given")
        notes += getattr(given["test"], "notes", []) + _shared_groups(reading.parts["train"], given["test"])
    elif "test" not in given and "val" in given:
        given["test"] = given.pop("val")
    elif not given:
        if isinstance(train, Samples):
            train, part = train.split(seed=seed, keep_shape=False)
            given["test"], split, schema = part, split_of(part), part.schema
        elif isinstance(train, Part):
            train, part = train.split(seed=seed)
            given["test"], split = part, split_of(part)
        else:
            train, given["test"], split = divide(train, schema, options.split, seed)
    for name in [name for name, part in given.items() if not len(part)]:
        raise ValueError(f"The {name} part of {where} holds no samples.")
    parts = Parts(
        train,
        given.get("val"),
        given["test"],
        split,
        with_stated(schema, options),
        notes,
        whole,
        reading.notes,
    )
    notes += _absent_classes(parts)
    if schema["kind"] == "recordings" or split.kind == "given":
        notes += _seen(train, parts.test)
    return parts


def _inputs(dataset: Dataset) -> tuple[list[Array], Array] | None:
    """The array of inputs and the rows in it, unless there are too many to look for copies."""
    is_small = len(dataset) * np.size(dataset[0][0]) <= _MOST_VALUES
    storage = storage_of(dataset) if is_small else None
    return storage and ([storage.fields[0].array], storage.locate(np.arange(len(dataset))))


def _seen(train: Dataset, test: Dataset) -> list[str]:
    """A note where the split was not Sprat's to choose, or a class has nothing but copies."""
    both = _inputs(train), _inputs(test)
    if both[0] is None or both[1] is None:
        return []
    count = np.isin(copies.digests(*both[1]), copies.digests(*both[0])).sum()
    if count <= copies.HARMLESS_SHARE * len(test):
        return []
    return [f"{count:,} of {len(test):,} test samples equal a training sample, so the score may be too high."]


def _own_parts(reading: Reading, path: Path, seed: int) -> tuple[dict[str, Dataset], Schema, Split]:
    """The parts that the data comes in."""
    whole = reading.parts["train"]
    if isinstance(whole, Samples | Part) and (held_out := reading.parts.get("test")) is not None:
        if not isinstance(held_out, Samples | Part) or held_out.schema != whole.schema:
            raise ValueError(
                "The test part is not encoded as the training part is. Give the two sides of one split, or "
                "a path or a frame as test=."
            )
        how = (
            split_of(held_out)
            if isinstance(held_out, Part)
            else Split("as given: test= is held out", "given")
        )
        return dict(reading.parts), whole.schema, how
    if not isinstance(whole, Samples):
        others = {
            name: conformed(reading.schema, part, True, f"the {name} part of {path}")
            for name, part in reading.parts.items()
            if name != "train"
        }
        held = "test" if "test" in others else "val"
        return (
            {"train": whole, **others},
            reading.schema,
            Split(f"as given: the data's own {held} part is held out", "given"),
        )
    if len(whole.folders) == 1:
        return {"train": whole}, whole.schema, Split("", "given")
    train, test = whole.split(seed=seed, keep_shape=False)
    parts: dict[str, Dataset] = {"train": train, "test": test}
    if len(whole.folders) == 3:
        parts["train"], parts["val"] = train.split(seed=seed)
    return parts, train.schema, Split(test.rule, "given")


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
    if train.classes is None and not isinstance(train, Samples) and _is_constant(train):
        raise ValueError(f"All targets of {path} are equal, so there is nothing to learn.")
    if train.classes is not None and np.count_nonzero(counts := class_counts(train)) < 2:
        raise ValueError(
            f"{path} has only the class {listing(train.classes[counts.argmax() :][:1])}. Name the column "
            "to predict with label=, "
            "or give a folder with one file or one folder a class."
        )


def _is_constant(train: Dataset) -> bool:
    storage = storage_of(train)
    return (
        storage is not None
        and not np.ptp(storage.fields[1].take(storage.locate(slice(None))).astype(float), 0).any()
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
