"""The .ts files of the UCR and UEA archives, aeon and sktime. Their own readers come with a compiler."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import TensorDataset
from sprat.data.tables.meaning.hints import part_of
from sprat.data.tables.reading.cells import listing
from sprat.files import reading
from sprat.tasks.sources.arrays import files_named, labelled_parts

_MOST_VALUES = 1 << 29
_NAME = re.compile(r".+\.ts", re.I)
_STAMPED = re.compile(r"\([^()]*,([^(),]*)\)")


def series_files(path: Path) -> list[Path]:
    """The archives have the same series beside them in other formats."""
    return files_named(path, _NAME)


def read_series_parts(
    path: Path, task: str | None, length: int | None
) -> tuple[dict[str, TensorDataset], dict[str, Any]]:
    """Series of unequal lengths are stretched to one, which the second result then says."""
    files = series_files(path)
    parts = {part_of(file.stem) or "train": file for file in files}
    if len(parts) < len(files):
        raise ValueError(
            f"{path} holds several sets: {listing(f.name for f in files)}. Give one file, and another as "
            "test=."
        )
    found = {part: _read(file) for part, file in parts.items()}
    lengths = [len(channel) for samples, _, _ in found.values() for sample in samples for channel in sample]
    facts = {"stretched": True} if len(set(lengths)) > 1 else {}
    if length is None:
        first = found.get("train", next(iter(found.values())))[0]
        length = int(np.quantile([len(channel) for sample in first for channel in sample], 0.9))
    if length * len(lengths) > _MOST_VALUES:
        raise ValueError(
            f"{path} has over {_MOST_VALUES:,} values at a length of {length:,}. Give fewer series."
        )
    arrays = {}
    for part, (samples, labels, own_task) in found.items():
        x = np.array(
            [np.column_stack([_stretched(channel, length) for channel in sample]) for sample in samples]
        )
        arrays[part], task = {"x": x} | ({"y": _typed(labels)} if labels else {}), task or own_task
    return labelled_parts(arrays, task, None, path), facts


def _read(file: Path) -> tuple[list[list[Array]], list[str], str | None]:
    """Each sample's channels, the labels, and the task that the file declares."""
    samples, labels, tags = list[list[Array]](), [], dict[str, str]()
    with reading(file), file.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(map(str.strip, lines), 1):
            if not line or line[0] in "#%":
                continue
            if "@data" not in tags:
                tag, value, *_ = *line.lower().split(), ""
                if tag[0] != "@":
                    raise ValueError(
                        f"{file}, line {number}: a .ts file of time series has @data above its series."
                    )
                tags[tag] = value
                continue
            channels = _STAMPED.sub(r"\1", line).split(":")
            if "true" in (tags.get("@classlabel"), tags.get("@targetlabel")):
                labels.append(channels.pop().strip())
            samples.append([_values(channel, f"{file}, line {number}") for channel in channels])
            if not channels or len(channels) != len(samples[0]) or "," in "".join(labels[-1:]):
                raise ValueError(
                    f"{file}, line {number} lacks a channel or its label, or has too many. Mend or remove it."
                )
    if not samples:
        raise ValueError(f"{file} holds no series below a line @data.")
    return samples, labels, "values" if tags.get("@targetlabel") == "true" else "classes"


def _values(text: str, where: str) -> Array:
    """Without the missing values that pad a short series."""
    try:
        values = np.array(text.replace("?", "nan").split(","), np.float64)
    except ValueError as error:
        raise ValueError(f"{where}: {error!s:.100}. Write numbers, or ? for a missing one.") from None
    if not len(known := np.flatnonzero(~np.isnan(values))):
        raise ValueError(f"{where} has a channel without any value. Mend or remove it.")
    return values[: known[-1] + 1]


def _stretched(values: Array, length: int) -> Array:
    """Missing values lie on the line between their neighbours."""
    known = np.flatnonzero(~np.isnan(values))
    with np.errstate(over="ignore"):
        return np.asarray(
            np.interp(np.linspace(0, len(values) - 1, length), known, values[known]), np.float32
        )


def _typed(labels: list[str]) -> Array:
    try:
        return np.array(labels, np.float64)
    except ValueError:
        return np.array(labels)
