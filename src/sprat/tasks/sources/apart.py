"""Splitting images and arrays, so that what belongs together stays on one side."""

from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset, Subset
from sprat.data.components import components
from sprat.data.dataset import root_of
from sprat.data.images.near_copies import sources_of
from sprat.data.split import split_indices
from sprat.data.tables import Part, Samples, Schema
from sprat.data.tables.meaning import copies
from sprat.data.tables.samples import splits
from sprat.samples import storage_of
from sprat.tasks.report.scores import MOST_GROUPS, Blocks
from sprat.tasks.sources.places import short_path

RATIO = 0.2
_STRETCHES = 25  # of each class in a split by time, a fifth of which are held out
_PAIRS_TRIED = 64


class Split(NamedTuple):
    """How a test part was kept apart."""

    rule: str
    kind: str
    """given, group, recording, time or random."""
    group: str | None = None
    """The name of what stays on one side."""

    @property
    def to_repeat(self) -> str | None:
        """What `divide` must be asked for to split one side again in this way."""
        return self.kind if self.kind in ("random", "time") else None

    def facts(self) -> dict[str, Any]:
        return {"split": self.rule, "split_kind": self.kind, "group": self.group}


def divide(
    dataset: Dataset, schema: Schema, wanted: str | None, seed: int, ratio: float = RATIO
) -> tuple[Subset, Subset, Split]:
    """The strictest split that the samples call for, or the one `wanted`. Both sides get `groups`."""
    if wanted not in (None, "group", "time", "random"):
        raise ValueError(f"split must be 'group', 'time' or 'random', not {wanted!r}.")
    wanted = wanted or ("time" if schema.get("continuous") else None)
    labels, everyone = dataset.class_labels(), np.arange(len(dataset))
    at_random = "at random" if labels is None else "at random, stratified by class"
    reach = overlap(dataset, schema) if wanted == "time" or (not wanted and dataset.groups is None) else 0
    groups, name = (None, None) if reach or wanted in ("time", "random") else _groups(dataset, schema)
    if reach or wanted == "time":
        groups, (train, test, rule, *_) = _by_time(labels, len(dataset), reach, ratio)
        split = Split(rule, "time")
    elif groups is not None:
        train, test = split_indices(len(dataset), ratio, seed, labels, groups)
        counts = f"{len(np.unique(groups[test])):,} of {len(np.unique(groups)):,}"
        split = Split(f"by group ({name}): {counts} are held out", "group", name)
    elif wanted == "group":
        raise ValueError(
            "The samples have no groups to split by. Name them in an array called groups, with {group} in a "
            "pattern=, or with group= for a table of labels."
        )
    elif (groups := _originals(dataset, labels)) is not None:
        train, test, rule, *_ = splits.with_copies(everyone, labels, groups, ratio, seed)
        split = Split(rule.replace(" by row", ""), "random")
    else:
        (train, test), split = split_indices(len(dataset), ratio, seed, labels), Split(at_random, "random")
    sides = Subset(dataset, train), Subset(dataset, test)
    # Copies are no groups of the training side, since a further split finds them again.
    for side in sides[1:] if split.kind == "random" else sides:
        side.groups = None if groups is None else groups[side.indices]
    return *sides, split


def _originals(dataset: Dataset, labels: Array | None) -> Array | None:
    storage = storage_of(dataset)
    return storage and copies.originals(
        [storage.fields[0].array], storage.locate(np.arange(len(dataset))), labels
    )


def _groups(dataset: Dataset, schema: Schema) -> tuple[Array | None, str | None]:
    """The data's own groups, joined where they share the variants of a picture."""
    own, name = dataset.groups, schema.get("group") or "groups"
    sources = sources_of(dataset) if schema["kind"] == "images" else None
    if sources is None:
        return own, name
    if own is not None:
        _, firsts, numbers = np.unique(own, return_index=True, return_inverse=True)
        everyone = np.arange(len(own))
        joined = components(len(own), np.tile(everyone, 2), np.concatenate([sources, firsts[numbers]]))
        if np.bincount(joined).max() <= max(len(own) // 2, np.bincount(numbers).max()):
            return np.asarray(own)[joined], name
    root, rows = root_of(dataset)
    if paths := getattr(root, "paths", None):
        numbers = sources if rows is None else rows[sources]
        sources = np.array([f"{short_path(paths[k])} ({k})" for k in numbers.tolist()])
    return sources, "variants of a picture"  # any groups in the names were only kinds of variant


def overlap(dataset: Dataset, schema: Schema) -> int:
    """If the samples are windows that slide along a signal, how many later ones overlap each."""
    if schema["kind"] != "signals" or len(dataset) < 8:
        return 0
    steps, length = [], schema["sample_shape"][0]
    for k in np.unique(np.linspace(0, len(dataset) - 2, _PAIRS_TRIED).astype(int)):
        this, following = dataset[k][0], dataset[k + 1][0]
        starts = np.flatnonzero((this[1:] == following[0]).all(1))[:16] + 1
        shared = (
            s for s in starts if (this[s:] == following[: length - s]).all() and len(np.unique(this[s:])) > 3
        )
        steps.append(next(shared, 0))
    found = np.array([step for step in steps if step])
    return int(length // found.min()) if 2 * len(found) > len(steps) else 0


def _by_time(labels: Array | None, count: int, reach: int, ratio: float) -> tuple[Array, splits.Division]:
    stretches, sides = np.empty(count, np.int64), []
    for number, own in enumerate(splits.each_class(labels, count)):
        stretches[own] = number * _STRETCHES + np.arange(len(own)) * _STRETCHES // len(own)
        sides.append(splits.by_time(own, own, 1, max(reach, len(own) // 100 + 1), ratio))
    why = "the samples overlap, so " if reach else ""
    which = "the last samples" if labels is None else "the last samples of each class"
    train, test, rule, *_ = splits.joined(sides, f"by time: {why}{which} are held out, after a gap")
    is_clear = np.searchsorted(test, train - reach) == np.searchsorted(test, train + reach, "right")
    return stretches, splits.Division(train[is_clear], test, rule)  # the next class starts where one ends


def split_of(part: Part) -> Split:
    """Of one side of a table or a log."""
    return Split(part.rule, part.split_kind, part.group)


def blocks_of(dataset: Dataset, schema: Schema) -> Blocks | None:
    """Of a test part. None if its samples are independent."""
    if isinstance(dataset, Samples | Part):
        if (numbers := dataset.blocks) is None:
            return None
        blocks, firsts = (found[:MOST_GROUPS] for found in np.unique(numbers, return_index=True))
        starts = (
            f"{short_path(file)} from {line}" for file, line in zip(*dataset.locate(firsts), strict=True)
        )
        return Blocks(numbers, dataset.block_names or dict(zip(blocks.tolist(), starts, strict=True)))
    groups = dataset.groups if dataset.groups is not None else _groups(dataset, schema)[0]
    if groups is None:
        return None
    names, numbers = np.unique(groups, return_inverse=True)
    return Blocks(numbers, dict(enumerate(map(str, names.tolist()))))
