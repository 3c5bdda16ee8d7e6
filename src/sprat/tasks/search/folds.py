"""Folds for cross-validation, kept apart by the same rule as the test part."""

from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset, Subset, TensorDataset
from sprat.data.tables import Part, Samples
from sprat.data.tables.meaning import copies
from sprat.samples import storage_of
from sprat.tasks.sources.parts import Parts

Fold = tuple[Dataset, Dataset]


def make_folds(parts: Parts, count: int, seed: int) -> tuple[list[Fold], str]:
    """Training and validation parts, and their rule. There are fewer where there are too few groups."""
    if parts.val is not None:
        return [
            (Subset(*_rooted(parts.train)), Subset(*_rooted(parts.val)))
        ], "the data's own validation part"
    whole = parts.train
    whole = Part(whole, np.arange(len(whole)), "") if isinstance(whole, Samples) else whole
    grouped = None if isinstance(whole, Part) or whole.groups is not None else _grouped_by_copies(whole)
    whole = grouped or whole
    for fewer in range(min(count, len(whole)), 1, -1):
        if blocks := _blocks(whole, fewer, seed):
            root, rows = _rooted(whole)[0], [_rooted(block)[1] for block in blocks]
            others = [np.concatenate(rows[:k] + rows[k + 1 :]) for k in range(fewer)]
            folds: list[Fold] = [
                (Subset(root, a), Subset(root, b)) for a, b in zip(others, rows, strict=True)
            ]
            return (
                folds,
                f"{fewer} folds {'at random, with copies together' if grouped else _rule(blocks[0])}",
            )
    raise ValueError("The training part is too small to cross-validate. Give more groups or samples.")


def _grouped_by_copies(dataset: Dataset) -> Dataset | None:
    """If samples repeat. A copy on the other side of a fold would favour the model that memorises most."""
    root, rows = _rooted(dataset)
    if not (storage := storage_of(root)):
        return None
    if (originals := copies.originals([storage.fields[0].array], rows, dataset.class_labels())) is None:
        return None
    groups = np.zeros(len(root), np.int64)
    groups[rows] = originals
    return Subset(TensorDataset(*storage.fields, classes=dataset.classes, groups=groups), rows)


def _blocks(rest: Dataset, count: int, seed: int) -> list[Dataset] | None:
    """Split off one block after another. Samples in a gap between two stretches of time are in none."""
    blocks: list[Dataset] = []
    for left in range(count, 1, -1):
        try:
            rest, block = rest.split(test_ratio=1 / left, seed=seed)
        except ValueError:
            return None
        blocks.append(block)
    # Once the groups run out, a split falls back on a rule that would put one group on both sides.
    kinds = {(block.split_kind, block.group) for block in blocks if isinstance(block, Part)}
    return [*blocks, rest] if len(kinds) <= 1 else None


def _rule(block: Dataset) -> str:
    if isinstance(block, Part):
        return block.rule.partition(":")[0]
    return "at random" if block.groups is None else "by group"


def _rooted(dataset: Any) -> tuple[Any, Array]:
    """The data set under all subsets, in a form that carries its samples to another machine, and the rows."""
    rows = np.arange(len(dataset))
    while isinstance(dataset, Subset):
        dataset, rows = dataset.dataset, dataset.indices[rows]
    if not isinstance(dataset, Samples) and (storage := storage_of(dataset)):
        return TensorDataset(*storage.fields, classes=dataset.classes), storage.locate(rows)
    return dataset, rows
