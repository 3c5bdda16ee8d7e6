"""Dividing the data into what is trained on and what is only scored."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sprat.data import Dataset
from sprat.data.tables import Part, Samples, Schema
from sprat.tasks.report.scores import Blocks
from sprat.tasks.sources.apart import Split, blocks_of, divide, split_of
from sprat.tasks.sources.conforming import conformed
from sprat.tasks.sources.doubts import absent_classes, check_labels, copies_across, shared_groups
from sprat.tasks.sources.formats import Reading, read_data
from sprat.tasks.sources.normal import normal_sides
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.portions import as_part
from sprat.tasks.sources.reread import read_as
from sprat.tasks.sources.seen import record_of, record_of_split
from sprat.tasks.sources.stated import with_stated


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
        if is_independent and not isinstance(self.test, Part):
            return None
        return blocks_of(self.test, self.schema)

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
            if isinstance(self.train, Samples):
                return as_part(self.train).split(seed=seed)
            if isinstance(self.train, Part):
                return self.train.split(seed=seed)
            return divide(self.train, self.schema, self.split.to_repeat, seed)[:2]
        except ValueError:
            return None


def read_and_split(path: Path, options: DataOptions, test: Any = None, seed: int = 0) -> Parts:
    return split_reading(read_data(path, options), path, options, test, seed)


def split_reading(reading: Reading, path: Path, options: DataOptions, test: Any, seed: int) -> Parts:
    """`test` is a path, a data frame or None."""
    is_same = isinstance(test, Path) and test.exists() and path.exists() and test.samefile(path)
    if is_same and len(_own_parts(reading, path, seed)[0]) == 1:
        raise ValueError(f"{test} is also the training data. Leave test= out, and a part of it is held out.")
    if options.task == "anomaly":
        return _for_anomalies(reading, options, test, seed)
    check_labels(reading.parts["train"], path)
    where = path if test is None else test if isinstance(test, Path) else "the test frame"
    held, schema, split = _own_parts(reading, path, seed)
    train, notes = held.pop("train"), list(reading.notes)
    whole = None if held or test is not None else train
    if options.split and whole is None:
        raise ValueError(f"{where} has the test part already, so split= does not apply.")
    if test is not None:
        if "test" in held:
            held.setdefault("val", held["test"])
        held["test"] = read_as(schema, test, labels=True, part="test", **options.of_files())
        split = Split(f"as given: {where} is held out", "given")
        notes += getattr(held["test"], "notes", []) + shared_groups(reading.parts["train"], held["test"])
    elif not held:
        train, held["test"], split, schema = _divided(train, schema, options.split, seed)
    elif "test" not in held:
        held["test"] = held.pop("val")
    if empty := [name for name, part in held.items() if not len(part)]:
        raise ValueError(f"The {empty[0]} part of {where} holds no samples.")
    schema = with_stated(schema, options)
    notes += absent_classes(schema, train, held["test"])
    if schema["kind"] == "recordings" or split.kind == "given":
        notes += copies_across(train, held["test"])
    return Parts(train, held.get("val"), held["test"], split, schema, notes, whole, reading.notes)


def _for_anomalies(reading: Reading, options: DataOptions, test: Any, seed: int) -> Parts:
    read_test = functools.partial(read_as, source=test, labels=True, part="test", **options.of_files())
    train, held, split, schema, notes = normal_sides(
        reading, options, None if test is None else read_test, seed
    )
    notes = [*reading.notes, *getattr(held, "notes", []), *notes, *copies_across(train, held)]
    return Parts(train, None, held, split, with_stated(schema, options), notes)


def _divided(
    whole: Dataset, schema: Schema, wanted: str | None, seed: int
) -> tuple[Dataset, Dataset, Split, Schema]:
    """A table or a log learns its encoding anew, from the training side alone."""
    if isinstance(whole, Samples):
        train, test = whole.split(seed=seed, keep_shape=False)
        return train, test, split_of(test), test.schema
    if isinstance(whole, Part):
        train, test = whole.split(seed=seed)
        return train, test, split_of(test), schema
    return *divide(whole, schema, wanted, seed), schema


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
