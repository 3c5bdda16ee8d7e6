"""What the commands write: model files, reports and predictions."""

import csv
import functools
import itertools
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from sprat.data import Dataset
from sprat.data.tables.cells import number
from sprat.files import replacing
from sprat.nn import Sequential
from sprat.tasks.predicting import places, predictions
from sprat.tasks.training import Result

_ROWS_AT_ONCE = 1 << 16


def check_outputs(out: Path | None, report: Path | None, inputs: list[Path | None]) -> None:
    """Find before training what would fail, or do harm, after it."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, [out or free_name(), report]):
        target = path.resolve()
        if target in taken:
            raise ValueError(f"Writing {path} would overwrite the data or the model. Choose another name.")
        if target.exists() and not target.is_file():
            raise OSError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
        if not target.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
        if not os.access(target.parent, os.W_OK):
            raise PermissionError(f"Cannot write {path}: the folder {target.parent} is read-only.")
        taken.add(target)


def free_name() -> Path:
    names = (Path(f"model{f'-{count}' if count > 1 else ''}.safetensors") for count in itertools.count(1))
    return next(path for path in names if not path.exists())


def write_outputs(result: Result, out: Path | None, report: Path | None, title: str) -> Path:
    """The report is written before the model is saved, and put in place after. Returns the model's path."""
    with ExitStack() as stack:
        if report:
            from sprat.tasks.report import render

            file = stack.enter_context(replacing(report))
            file.write(render(result, title).encode(errors="replace"))
            file.flush()
        out = out or free_name()
        result.model.save(out)
    return out


def write_predictions(model: Sequential, dataset: Dataset, stream: TextIO) -> None:
    writer, done = csv.writer(stream, lineterminator="\n"), 0
    text = functools.cache(_as_text)
    for values, chances in predictions(model, dataset):
        values = values.reshape(len(values), -1)
        for start in range(0, len(values), _ROWS_AT_ONCE):
            block = slice(start, start + _ROWS_AT_ONCE)
            titles, origins = places(dataset, np.arange(len(values[block])) + done)
            first, *others = zip(*origins, strict=True)
            columns: list[Any] = [
                column.astype(str).tolist() if model.task == "values" else map(text, column.tolist())
                for column in values[block].T
            ]
            names = ["prediction", *(f"prediction_{k}" for k in range(2, len(columns) + 1))]
            if chances is not None and chances.ndim == 1:
                names.append("probability")
                columns.append(chances[block].astype(np.float64).round(4).tolist())
            if not done:
                writer.writerow(names + titles)
            writer.writerows(
                zip(*columns, map(text, first) if titles[0] == "file" else first, *others, strict=True)
            )
            done += len(first)


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and len(cell) > 1
    return f"'{cell}" if is_formula and number(str(cell)) is None else cell
