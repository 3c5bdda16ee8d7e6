"""Columns of names, such as classes, categories and ids."""

import itertools
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.spool import Spool, recode, sweep


class Text(NamedTuple):
    """A column of names: row i holds `values[codes[i]]`. Spellings of one name are one value."""

    codes: Array
    values: list[str]
    """'' stands for every kind of missing value."""

    def counts(self, chosen: Array | None = None) -> Array:
        """How often each value occurs, in all rows or in those of a mask."""
        counts = np.zeros(len(self.values), np.int64)
        for rows in sweep(self.codes):
            codes = self.codes[rows] if chosen is None else self.codes[rows].compress(chosen[rows])
            counts += np.bincount(codes, minlength=len(counts))
        return counts


class Spellings:
    """Collects one column of text, piece by piece."""

    def __init__(self) -> None:
        self._codes = Spool(np.int32)
        self._known: dict[str, int] = defaultdict(itertools.count().__next__)

    def __len__(self) -> int:
        return len(self._known)

    def append(self, codes: Array, distinct: list[str]) -> None:
        self._codes.append(np.fromiter(map(self._known.__getitem__, distinct), np.int32).take(codes))

    def names(self, is_verbatim: bool, missing_keys: Collection[str]) -> Text:
        """The commonest spelling of each value names it."""
        written = Text(self._codes.finish(), [cells.tidy(cell) for cell in self._known])
        keys = [cells.key(value) for value in written.values]
        for index, (value, key) in enumerate(zip(written.values, keys, strict=True)):
            if (value in cells.MISSING_LABELS and not is_verbatim) or key in missing_keys:
                written.values[index] = keys[index] = ""
        if len(set(keys)) == len(keys):
            return written
        commonest = {keys[index]: written.values[index] for index in written.counts().argsort(kind="stable")}
        places = {key: place for place, key in enumerate(commonest)}
        codes = recode(written.codes, np.array([places[key] for key in keys], np.int32))
        return Text(codes, list(commonest.values()))
