"""Which classes are normal, and a split whose training part has no others."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset, Subset
from sprat.data.tables import Part, Samples, Schema
from sprat.data.tables.meaning import hints
from sprat.data.tables.reading.cells import key, listing, words
from sprat.tasks.sources.apart import Split, divide, split_of
from sprat.tasks.sources.formats import Reading
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.portions import class_counts
from sprat.tasks.sources.reread import conformed

FEWEST = 12  # normal samples
_RATIO = 0.2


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


def named_classes(dataset: Dataset, given: Any) -> list[Any]:
    present = {key(name): name for name in present_classes(dataset)}
    if absent := [name for name in as_names(given) if key(name) not in present]:
        raise ValueError(
            f"normal= names {listing(absent)}, but the classes are {listing(list(present.values()), 20)}. "
            "If those are not the labels, give label= or pattern=."
        )
    if not as_names(given):
        raise ValueError("normal= names no class. Leave it out if all the data is normal.")
    return list(dict.fromkeys(present[key(name)] for name in as_names(given)))


def normal_classes(dataset: Dataset, schema: Schema) -> tuple[list[Any], list[str]]:
    """Of data for a trained model, with a note on any classes that the training data lacked."""
    trained, known = (set(map(key, names or ())) for names in (schema.get("normal"), schema["classes"]))
    present, are_named = present_classes(dataset), schema.get("normal_named")
    new = [name for name in present if key(name) not in known | trained]
    usual = hints.NORMAL if are_named else hints.NORMAL | hints.NO
    normal = [name for name in present if key(name) in trained or (name in new and key(name) in usual)]
    if not normal and not are_named:  # another recording, of which nothing says that it is a fault
        normal = [name for name in new if hints.ANOMALIES.isdisjoint([key(name), *words(str(name))])]
    if not new:
        return normal, []
    sides = {"normal": [n for n in new if n in normal], "anomalies": [n for n in new if n not in normal]}
    counted = ", and ".join(f"{listing(names)} as {side}" for side, names in sides.items() if names)
    return normal, [f"Training had not all these classes, so it counts {counted}. normal= overrides that."]


def normal_sides(
    reading: Reading, options: DataOptions, read_test: Callable[[Schema], Dataset] | None, seed: int
) -> Sides:
    """The normal samples are split as usual, and all others are tested."""
    parts, notes = _labelled(reading), list[str]()
    whole, given = parts["train"], parts.get("test", parts.get("val"))
    if isinstance(whole, Samples) and len(whole.folders) > 1:
        division = whole.divide(np.arange(len(whole)), _RATIO, seed)
        whole, given = (Part(whole, side, division.rule) for side in division[:2])
    if options.split and (given or read_test):
        raise ValueError("The data has the test part already, so split= does not apply.")
    normal = _normal(whole, options.normal, bool(given or read_test), notes)
    is_normal = is_among(whole, normal)
    if (count := np.count_nonzero(is_normal)) < FEWEST:
        raise ValueError(
            f"There are {count} normal samples, and it takes at least {FEWEST}. Record more, or cut them "
            "with a shorter window=."
        )
    schema = reading.schema
    if isinstance(whole, Samples | Part):
        root, rows = (
            (whole.dataset, whole.indices) if isinstance(whole, Part) else (whole, np.arange(len(whole)))
        )
        if given or read_test:
            train, test, how = rows[is_normal], rows[:0], ("", "given", None)
        else:
            division = root.divide(rows[is_normal], _RATIO, seed)
            train, test, how = division.train, division.test, division[2:]  # type: ignore[assignment]
        fitted = root.fitted(train)
        sides: list[Dataset] = [
            Part(fitted, own, *how) for own in (train, np.union1d(test, rows[~is_normal]))
        ]
        schema, split = fitted.schema, split_of(Part(fitted, test, *how))
        given = Part(fitted, given.indices, given.rule) if isinstance(given, Part) else given
    else:
        sides, split = _of_arrays(whole, is_normal, schema, options.split, seed, bool(given or read_test))
    named = [] if options.normal is None else as_names(options.normal)
    schema = schema | {
        "task": "anomaly",
        "classes": present_classes(whole),
        "normal": normal + [name for name in named if key(name) not in map(key, normal)],
        "normal_named": bool(named),
    }
    if given := read_test(schema | {"classes": whole.classes}) if read_test else given:
        sides[1], split = (
            given,
            Split(getattr(given, "rule", "") or "as given: the test part is held out", "given"),
        )
        others, remarks = normal_classes(given, schema)
        schema["normal"], notes = list(dict.fromkeys(schema["normal"] + others)), notes + remarks
    elif not is_normal.all():
        split = split._replace(rule=f"{split.rule}, with all anomalies")
    return Sides(sides[0], sides[1], split, schema | {"classes": whole.classes}, notes)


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


def _of_arrays(
    whole: Dataset, is_normal: Array, schema: Schema, wanted: str | None, seed: int, has_test: bool
) -> tuple[list[Dataset], Split]:
    normal = Subset(whole, np.flatnonzero(is_normal))
    if has_test:
        return [normal, normal], Split("", "given")
    own, held, split = divide(normal, schema, wanted, seed)
    order = np.argsort(own.indices)
    train = Subset(whole, normal.indices[own.indices[order]])
    train.groups = None if own.groups is None else own.groups[order]
    return [train, Subset(whole, np.union1d(normal.indices[held.indices], np.flatnonzero(~is_normal)))], split
