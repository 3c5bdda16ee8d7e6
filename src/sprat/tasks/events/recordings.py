"""Logs, sound files and arrays as stretches of readings for a stream, a block at a time."""

import bisect
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array, as_numbers
from sprat.by_name import known_columns
from sprat.data.audio.files import audio_paths, blocks, header
from sprat.data.tables import Schema
from sprat.data.tables.reading.cells import listing
from sprat.data.tables.reading.spool import changes, sweep
from sprat.data.tables.samples.logs import Log, read_log, read_log_like
from sprat.files import PathLike, as_path
from sprat.nn import LogMel, Module
from sprat.samples import column_names
from sprat.tasks.events.matching import Span
from sprat.tasks.events.tracks import read_track
from sprat.tasks.sources.formats import format_of
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.reread import schema_of
from sprat.tasks.sources.sound import as_sound


@dataclass
class Stretch:
    """Readings without a pause. Its positions, and those of its spans, count from the start of its file."""

    file: str | None
    first: int
    blocks: Iterable[Array]
    rate: float | None
    spans: list[Span] = field(default_factory=list)
    line_of: Callable[[int], int | None] = lambda position: None


@dataclass
class Signal:
    """All that a source holds."""

    stretches: Iterable[Stretch]
    notes: list[str]


@dataclass(frozen=True)
class Truth:
    """Where the true events are, as far as the user has said."""

    column: str | None = None
    track: PathLike | None = None
    rows: Array | None = None
    """Of a log, the only ones to use: starts and stops."""


def recordings(model: Module, source: Any, truth: Truth | None, options: dict[str, Any]) -> Signal:
    """With `truth`, they need labels."""
    schema, given = _with_rate(schema_of(model), model), DataOptions.of(options)
    path = as_path(source) if isinstance(source, str | os.PathLike) else None
    form = format_of(path) if path else "rows" if column_names(source) else "array"
    if schema["kind"] in ("table", "images", "patches") or form not in ("rows", "sound", "numpy", "array"):
        raise ValueError(
            "Events are for a model on signals or sound, in a log, a recording or an array of readings."
        )
    if truth and truth.column is not None and (form != "rows" or truth.track):
        raise ValueError(
            "label= names a column of a log, and labels= a label track. Give the one that applies."
        )
    if form == "rows":
        return _of_log(model, schema, path or source, truth, options)
    given.only("one long signal")
    if path and form == "sound":
        return _of_sound(as_sound(schema), path, truth)
    readings = as_numbers(_mapped(path) if path else source, "The readings")
    readings, rate, notes = np.atleast_1d(readings), schema.get("sample_rate"), list[str]()
    spans = _within(_track(truth, path, rate, schema), len(readings), path, notes) if truth else []
    return Signal([Stretch(str(path) if path else None, 0, _blocks(readings), rate, spans)], notes)


def _with_rate(schema: Schema, model: Module) -> Schema:
    """A model that was trained by hand may know it from its spectra."""
    rates = (layer.rate for _, layer in model.walk() if isinstance(layer, LogMel))
    return schema | {"sample_rate": schema.get("sample_rate") or next(rates, None)}


def _mapped(path: Path) -> Array:
    if path.suffix.lower() != ".npy":
        raise ValueError(f"{path} is not one long signal. Give a .npy file with a row for each reading.")
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is damaged, or is no array of numbers: {error}") from None


def _blocks(readings: Array) -> Iterator[Array]:
    return (readings[rows] for rows in sweep(readings))


def _track(truth: Truth, beside: Path | None, rate: float | None, schema: Schema) -> list[Span]:
    if truth.track:
        track = as_path(truth.track)
    elif beside and beside.suffix != ".txt" and beside.with_suffix(".txt").is_file():
        track = beside.with_suffix(".txt")
    else:
        raise ValueError(
            f"{beside or 'The data'} has no labels. Give an Audacity label track with labels=, or put it "
            "beside the file as NAME.txt. For a log, label= can name a column."
        )
    if not rate:
        raise ValueError(
            "A label track counts seconds, but neither the data nor the model has a sample rate."
        )
    return read_track(track, rate, schema["sample_shape"][0])


def _of_sound(schema: Schema, path: Path, truth: Truth | None) -> Signal:
    files, rate = list(audio_paths(path)), schema["sample_rate"]
    _check_single(truth, len(files))
    headers = {file: header(file) for file in files}
    cut_off = [file for file in files if headers[file].is_cut_off]
    notes = [f"{listing(cut_off)} is cut off, and read as far as it goes."] if cut_off else []
    stretches = []
    for file in files:
        spans = _track(truth, Path(file), rate, schema) if truth else []
        spans = _within(spans, headers[file].seconds * rate, file, notes)
        stretches.append(Stretch(file, 0, blocks(file, rate), rate, spans))
    return Signal(stretches, notes)


def _within(spans: list[Span], readings: float, where: object, notes: list[str]) -> list[Span]:
    """Others are of a longer recording, or do not count in seconds."""
    inside = [span for span in spans if span.start < readings]
    if len(inside) < len(spans):
        notes.append(
            f"{len(spans) - len(inside):,} of {len(spans):,} labels start after the end of "
            f"{where or 'the data'}, and are left out. A label track counts seconds from the start."
        )
    return inside


def _check_single(truth: Truth | None, files: int) -> None:
    if truth and truth.track and files > 1:
        raise ValueError(f"labels= is the track of one file, but there are {files:,}.")


def _of_log(
    model: Module, schema: Schema, source: Any, truth: Truth | None, options: dict[str, Any]
) -> Signal:
    if schema["kind"] == "sound":
        raise ValueError("The model was trained on sound, so give it sound files.")
    (window, *reading), column = schema["sample_shape"], truth.column if truth else None
    if schema["kind"] == "recordings" and not schema.get("channels"):
        DataOptions.of(options).only("one long log", *set(options) - {"channels_first"})
        log = read_log_like(schema, source, bool(truth and not truth.track), column, **options)
    else:
        DataOptions.of(options).only("one long log", *set(options) - {"channels_first", "channels"})
        columns = known_columns(model)
        log = read_log(
            source, window, columns if len(columns) == np.prod(reading) else None, column, **options
        )
    data, labels, choice = log.understood
    if len(choice.columns) != np.prod(reading) or choice.categorical:
        raise ValueError(
            f"The model takes {np.prod(reading, dtype=int)} numbers a reading, and the log has the columns "
            f"{listing(choice.columns)}. Leave only the model's in it, in their order."
        )
    _check_single(truth, len(data.origins.sources))
    rate, spans = log.rate or schema.get("sample_rate"), None
    paths_name_classes = labels and set(labels.classes or ()) <= set(schema["classes"] or ())
    has_labels = choice.label is not None or paths_name_classes
    if truth and (truth.track or not has_labels):
        file = source if isinstance(source, Path) and source.is_file() else None
        spans = _track(truth, file, rate, schema)
        if data.times is not None and log.rate:
            spans = _by_clock(spans, data.times, log.rate)
        spans = _within(spans, len(data.numbers), file, data.notes)
    return Signal(_stretches(log, rate, spans, truth), data.notes)


def _by_clock(spans: list[Span], times: Array, rate: float) -> list[Span]:
    """A track's seconds count from the first row, through any gaps."""

    def row(position: int) -> int:
        return int(np.searchsorted(times, times[0] + (position - 0.5) / rate))

    return [Span(row(start), row(stop), label) for start, stop, label in spans]


def _stretches(
    log: Log, rate: float | None, track: list[Span] | None, truth: Truth | None
) -> Iterator[Stretch]:
    data, labels, _ = log.understood
    origins, ends = data.origins, [*log.starts.tolist(), len(data.numbers)]
    only = None if truth is None else truth.rows
    in_order = sorted(track or (), key=lambda span: span.start)
    track_starts = [span.start for span in in_order]
    for start, stop in itertools.pairwise(ends if only is None else np.union1d(ends, only).tolist()):
        if only is not None and np.searchsorted(only, start, "right") % 2 == 0:  # after a stop
            continue
        zero = int(origins.file_starts[np.searchsorted(origins.file_starts, start, "right") - 1])
        spans = in_order[bisect.bisect_left(track_starts, start) : bisect.bisect_left(track_starts, stop)]
        if truth and track is None and labels and labels.classes:
            cuts = [start, *(start + changes(labels.y[start:stop])).tolist(), stop]
            runs = [(a, b) for a, b in itertools.pairwise(cuts) if labels.y[a] >= 0]
            spans = [Span(a - zero, b - zero, labels.classes[labels.y[a]]) for a, b in runs]

        def line_of(position: int, zero: int = zero) -> int:
            return int(origins.locate(zero + position)[1])

        file = origins.sources[int(origins.locate(start)[0])].name
        yield Stretch(file, start - zero, _blocks(data.numbers[start:stop]), rate, spans, line_of)
