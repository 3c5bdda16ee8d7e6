"""Using a trained model on files."""

import csv
import functools
import io
import os
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import numpy as np

from sprat.arrays import Array
from sprat.by_name import column_names
from sprat.data import Dataset
from sprat.data.tables.reading.cells import number
from sprat.nn import Module
from sprat.nn.detector import Finding
from sprat.tasks.anomalies.findings import columns_of, findings
from sprat.tasks.sources.places import places
from sprat.tasks.sources.portions import runs
from sprat.tasks.sources.reread import read_for

_ROWS_AT_ONCE = 1 << 14


def predict(model: Module, source: Any, events: bool = False, **options: Any) -> Any:
    if events:
        from sprat.tasks.events.finding import EventFinder  # which loads the exporter

        return list(EventFinder(model, source, **options))
    return np.concatenate([names for names, _ in predictions(model, read_inputs(model, source, **options))])


def read_inputs(model: Module, source: Any, **options: Any) -> Dataset:
    return read_for(model, source, labels=False, part="test", **options)


def predictions(model: Module, dataset: Dataset) -> Iterator[tuple[Array, Array | None]]:
    """For one run of samples after another: the names or values, and for classes their probability."""
    classes = model.classes or []
    names = np.array(classes, None if len(set(map(type, classes))) == 1 else object)
    for run in runs(dataset):
        if model.task in ("values", "anomaly"):
            yield _one_each(model.predict(run)), None
            continue
        chances = model.predict_proba(run)
        if model.task == "binary":
            chances = np.stack([1 - _one_each(chances), _one_each(chances)], -1)
        best = chances.argmax(-1)
        yield names[best] if classes else best, np.take_along_axis(chances, best[..., None], -1)[..., 0]


def _one_each(values: Array) -> Array:
    return values[:, 0] if values.shape[1:] == (1,) else values


def write_predictions(model: Module, dataset: Dataset, stream: TextIO) -> None:
    """As CSV. Names and probabilities repeat, so each is formatted once."""
    done, cell = 0, functools.cache(_cell)
    if model.task == "anomaly":
        _write_findings(model, dataset, stream)
        return
    probability = functools.cache(lambda parts: str(parts / 10_000))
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
            for title, found in places(dataset, done + np.arange(len(block))).items():
                columns[title] = map(cell if title == "file" else str, found)
            lines = [",".join(columns)] * (not done) + list(
                map(",".join, zip(*columns.values(), strict=True))
            )
            stream.write("\n".join(lines) + "\n")
            done += len(block)


def _write_findings(model: Module, dataset: Dataset, stream: TextIO) -> None:
    done, cell = 0, functools.cache(lambda text: text and _cell(text))
    for columns in columns_of(model, dataset):
        count = len(columns["score"])
        columns |= places(dataset, done + np.arange(count))
        texts = (map(cell if title in ("channel", "file") else str, own) for title, own in columns.items())
        stream.write(",".join(columns) + "\n" if not done else "")
        stream.writelines(",".join(row) + "\n" for row in zip(*texts, strict=True))
        done += count


def write_events(events: Iterable[Any], stream: TextIO) -> None:
    """As CSV, each as soon as it is found. Several values go into one cell."""
    stream.write("position,label,probability,second,file,line\n")
    cell = functools.cache(lambda value: "" if value is None else _cell(value))
    for position, label, probability, second, file, line in events:
        name = (
            " ".join(np.ravel(label).astype(np.float32).astype(str)) if probability is None else cell(label)
        )
        numbers = [
            "" if own is None else str(own) for own in (probability and round(probability, 4), second, line)
        ]
        stream.write(f"{position},{name},{numbers[0]},{numbers[1]},{cell(file)},{numbers[2]}\n")


def explain(model: Module, source: Any, **options: Any) -> list[Finding]:
    is_file = isinstance(source, str | os.PathLike) or bool(column_names(source))
    return findings(model, read_inputs(model, source, **options) if is_file else source)


def _cell(value: object) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text."""
    text, line = str(value), io.StringIO()
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and len(text) > 1 and number(text) is None
    csv.writer(line).writerow(["'" * is_formula + text])
    return line.getvalue().removesuffix("\r\n")
