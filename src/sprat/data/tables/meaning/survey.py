"""The rows on which the rules are tried. Their number is bounded, so a large table costs no more."""

import functools

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import copies, evidence
from sprat.data.tables.meaning.columns import Columns
from sprat.data.tables.meaning.labels import Labels
from sprat.data.tables.reading.plan import Plan
from sprat.data.tables.reading.scan import Rows, Text
from sprat.data.tables.reading.spool import gather, release


class Survey:
    def __init__(
        self,
        found: Columns,
        data: Rows,
        plan: Plan,
        labels: Labels | None,
        window: int | None,
        people: list[str],
    ) -> None:
        """`window` is None for a table, and else at least 1. `people` are groups already known."""
        self.found, self.data, self.labels, self.window, self.people = found, data, labels, window, people
        self.count, self.label = len(data.numbers), plan.target or plan.verbatim
        self.has_clock = plan.clock is not None and not plan.clock.is_counter
        self.places = {name: place for place, name in enumerate(plan.numbers)}
        self.inputs = list(plan.numbers)
        """The columns of numbers that no rule has taken yet."""
        self.units: dict[str, Text] = {}
        """For each column that names units, each row's unit. The best to split by comes first."""
        self._values: dict[str, Array] = {}

    def has_numbers(self, name: str) -> bool:
        return name in self.places or name in self.data.exact

    def column(self, name: str) -> Array:
        """Every row's number, or the code of its text."""
        if name in self.data.texts:
            return self.data.texts[name].codes
        return self.data.exact[name] if name in self.data.exact else self.data.numbers[:, self.places[name]]

    def is_text(self, name: str) -> bool:
        return name in self.data.texts

    @functools.cached_property
    def rows(self) -> Array:
        """Drawn from all that have a label. A table's copies count once, or any column would seem a unit."""
        rows = evidence.some_of(self.count, 2 * evidence.MOST_ROWS)
        if self.labels is not None:
            rows = rows[~self.labels.absent(rows)]
        if self.window is None and self.inputs:
            numbers = gather(self.data.numbers, rows, np.array([self.places[n] for n in self.inputs[:256]]))
            texts = [
                gather(text.codes, rows)
                for text in self.data.texts.values()
                if 2 * len(text.values) <= self.count
            ]
            keys = copies.digests([numbers, *texts], np.arange(len(rows)))
            rows = rows[np.sort(np.unique(keys, return_index=True)[1])]
        return rows

    @functools.cached_property
    def swept(self) -> list[str]:
        """The numeric inputs, if they are settings that a table tries in each combination about once."""
        combinations = 1
        for name in self.inputs:
            combinations *= len(np.unique(self.values(name)))
            if combinations > 1.1 * self.count:
                return []
        if self.window is not None or len(self.inputs) < 2 or self.count > 5 * combinations:
            return []
        sizes = [np.unique(self.column(name), return_counts=True)[1] for name in self.inputs]
        is_dealt = all(evidence.unevenness(own) < 0.2 for own in sizes)
        is_crossed = len(self.rows) >= 0.9 * min(combinations, evidence.MOST_ROWS)
        return list(self.inputs) if is_dealt and is_crossed else []

    def values(self, name: str) -> Array:
        """In `rows`."""
        if name not in self._values:
            self._values[name] = gather(self.column(name), self.rows).astype(np.float64)
        return self._values[name]

    def is_whole(self, name: str) -> bool:
        values = self.values(name)
        return not self.is_text(name) and bool(np.mean(values == np.floor(values)) > 0.95)

    def leading(self, name: str) -> Array:
        """In the first rows, which show what follows what."""
        return self.column(name)[: evidence.MOST_ROWS].astype(np.float64)

    def steps(self, name: str) -> Array:
        """Between the first rows, but not from one file to the next."""
        steps, starts = np.diff(self.leading(name)), self.data.origins.file_starts[1:]
        steps = np.delete(steps, starts[starts <= len(steps)] - 1)
        return np.asarray(steps[np.isfinite(steps)])

    def measurements(self, rows: Array) -> tuple[Array, list[str]]:
        """Some of the inputs, standardised, and their names."""
        names = [self.inputs[k] for k in evidence.some_of(len(self.inputs), evidence.MOST_COLUMNS)]
        x = self.data.numbers[np.ix_(rows, np.array([self.places[name] for name in names], np.int64))]
        release(self.data.numbers)
        return evidence.standardised(x), names

    def classes(self, rows: Array) -> Array | None:
        if self.labels is None or self.labels.classes is None:
            return None
        return evidence.numbered(self.labels.y[rows])

    def outcomes(self, rows: Array) -> Array:
        """The label as columns: the target, or a flag for each of the commonest classes."""
        if (classes := self.classes(rows)) is not None:
            return np.asarray(classes[:, None] == np.argsort(-np.bincount(classes))[:8], np.float64)
        return np.zeros((len(rows), 0)) if self.labels is None else evidence.standardised(self.labels.y[rows])
