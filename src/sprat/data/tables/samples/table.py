"""Tables with one sample a row."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import copies
from sprat.data.tables.meaning.choice import Choice, Schema, choose, choose_like
from sprat.data.tables.meaning.columns import Columns, Kind, find_triads
from sprat.data.tables.meaning.doubts import doubts, rounded, sentinel
from sprat.data.tables.meaning.labels import Labels, check_task, spelt_twice
from sprat.data.tables.meaning.paths import find_sources
from sprat.data.tables.reading.cells import listing
from sprat.data.tables.reading.options import Overrides, ReadOptions
from sprat.data.tables.reading.scan import Rows, Scanner
from sprat.data.tables.reading.spool import changes, sweep
from sprat.data.tables.samples import encoding, splits
from sprat.data.tables.samples.base import Samples
from sprat.data.tables.samples.splits import Division
from sprat.data.tables.samples.windows import cuts

_SHORTEST_CAPTURE = 8
_MOST_COPIES = 8


class Table(Samples):
    """The inputs are made on first use, so a table that is split first is encoded only once."""

    def __init__(self, data: Rows, choice: Choice, labels: Labels | None, schema: Schema) -> None:
        rows, notes = None, []
        if labels and (absent := np.concatenate([labels.absent(part) for part in sweep(labels.y)])).any():
            rows = np.flatnonzero(~absent)
            first = data.origins.place(absent.argmax())
            if not len(rows):
                raise ValueError(f"No row has a label in the column {choice.label!r}, from {first} on.")
            notes.append(f"Left out {absent.sum():,} rows without a label, the first in {first}.")
        super().__init__(data, rows, labels, choice, schema)
        self.notes += notes

    @functools.cached_property
    def _encoding(self) -> encoding.Encoding:
        if "fill" in self._schema:
            return encoding.Encoding(*(self._schema[field] for field in encoding.Encoding._fields))
        return encoding.fit(self._data, self._choice.columns, self._rows)

    def _inputs(self) -> Array:
        return encoding.encode(self._data, self._encoding)

    @property
    def schema(self) -> Schema:
        features = self._encoding.features
        fitted = self._encoding._asdict() | {"features": features, "sample_shape": [len(features)]}
        return copy.deepcopy(self._schema | fitted)

    def fitted(self, samples: Array, *, keep_shape: bool = False) -> "Table":
        fitted = encoding.fit(self._data, self._choice.columns, self.rows_of(samples))
        twin = copy.copy(self)
        twin._encoding = fitted.padded_like(self._encoding) if keep_shape and fitted.categories else fitted
        return twin

    def _divide_ungrouped(self, samples: Array, labels: Array | None, ratio: float, seed: int) -> Division:
        if self._is_a_series():
            sides = [
                splits.by_time(samples[own], samples[own], 1, len(own) // 100 + 1, ratio)
                for own in splits.each_class(labels, len(samples))
            ]
            of = "" if labels is None else " of each class"
            return splits.joined(sides, f"by time: the last rows{of} are held out, after a gap")
        inputs = [self._data.numbers, *(self._data.texts[name].codes for name in self._choice.categorical)]
        if (originals := copies.originals(inputs, self.rows_of(samples), labels)) is not None:
            return splits.with_copies(samples, labels, originals, ratio, seed)
        return splits.at_random(samples, labels, ratio, seed)

    def is_captures(self) -> bool:
        """Whether the rows come in equally long files or recordings, several to each class."""
        if self._labels is None or self.classes is None:
            return False
        count, origins = len(self._data.numbers), self._data.origins
        ids = [changes(self._data.texts[name].codes) for name in self._choice.of_kind(Kind.RECORDING)]
        starts = cuts(count, origins.file_starts, *ids)
        length = count // len(starts)
        if len(starts) < 2 * len(self.classes) or length < _SHORTEST_CAPTURE:
            return False
        is_even = (np.diff(starts, append=count) == length).all()
        return bool(is_even and not (changes(self._labels.y) % length).any())

    def _is_a_series(self) -> bool:
        """Whether rows resemble their neighbours far more than their class, and not for being sorted."""
        if len(self) < 100:
            return False
        rows = self.rows_of(np.arange(min(len(self), 20_000)))
        x = self._data.numbers[rows].astype(np.float64)
        labels = None if self._labels is None or self.classes is None else self._labels.y[rows]
        if not (self._choice.of_kind(Kind.TIME) or find_triads(self._choice.columns)):
            target = [self._labels.y[rows]] if self._labels and labels is None else []
            if _is_sorted(np.column_stack([x, *target]), labels):
                return False
        near, far = np.zeros((2, x.shape[1]))
        for own in splits.each_class(labels, len(rows)):
            steps = np.diff(x[own], axis=0)
            # A copy beside its original is no sign of a signal, so such steps count as the others do.
            moves = int(steps.any(1).sum())
            near += np.nansum(steps**2, 0) * min(len(steps) / max(moves, 1), _MOST_COPIES)
            far += np.nansum((x[own] - np.roll(x[own], len(own) // 3, 0)) ** 2, 0)
        return bool(2 * (near < 0.25 * far).sum() > (far > 0).sum())


def _is_sorted(x: Array, labels: Array | None) -> bool:
    """Whether some column only rises, or only falls, within every class."""
    steps = np.concatenate([np.diff(x[own], axis=0) for own in splits.each_class(labels, len(x))])
    return bool(((steps > 0).any(0) != (steps < 0).any(0)).any())


def read_table(
    path: Any,
    label: str | int,
    *,
    columns: Sequence[str | int] | None = None,
    group: str | int | None = None,
    categories: Sequence[str | int] | None = None,
    task: str | None = None,
    **options: Unpack[Overrides],
) -> Table:
    """One sample a row of a file, a folder of files or a data frame.

    Columns are given by name, or by number from 0. Times, row numbers and ids are left out unless
    `columns` lists them. `categories` lists columns of numbers that are codes and not quantities, and
    `task` is "classes" or "values" where the label could be either. `split` keeps each `group` whole.
    """
    if label is None:
        raise ValueError("A table needs label=, the column to predict.")
    return read_rows(path, ReadOptions.of(options), label, columns, group, categories, task)


def read_rows(
    path: Any,
    options: ReadOptions,
    label: Any = None,
    columns: Any = None,
    group: Any = None,
    categories: Any = None,
    task: str | None = None,
) -> Table:
    """As `read_table`, but the label is optional."""
    check_task(task)
    scanner = Scanner(find_sources(path), options, [label])
    found = Columns(scanner.full_head())
    choice = choose(found, label, group, columns, categories, task, {Kind.NUMBER, Kind.CATEGORY})
    data = scanner.read(choice.plan([]))
    labels = choice.labels(data)
    table = Table(data, choice, labels, choice.schema("table", scanner, labels))
    table.notes += doubts(found, choice.columns, sentinel, rounded) + _filled(data, choice)
    if task is None and len(table.classes or ()) > 2 and _is_a_scale(table.classes or []):
        table.notes.append(
            f"The numbers in {choice.label!r} count as classes. If they are a quantity, give task='values'."
        )
    for name in choice.categorical:
        if twins := spelt_twice(data.texts[name].values):
            table.notes.append(f"{name!r} has both {twins!r} and {twins + '.'!r}, which count as different.")
        if (count := len(data.texts[name].values)) > encoding.MOST_CATEGORIES:
            table.notes.append(
                f"Of {count:,} values of {name!r}, the {encoding.MOST_CATEGORIES} commonest count."
            )
    return table


def _filled(data: Rows, choice: Choice) -> list[str]:
    """A note on missing numbers."""
    counts = np.zeros(data.numbers.shape[1], np.int64)
    for part in sweep(data.numbers):
        if (gaps := np.isnan(data.numbers[part])).any():
            counts += gaps.sum(0)
    if not counts.any():
        return []
    names = [name for name, count in zip(choice.plan([]).numbers, counts, strict=True) if count]
    return [f"Missing numbers take the training median: {counts.sum():,} in {listing(names, 5)}."]


def _is_a_scale(classes: list[Any]) -> bool:
    return all(isinstance(name, int) for name in classes) and classes[0] != 0


def table_like(scanner: Scanner, schema: Schema, labels: bool | None) -> Table:
    choice, found = choose_like(scanner, schema, labels)
    if labels is None and choice.label and not found.cells[found.find(choice.label, "the label")]:
        choice = choice._replace(label=None)
    data = scanner.read(choice.plan([]))
    table = Table(data, choice, choice.labels(data, schema["classes"]), schema)
    table.notes += _filled(data, choice)
    for name in choice.categorical:
        values = data.texts[name].values
        new = [values[k] for k in np.flatnonzero(encoding.inputs_of(table._encoding, name, values) < 0)]
        if new:
            table.notes.append(
                f"{name!r} has values that are new, and count as none: {listing(sorted(new), 5)}."
            )
    return table
