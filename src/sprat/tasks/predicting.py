"""Using a trained model on files."""

import csv
import functools
import io
import os
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.data.tables.reading.cells import number
from sprat.nn import Module
from sprat.nn.detector import Finding
from sprat.samples import column_names
from sprat.tasks.anomalies.findings import columns_of, findings
from sprat.tasks.sources.places import places
from sprat.tasks.sources.portions import runs
from sprat.tasks.sources.reread import read_for

_ROWS_AT_ONCE = 1 << 14
_Block = tuple[int, dict[str, Iterable[str]]]  # a number of rows, and their cells by column


def predict(model: Module, source: Any, events: bool = False, **options: Any) -> Any:
    if events:
        from sprat.tasks.events.finding import EventFinder  # which loads the exporter

        return list(EventFinder(model, source, **options))
    return np.concatenate([names for names, _ in predictions(model, read_inputs(model, source, **options))])


def read_inputs(model: Module, source: Any, **options: Any) -> Dataset:
    return read_for(model, source, labels=False, part="test", **options)


def predictions(model: Module, dataset: Dataset) -> Iterator[tuple[Array, Array | None]]:
    """For one run of samples after another: the names or values, and for classes their probability."""
    known = list(model.classes or [])
    for run in runs(dataset):
        if model.task in ("values", "anomaly"):
            yield _one_each(model.predict(run)), None
            continue
        chances = model.predict_proba(run)
        if model.task == "binary":
            chances = np.stack([1 - _one_each(chances), _one_each(chances)], -1)
        classes = [*known, *range(len(known), chances.shape[-1])]  # one without a name keeps its number
        names = np.array(classes, None if len(set(map(type, classes))) == 1 else object)
        best = chances.argmax(-1)
        yield names[best], np.take_along_axis(chances, best[..., None], -1)[..., 0]


def _one_each(values: Array) -> Array:
    return values[:, 0] if values.shape[1:] == (1,) else values


def write_predictions(model: Module, dataset: Dataset, stream: TextIO) -> None:
    """As CSV. Texts repeat, so each is formatted once."""
    done, cell = 0, functools.cache(_cell)
    blocks = _findings(model, dataset) if model.task == "anomaly" else _answers(model, dataset)
    for count, columns in blocks:
        for title, found in places(dataset, done + np.arange(count)).items():
            columns[title] = map(cell if title == "file" else str, found)
        if not done:
            stream.write(",".join(columns) + "\n")
        rows = map(",".join, zip(*columns.values(), strict=True))
        stream.write("\n".join([*rows, ""]))
        done += count


def _answers(model: Module, dataset: Dataset) -> Iterator[_Block]:
    cell, probability = functools.cache(_cell), functools.cache(lambda parts: str(parts / 10_000))
    for values, chances in predictions(model, dataset):
        for start in range(0, len(values), _ROWS_AT_ONCE):
            block = values[start : start + _ROWS_AT_ONCE]
            columns: dict[str, Iterable[str]] = {}
            for k, column in enumerate(block.reshape(len(block), -1).T, 1):
                texts = column.astype(str).tolist() if model.task == "values" else map(cell, column.tolist())
                columns["prediction" if k == 1 else f"prediction_{k}"] = texts
            if chances is not None and chances.ndim == 1:
                parts = np.rint(chances[start : start + len(block)] * np.float64(10_000))
                columns["probability"] = map(probability, parts.astype(np.int64).tolist())
            yield len(block), columns


def _findings(model: Module, dataset: Dataset) -> Iterator[_Block]:
    cell = functools.cache(lambda name: _cell(name) if name else "")
    for found in columns_of(model, dataset):
        columns: dict[str, Iterable[str]] = {
            title: map(cell if title == "channel" else str, own) for title, own in found.items()
        }
        yield len(found["score"]), columns


def write_events(events: Iterable[Any], stream: TextIO) -> None:
    """As CSV, each as soon as it is found. Several values go into one cell."""
    stream.write("position,label,probability,second,file,line\n")
    cell = functools.cache(_cell)
    for position, label, probability, second, file, line in events:
        if probability is None:
            name = " ".join(np.ravel(label).astype(np.float32).astype(str))
        else:
            name, probability = cell(label), round(probability, 4)
        row = position, name, probability, second, None if file is None else cell(file), line
        stream.write(",".join("" if own is None else str(own) for own in row) + "\n")


def explain(model: Module, source: Any, **options: Any) -> list[Finding]:
    is_file = isinstance(source, str | os.PathLike) or bool(column_names(source))
    return findings(model, read_inputs(model, source, **options) if is_file else source)


def _cell(value: object) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text."""
    text, line = str(value), io.StringIO()
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and len(text) > 1 and number(text) is None
    csv.writer(line).writerow([f"'{text}" if is_formula else text])
    return line.getvalue().removesuffix("\r\n")
