"""From a table's cells to a model's inputs: gaps are filled, and a category becomes one input a value."""

from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading.cells import key
from sprat.data.tables.reading.scan import Rows
from sprat.data.tables.reading.spool import Spool, sweep

USUAL_CATEGORIES = 256
_MOST_CATEGORIES, _MOST_CELLS, _LEAST_ROWS = 1024, 1 << 25, 4  # for a column's values beyond the usual ones
CELLS_FOR_MEDIANS = 1 << 22


class Encoding(NamedTuple):
    columns: list[str]
    """In the order of the inputs."""
    fill: dict[str, float]
    """For each column of numbers, what takes the place of a missing one."""
    categories: dict[str, list[str | None]]
    """'' is the category of missing values. None is an input that no value sets."""

    @property
    def features(self) -> list[str]:
        shown = {None: "", "": "(missing)"}
        return [
            name if name in self.fill else f"{name}={shown.get(value, value)}"
            for name in self.columns
            for value in self.categories.get(name, [None])
        ]

    def padded_like(self, other: "Encoding") -> "Encoding":
        return self._replace(
            categories={
                name: own + [None] * (len(other.categories[name]) - len(own))
                for name, own in self.categories.items()
            }
        )


def fit(data: Rows, columns: list[str], rows: Array | None) -> Encoding:
    """Medians and the commonest categories of the given rows, or of all."""
    chosen = np.full(len(data.numbers), rows is None)
    if rows is not None:
        chosen[rows] = True
    numeric = [name for name in columns if name not in data.texts]
    every = int(chosen.sum()) * len(numeric) // CELLS_FOR_MEDIANS + 1
    sample = np.concatenate(
        [data.numbers[part].take(np.flatnonzero(chosen[part])[::every], 0) for part in sweep(data.numbers)]
    )
    fill = {}
    ordered = np.sort(sample.T.copy())  # faster than np.median, and NaN comes last
    for name, values, count in zip(numeric, ordered, (~np.isnan(ordered)).sum(1).tolist(), strict=True):
        fill[name] = (float(values[(count - 1) // 2]) + float(values[count // 2])) / 2 if count else 0.0
    categories: dict[str, list[str | None]] = {}
    for name in columns:
        if name in data.texts:
            texts, counts = data.texts[name].values, data.texts[name].counts(None if rows is None else chosen)
            ranked = sorted((-counts[code], texts[code]) for code in np.flatnonzero(counts))
            learnable = min(int((counts >= _LEAST_ROWS).sum()), _MOST_CELLS // len(chosen), _MOST_CATEGORIES)
            categories[name] = [*sorted(text for _, text in ranked[: max(learnable, USUAL_CATEGORIES)])]
    return Encoding(columns, fill, categories)


def inputs_of(encoding: Encoding, name: str, values: list[str]) -> Array:
    """For each value of a column its place among the categories, or -1."""
    places = {key(value): k for k, value in enumerate(encoding.categories[name]) if value is not None}
    return np.array([places.get(key(value), -1) for value in values], np.int64)


def encode(data: Rows, encoding: Encoding) -> Array:
    """float32 (rows, features). A value outside the categories sets none of its column's inputs."""
    numbers = data.numbers
    if not encoding.categories and not any(np.isnan(numbers[part]).any() for part in sweep(numbers)):
        return numbers
    widths = [len(encoding.categories.get(name, [None])) for name in encoding.columns]
    firsts = dict(zip(encoding.columns, np.cumsum(widths) - widths, strict=True))
    numeric = [name for name in encoding.columns if name in encoding.fill]
    fill = np.array([encoding.fill[name] for name in numeric], np.float32)
    texts = {name: data.texts[name] for name in encoding.categories}
    inputs = {name: inputs_of(encoding, name, text.values) for name, text in texts.items()}
    x = Spool(np.float32, sum(widths))
    for part in sweep(numbers, *(text.codes for text in texts.values()), row_bytes=4 * sum(widths)):
        block = np.zeros((part.stop - part.start, sum(widths)), np.float32)
        block[:, [firsts[name] for name in numeric]] = np.where(np.isnan(numbers[part]), fill, numbers[part])
        starts = np.arange(len(block)) * block.shape[1]
        for name, text in texts.items():
            places = inputs[name].take(text.codes[part])
            block.ravel()[(starts + firsts[name] + places)[places >= 0]] = 1
        x.append(block)
    return x.finish()
