"""Which classes are normal, and a split whose training part has no others."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset, Subset
from sprat.data.tables import Part, Samples, Schema
from sprat.data.tables.meaning import hints
from sprat.data.tables.meaning.labels import with_new_classes
from sprat.data.tables.reading.cells import key, listing, words
from sprat.data.tables.samples.splits import Division
from sprat.tasks.sources.apart import RATIO, Split, divide, split_of
from sprat.tasks.sources.conforming import conformed
from sprat.tasks.sources.formats import Reading
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.portions import as_part, class_counts

FEWEST = 12  # normal samples
_DENIALS = {"no", "non", "not", "without", "free"}


class Sides(NamedTuple):
    train: Dataset
    test: Dataset
    split: Split
    schema: Schema
    notes: list[str]


def present_classes(dataset: Dataset) -> list[Any]:
    return [name for name, count in zip(dataset.classes or (), class_counts(dataset), strict=True) if count]


def is_among(dataset: Dataset, names: Sequence[Any]) -> Array:
    """For each sample, whether its class is."""
    keys = set(map(key, names))
    return np.array([key(name) in keys for name in dataset.classes or ()])[dataset.class_labels()]


def as_names(given: Any) -> list[Any]:
    """Of `normal=`, which is one class, several, or A,B."""
    return [name.strip() for name in given.split(",")] if isinstance(given, str) else np.ravel(given).tolist()


def is_fault_name(name: Any) -> bool:
    """As bearing_fault is, and no_fault is not."""
    own = {key(name), *words(str(name))}
    return not own.isdisjoint(hints.ANOMALIES) and own.isdisjoint(_DENIALS)


def _refuse_absent(named: list[Any], classes: list[Any]) -> None:
    if absent := [name for name in named if key(name) not in map(key, classes)]:
        raise ValueError(
            f"normal= names {listing(absent)}, but the classes are {listing(classes, 20)}. "
            "If those are not the labels, give label= or pattern=."
        )


def named_classes(dataset: Dataset, given: Any) -> list[Any]:
    present, named = present_classes(dataset), as_names(given)
    if not named:
        raise ValueError("normal= names no class. Leave it out if all the data is normal.")
    _refuse_absent(named, present)
    return [name for name in present if key(name) in map(key, named)]


def normal_classes(dataset: Dataset, schema: Schema) -> tuple[list[Any], list[str]]:
    """Of data for a trained model, with a note on any classes that the training data lacked."""
    trained, known = (set(map(key, names or ())) for names in (schema.get("normal"), schema["classes"]))
    present, are_named = present_classes(dataset), schema.get("normal_named")
    new = [name for name in present if key(name) not in known | trained]
    usual = hints.NORMAL if are_named else hints.NORMAL | hints.NO
    normal = [name for name in present if key(name) in trained or (name in new and key(name) in usual)]
    if not normal and not are_named:  # another recording, of which nothing says that it is a fault
        normal = [name for name in new if not is_fault_name(name)]
    if not new:
        return normal, []
    sides = {"normal": [n for n in new if n in normal], "anomalies": [n for n in new if n not in normal]}
    counted = ", and ".join(f"{listing(names)} as {side}" for side, names in sides.items() if names)
    return normal, [f"Of the classes that training lacked, Sprat counts {counted}. normal= overrides that."]


def normal_sides(
    reading: Reading, options: DataOptions, read_test: Callable[[Schema], Dataset] | None, seed: int
) -> Sides:
    """The normal samples are split as usual, and all others are tested."""
    parts, notes = _labelled(reading), list[str]()
    whole, given = parts["train"], parts.get("test", parts.get("val"))
    if isinstance(whole, Samples):
        has_folders, whole = len(whole.folders) > 1, as_part(whole)
        if has_folders:
            whole, given = whole.split()
    has_test = bool(given or read_test)
    if options.split and has_test:
        raise ValueError("The data has the test part already, so split= does not apply.")
    normal = _normal(whole, options.normal, has_test, notes)
    is_normal = is_among(whole, normal)
    if (count := np.count_nonzero(is_normal)) < FEWEST:
        raise ValueError(
            f"There are {count} normal samples, and it takes at least {FEWEST}. Record more, or cut them "
            "with a shorter window=."
        )
    if isinstance(whole, Part):
        train, test, split, schema = _of_rows(whole, is_normal, given, has_test, seed)
    else:
        train, test, split = _of_arrays(whole, is_normal, reading.schema, options.split, has_test, seed)
        test, schema = given or test, reading.schema
    named = [] if options.normal is None else as_names(options.normal)
    schema = schema | {"task": "anomaly", "classes": whole.classes, "normal_named": bool(named)}
    if has_test:
        test = read_test(schema) if read_test else test
        split = Split("as given: the test part is held out", "given")
        normal = with_new_classes(normal, [n for n in present_classes(test) if key(n) in map(key, named)])
        others, remarks = normal_classes(test, schema | {"classes": present_classes(whole), "normal": normal})
        normal, notes = with_new_classes(normal, others), notes + remarks
        schema["classes"] = with_new_classes(schema["classes"], present_classes(test))
        _refuse_absent(named, schema["classes"])
    elif not is_normal.all():
        split = split._replace(rule=f"{split.rule}, with all anomalies")
    return Sides(train, test, split, schema | {"normal": normal}, notes)


def _labelled(reading: Reading) -> dict[str, Dataset]:
    """Arrays without labels are of one class."""
    whole = reading.parts["train"]
    if reading.schema.get("kind") in ("images", "patches"):
        raise ValueError("task='anomaly' is for logs, sound and tables, and the data is read as images.")
    if whole.classes is None and len(whole[0]) > 1:
        raise ValueError("The labels are quantities, and task='anomaly' takes classes or no labels at all.")
    if isinstance(whole, Samples | Part):
        return reading.parts
    schema = reading.schema | {"task": "anomaly", "classes": whole.classes or []}
    return {
        name: part if part is whole and part.classes else conformed(schema, part, True, f"the {name} part")
        for name, part in reading.parts.items()
    }


def _normal(dataset: Dataset, given: Any, has_test: bool, notes: list[str]) -> list[Any]:
    present = present_classes(dataset)
    if given is not None and not (has_test and len(present) == 1):  # the names may be the test part's
        return named_classes(dataset, given)
    if len(present) > 1:
        notes.append(f"All classes count as normal: {listing(present)}. If only some are, give normal=.")
    return present


def _of_rows(
    whole: Part, is_normal: Array, given: Dataset | None, has_test: bool, seed: int
) -> tuple[Dataset, Dataset, Split, Schema]:
    """Encoded by the normal training rows alone, so that a category which only faults have stays unknown."""
    normal, others = whole.indices[is_normal], whole.indices[~is_normal]
    if has_test:
        division = Division(normal, given.indices if isinstance(given, Part) else others, "", "given")
    else:
        division = whole.dataset.divide(normal, RATIO, seed)
        division = division._replace(test=np.union1d(division.test, others))
    fitted, how = whole.dataset.fitted(division.train), (division.rule, division.kind, division.group)
    train, test = Part(fitted, division.train, *how), Part(fitted, division.test, *how)
    return train, given if isinstance(given, Samples) else test, split_of(test), fitted.schema


def _of_arrays(
    whole: Dataset, is_normal: Array, schema: Schema, wanted: str | None, has_test: bool, seed: int
) -> tuple[Dataset, Dataset, Split]:
    normal = Subset(whole, np.flatnonzero(is_normal))
    if has_test:
        return normal, normal, Split("", "given")
    own, held, split = divide(normal, schema, wanted, seed)
    order = np.argsort(own.indices)
    train = Subset(whole, normal.indices[own.indices[order]])
    train.groups = None if own.groups is None else own.groups[order]
    return train, Subset(whole, np.union1d(normal.indices[held.indices], np.flatnonzero(~is_normal))), split
