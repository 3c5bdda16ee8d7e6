"""Tables with one sample a row."""

import copy
import functools

import msgspec
import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import copies
from sprat.data.tables.meaning.choice import Choice, Understood
from sprat.data.tables.meaning.roles import Role, with_role
from sprat.data.tables.meaning.schema import RecordingsSchema, RowSchema, TableSchema
from sprat.data.tables.reading.cells import listing
from sprat.data.tables.reading.scan import Rows, Scanner
from sprat.data.tables.reading.spool import changes, sweep
from sprat.data.tables.samples import encoding, splits
from sprat.data.tables.samples.base import Samples
from sprat.data.tables.samples.splits import Division
from sprat.data.tables.samples.windows import cuts

_SHORTEST_CAPTURE = 8


class Table(Samples):
    """One sample a row: a vector, or a whole window.

    The inputs are made on first use, so a table that is split first is encoded only once.
    """

    def __init__(self, understood: Understood, schema: RowSchema) -> None:
        data, labels, choice = understood
        rows, notes = None, []
        if labels and (absent := np.concatenate([labels.absent(part) for part in sweep(labels.y)])).any():
            rows = np.flatnonzero(~absent)
            first = data.origins.place(absent.argmax())
            if not len(rows):
                raise ValueError(f"No row has a label in the column {choice.label!r}, from {first} on.")
            notes.append(f"Left out {absent.sum():,} rows without a label, the first in {first}.")
        super().__init__(understood, rows, schema)
        self.notes += notes + _filled(data, choice)

    @functools.cached_property
    def _encoding(self) -> encoding.Encoding:
        return encoding.fit(self._data, self._choice.columns, self._rows)

    def _inputs(self) -> Array:
        x = encoding.encode(self._data, self._encoding)
        return (
            x.reshape(len(x), *self._schema.sample_shape) if isinstance(self._schema, RecordingsSchema) else x
        )

    def _record(self) -> RowSchema:
        _, fill, categories = self._encoding
        if isinstance(self._schema, RecordingsSchema):
            return msgspec.structs.replace(self._schema, fill=fill)
        features = self._encoding.features
        return msgspec.structs.replace(
            self._schema, fill=fill, categories=categories, features=features, sample_shape=[len(features)]
        )

    def fitted(self, samples: Array, *, keep_shape: bool = False) -> "Table":
        fitted = encoding.fit(self._data, self._choice.columns, self.rows_of(samples))
        twin = copy.copy(self)
        twin._encoding = fitted.padded_like(self._encoding) if keep_shape and fitted.categories else fitted
        return twin

    def _originals(self, samples: Array) -> Array | None:
        inputs = [self._data.numbers, *(self._data.texts[name].codes for name in self._choice.categorical)]
        return copies.originals(inputs, self.rows_of(samples), self.classes_of(samples))

    def _places(self, samples: Array) -> Array:
        """In time."""
        order, rows = self._choice.order, self.rows_of(samples)
        return np.asarray(rows if order is None else np.argsort(order)[rows])

    def _divide_ungrouped(self, samples: Array, labels: Array | None, ratio: float, seed: int) -> Division:
        originals = self._originals(samples)
        if not self._choice.is_series and self._choice.split != "time":
            if originals is None:
                return splits.at_random(samples, labels, ratio, seed)
            return splits.with_copies(samples, labels, originals, ratio, seed)
        if originals is None:
            return _by_time(samples, labels, self._places(samples), ratio)
        firsts = np.flatnonzero(originals == np.arange(len(samples)))
        own = None if labels is None else labels[firsts]
        return splits.followed(
            _by_time(firsts, own, self._places(samples[firsts]), ratio), samples, originals
        )

    def _without_copies(self, samples: Array, division: Division) -> Division:
        """A row that other groups have too is not trained on if it is tested."""
        if (originals := self._originals(samples)) is None:
            return division
        train, test = (originals[np.searchsorted(samples, side)] for side in (division.train, division.test))
        if not (is_copy := np.isin(train, test)).any() or is_copy.all():
            return division
        rule = f"{division.rule}, and {is_copy.sum():,} copies of their rows are left out"
        return division._replace(train=division.train[~is_copy], rule=rule)

    def _ungrouped_blocks(self, samples: Array, kind: str) -> Array | None:
        if kind == "time" or (kind == "given" and self._choice.is_series):
            return splits.stretches(self._places(samples))
        return self._originals(samples)

    def is_captures(self) -> bool:
        """Whether the rows come in equally long files or recordings, several to each class."""
        if self._labels is None or self.classes is None:
            return False
        count, origins = len(self._data.numbers), self._data.origins
        ids = [
            changes(self._data.texts[name].codes) for name in with_role(self._choice.roles, Role.RECORDING)
        ]
        starts = cuts(count, origins.file_starts, *ids)
        length = count // len(starts)
        if len(starts) < 2 * len(self.classes) or length < _SHORTEST_CAPTURE:
            return False
        is_even = (np.diff(starts, append=count) == length).all()
        return bool(is_even and not (changes(self._labels.y) % length).any())


def _by_time(samples: Array, labels: Array | None, places: Array, ratio: float) -> Division:
    """The last rows. Where those would miss a class, the last of each class, in whole runs if it has many."""
    order = np.argsort(places, kind="stable")
    ranks, labels = np.arange(len(order)), None if labels is None else labels[order]
    sides, of = [splits.by_time(ranks, ranks, 1, len(order) // 100 + 1, ratio)], ""
    if labels is not None:
        train, test = (labels[side] for side in sides[0])
        if not (splits.has_all(labels, train) and splits.has_all(labels, test, 0.2 / (labels.max() + 1.0))):
            sides, of, runs = [], " of each class", np.cumsum(np.diff(labels, prepend=labels[0]) != 0)
            for own in splits.each_class(labels, len(order)):
                if np.count_nonzero(np.diff(runs[own])) >= 2:
                    sides.append(splits.last_units(own, runs[own], ratio))
                else:
                    sides.append(splits.by_time(own, own, 1, len(own) // 100 + 1, ratio))
    sides = [(samples[order[train]], samples[order[test]]) for train, test in sides]
    return splits.joined(sides, f"by time: the last rows{of} are held out, after a gap", "time")


def new_table(understood: Understood, scanner: Scanner) -> Table:
    data, _, choice = understood
    schema = TableSchema(
        kind="table", sample_shape=[], fill={}, categories={}, features=[], **understood.fields(scanner)
    )
    table = Table(understood, schema)
    for name in choice.categorical:
        count = len(data.texts[name].values)
        if count > encoding.USUAL_CATEGORIES and (kept := len(table._encoding.categories[name])) < count:
            table.notes.append(f"Of {count:,} values of {name!r}, the {kept:,} commonest count.")
    return table


def new_row_windows(understood: Understood, scanner: Scanner, channels: int) -> Table:
    choice = understood.choice
    if choice.categorical or len(choice.columns) % channels:
        cause = (
            f"text in {listing(choice.categorical, 3)}"
            if choice.categorical
            else f"{len(choice.columns):,} inputs"
        )
        raise ValueError(
            f"The rows of {scanner.head.where} have {cause}, which make no window of {channels} channels. "
            "Give another channels=, or choose the readings with columns=."
        )
    window = len(choice.columns) // channels
    schema = RecordingsSchema(
        kind="recordings",
        sample_shape=[window, channels],
        window=window,
        step=window,
        max_gap=None,
        rate_tolerance=0.0,
        time_step=None,
        sample_rate=None,
        triads=[],
        channels=channels,
        **understood.fields(scanner),
    )
    return Table(understood, schema)


def _filled(data: Rows, choice: Choice) -> list[str]:
    """A note on missing numbers."""
    counts = np.zeros(data.numbers.shape[1], np.int64)
    for part in sweep(data.numbers):
        if (gaps := np.isnan(data.numbers[part])).any():
            counts += gaps.sum(0)
    if not counts.any():
        return []
    names = [name for name, count in zip(choice.numeric, counts, strict=True) if count]
    return [f"Missing numbers take the training median: {counts.sum():,} in {listing(names, 5)}."]


def table_like(understood: Understood, schema: TableSchema | RecordingsSchema) -> Table:
    data, _, choice = understood
    table = Table(understood, schema)
    categories = schema.categories if isinstance(schema, TableSchema) else {}
    table._encoding = encoding.Encoding(schema.columns, schema.fill or {}, categories)
    for name in choice.categorical:
        values = data.texts[name].values
        new = [values[k] for k in np.flatnonzero(encoding.inputs_of(table._encoding, name, values) < 0)]
        if new:
            _refuse_garbled(new, categories[name], schema.options.get("encoding"))
            table.notes.append(
                f"{name!r} has values that are new, and count as none: {listing(sorted(new), 5)}."
            )
    return table


def _refuse_garbled(new: list[str], known: list[str | None], stored_encoding: str | None) -> None:
    """The training data's encoding serves later files too, and one of 8 bits reads UTF-8 without a fault."""
    if not stored_encoding:
        return
    for value in filter(None, known):
        if (garbled := value.encode().decode(stored_encoding, "replace")) in new:
            raise ValueError(
                f"{value!r} reads as {garbled!r}, since the training data was {stored_encoding} text and "
                "this is not. Give encoding='utf-8'."
            )
