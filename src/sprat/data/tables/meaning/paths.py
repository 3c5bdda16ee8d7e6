"""What the paths of tables say about their rows."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence, patterns
from sprat.data.tables.meaning.naming import PART_NAMES, Naming, find_parts, read_paths
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.scan import Rows, Text
from sprat.data.tables.reading.sources import Source, list_sources
from sprat.data.tables.reading.spool import Spool, release

PATH = "the path"
"""As the name of a column."""
_ROWS_FOR_TRAITS, _FEWEST_A_FILE, _MOST_A_FILE = 1 << 20, 32, 512


def find_sources(given: Any, pattern: str | None = None, strict: bool = True) -> list[Source]:
    """The tables in a file, a folder, a list of files or a data frame, each with its part.

    Unless `strict`, a pattern that they do not fit is passed over.
    """
    sources = list_sources(given)
    if isinstance(given, list | tuple | Source) or not sources[0].relative:
        return sources  # files that were picked one by one are one set, or have their parts already
    paths = [source.relative for source in sources]
    if pattern is not None and not strict and None in patterns.cut(pattern, paths):
        pattern = None
    parts = find_parts(paths, pattern)
    sources = [s._replace(part=PART_NAMES.index(part)) for s, part in zip(sources, parts, strict=True)]
    return sorted(sources, key=lambda source: source.part)  # the first file decides about the columns


def name_files(
    data: Rows, pattern: str | None, classes: list[Any] | None = None, labels: Array | None = None
) -> Naming:
    """For each source. `labels` are the rows' own, if they have classes."""
    sources = data.origins.sources
    if not all(isinstance(source.content, Path) for source in sources):
        return Naming(
            None, None, [], "", [], "A data frame has no file name to take a class from. Give label=."
        )
    paths = [source.relative for source in sources]
    parents = {
        Path(folder).absolute() for folder in {source.name.rpartition(os.sep)[0] for source in sources}
    }
    if len(parents) > 1 and not any("/" in path for path in paths):  # a list of files
        paths = [f"{source.content.absolute().parent.name}/{source.relative}" for source in sources]
    if classes is not None:
        return read_paths(paths, pattern, classes, parent=min(parents).name)
    own = None if labels is None else list(map(str, labels[first_rows(data)].tolist()))
    return read_paths(paths, pattern, labels=own, traits=traits(data) if len(paths) > 3 else None)


def first_rows(data: Rows) -> Array:
    """Of each source. One without rows gets row 0."""
    starts, found = data.origins.file_starts, np.zeros(len(data.origins.sources), np.int64)
    found[data.origins.locate(starts)[0]] = starts
    return found


def traits(data: Rows) -> Array:
    """For each source, the level and the swing of each channel.

    A short file is measured whole: a draw of a vibration's rows would hide how these drift.
    """
    if not data.numbers.shape[1]:
        return np.zeros((len(data.origins.sources), 0))
    starts = data.origins.file_starts
    lengths = np.diff(starts, append=len(data.numbers))
    channels = evidence.some_of(data.numbers.shape[1], evidence.MOST_COLUMNS // 4)
    counts = np.minimum(lengths, np.clip(_ROWS_FOR_TRAITS // len(starts), _FEWEST_A_FILE, _MOST_A_FILE))
    file, firsts = np.repeat(np.arange(len(starts)), counts), np.cumsum(counts) - counts
    places = np.arange(len(file)) - firsts[file] + np.random.default_rng(0).random(len(file))
    rows = starts[file] + (places * (lengths / counts)[file]).astype(np.int64)
    found, sources = np.zeros((len(data.origins.sources), 2 * len(channels))), data.origins.locate(starts)[0]
    for place, channel in enumerate(channels):
        x = np.nan_to_num(data.numbers[rows, channel]).astype(np.float64)
        found[sources, place] = means = np.add.reduceat(x, firsts) / counts
        squares = np.add.reduceat((x - means[file]) ** 2, firsts)
        found[sources, len(channels) + place] = np.sqrt(squares / counts)
    release(data.numbers)
    return found


def by_row(names: list[str], data: Rows) -> Text:
    """A column that holds the name of each row's source."""
    keys = {name: cells.key(name) for name in set(names)}
    values = {keys[name]: cells.tidy(name) for name in dict.fromkeys(names)}
    places = {key: place for place, key in enumerate(values)}
    starts, codes = data.origins.file_starts, Spool(np.int32)
    lengths = np.diff(starts, append=len(data.numbers))
    for file, length in zip(data.origins.locate(starts)[0].tolist(), lengths, strict=True):
        codes.append(np.full(length, places[keys[names[file]]], np.int32))
    return Text(codes.finish(), list(values.values()))
