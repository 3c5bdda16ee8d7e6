"""Folds for cross-validation, kept apart by the same rule as a test part."""

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset, Subset
from sprat.data.tables import Part, Samples, Schema
from sprat.tasks.sources.apart import Split, divide, split_of
from sprat.tasks.sources.parts import Parts
from sprat.tasks.sources.portions import as_part

MOST_FOLDS = 100
_Block = tuple[Subset, Split]


def folds_of(parts: Parts, count: int, seed: int) -> list[Parts]:
    """The training part, with one block of it after another as the test part. All keep its encoding.

    There are fewer where there are too few groups. Samples in a gap between stretches of time are in none.
    """
    train = parts.train
    whole = as_part(train) if isinstance(train, Samples) else train
    for fewer in range(min(count, len(whole)), 1, -1):
        blocks = _blocks(whole, parts, fewer, seed)
        # Once the groups run out, a split falls back on a rule that would put one group on both sides.
        kinds = {(split.kind, split.group) for _, split in blocks}
        if parts.test is train:  # the folds stand in for the test part, so they need its rule
            kinds.add((parts.split.kind, parts.split.group))
        if blocks and len(kinds) == 1:
            rule = blocks[0][1].rule.partition(":")[0].partition(",")[0]
            split = blocks[0][1]._replace(rule=f"{fewer} folds {rule}")
            tests = [block for block, _ in blocks]
            return [
                parts._replace(train=_joined(tests[:k] + tests[k + 1 :]), test=test, split=split, whole=None)
                for k, test in enumerate(tests)
            ]
    raise ValueError("The training part is too small to cross-validate. Give more groups or samples.")


def in_folds(parts: Parts, count: int, seed: int) -> Parts:
    """With `folds`. Unless a test part was given, none is held out."""
    if (whole := parts.whole) is not None:
        schema = _restated(whole, parts) if isinstance(whole, Samples) else parts.schema
        parts = parts._replace(train=whole, test=whole, schema=schema)
    folds = folds_of(parts, count, seed)
    notes = [f"The data can be cut into only {len(folds)} folds, not {count}."] if len(folds) < count else []
    if whole is None:
        return parts._replace(folds=folds, notes=parts.notes + notes)
    return parts._replace(folds=folds, split=folds[0].split, notes=[*parts.notes_on_reading, *notes])


def _blocks(whole: Dataset, parts: Parts, count: int, seed: int) -> list[_Block]:
    """Split off one block after another. None at all if that fails."""
    try:
        if isinstance(whole, Part):
            return _of_part(whole, count, seed)
        return _of_others(whole, parts.schema, parts.split.to_repeat, count, seed)
    except ValueError:
        return []


def _of_part(rest: Part, count: int, seed: int) -> list[_Block]:
    blocks = []
    for left in range(count, 1, -1):
        rest, block = rest.split(test_ratio=1 / left, seed=seed)
        blocks.append(block)
    return [(block, split_of(block)) for block in (*blocks, rest)]


def _of_others(whole: Dataset, schema: Schema, wanted: str | None, count: int, seed: int) -> list[_Block]:
    def of_whole(side: Subset, places: Array) -> Subset:
        own = Subset(whole, places[side.indices])
        own.groups = side.groups
        return own

    blocks: list[_Block] = []
    rest = Subset(whole, np.arange(len(whole)))
    for left in range(count, 1, -1):
        others, block, split = divide(rest, schema, wanted, seed, 1 / left)
        blocks.append((of_whole(block, rest.indices), split))
        rest, wanted = of_whole(others, rest.indices), split.to_repeat
    return [*blocks, (rest, split)]


def _joined(blocks: list[Subset]) -> Subset:
    first, indices = blocks[0], np.sort(np.concatenate([block.indices for block in blocks]))
    return (
        _moved(first, first.dataset, indices) if isinstance(first, Part) else Subset(first.dataset, indices)
    )


def _moved(part: Part, dataset: Samples, indices: Array) -> Part:
    return Part(dataset, indices, part.rule, part.split_kind, part.group)


def encoded_anew(fold: Parts) -> Parts:
    """By its own training side, unless the user's validation part has been read with the encoding as it is.

    The result holds a copy of the whole table, so it should be dropped once it has been used.
    """
    train, test = fold.train, fold.test
    if not (isinstance(train, Part) and isinstance(test, Part)) or fold.val is not None:
        return fold
    fitted = train.dataset.fitted(train.indices)
    train, test = (_moved(side, fitted, side.indices) for side in (train, test))
    return fold._replace(train=train, test=test, schema=_restated(fitted, fold))


def _restated(samples: Samples, parts: Parts) -> Schema:
    """Their schema, with what the user has added to that of the parts."""
    assert isinstance(parts.train, Samples | Part)
    read = parts.train.schema
    return samples.schema | {name: value for name, value in parts.schema.items() if read.get(name) != value}
