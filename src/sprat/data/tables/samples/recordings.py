"""Sensor logs as `(window, channels)` samples."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sprat.arrays import Array, real_number, whole_number
from sprat.data.tables.meaning import copies
from sprat.data.tables.meaning.choice import Choice, Schema, choose, choose_like
from sprat.data.tables.meaning.columns import Columns, Kind, find_triads
from sprat.data.tables.meaning.doubts import doubts, rounded, sentinel, staircase
from sprat.data.tables.meaning.labels import Labels, check_task
from sprat.data.tables.meaning.path_classes import label_by_path
from sprat.data.tables.meaning.paths import find_sources
from sprat.data.tables.meaning.timing import Timing, common_step, measure
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.clock import Clock, choose_clock
from sprat.data.tables.reading.options import Overrides, ReadOptions
from sprat.data.tables.reading.scan import Rows, Scanner
from sprat.data.tables.reading.spool import changes
from sprat.data.tables.samples import splits
from sprat.data.tables.samples.base import Samples
from sprat.data.tables.samples.splits import Division
from sprat.data.tables.samples.windows import Windows, bursts, cut_windows, cuts, whole_recordings

_ROWS_TO_COMPARE = 1 << 18
_FOLDER = "the folder"  # as the name of a group


class Cutting(NamedTuple):
    window: int | None
    step: int | None
    max_gap: float | None
    rate_tolerance: float


class Recordings(Samples):
    """Every window is a view of one array of rows."""

    def __init__(self, data: Rows, choice: Choice, labels: Labels | None, windows: Windows, schema: Schema):
        # A window's label is that of its last row, which matters only for a target value.
        labels = labels and labels._replace(y=labels.y[windows.length - 1 :])
        super().__init__(data, windows.starts, labels, choice, schema)
        self._windows = windows
        if self.groups is None:
            self.groups = windows.recordings

    def _inputs(self) -> Array:
        return sliding_window_view(self._data.numbers, self._windows.length, 0).transpose(0, 2, 1)

    @property
    def schema(self) -> Schema:
        return copy.deepcopy(self._schema)

    def _unique(self, samples: Array, units: Array) -> Array:
        """A file or recording that is there twice counts as one, unless its class would have no other."""
        if len(samples) > copies.MOST_TO_COMPARE:
            return units
        last = self._windows.length - 1
        rows = self.rows_of(samples)
        steps = np.unique(np.linspace(0, last, min(max(_ROWS_TO_COMPARE // len(rows), 1), 16), dtype=int))
        keys = np.column_stack([copies.digests([self._data.numbers], rows + step) for step in steps])
        merged = copies.merged(units, copies.digests([keys], np.arange(len(keys))))
        for own in splits.each_class(self.classes_of(samples), len(samples)):
            if (merged[own] == merged[own[0]]).all():
                merged[own] = units[own]
        return merged

    def _divide_ungrouped(self, samples: Array, labels: Array | None, ratio: float, seed: int) -> Division:
        """By file if that tests every class. Else each class by file, by recording or by time."""
        length, starts, recordings = self._windows
        files, recordings = (
            self._unique(samples, units) for units in (self._files(samples), recordings[samples])
        )
        division = splits.by_unit(samples, labels, files, "recording, a file each", ratio, seed)
        if division and self._has_all(division.train, labels) and self._has_all(division.test, labels):
            return division
        sides, timed = [], 0
        for own in splits.each_class(labels, len(samples)):
            members = samples[own]
            for units in files[own], recordings[own]:
                if division := splits.by_unit(members, None, units, "recording", ratio, seed):
                    sides.append(division[:2])
                    break
            else:
                sides.append(splits.by_time(members, starts[members], length, length, ratio))
                timed += 1
        by_time = "the end of each is held out, after a gap"
        if timed == len(sides):
            return splits.joined(sides, f"by time, with one recording a class: {by_time}")
        tested = len(np.unique(recordings[np.isin(samples, np.concatenate([test for _, test in sides]))]))
        rule = f"by recording: {tested:,} of {len(np.unique(recordings)):,} are held out"
        if timed:
            rule = f"by recording, and by time for {timed} classes with one recording: {by_time}"
        return splits.joined(sides, rule)


def read_recordings(
    path: Any,
    *,
    window: int | None = None,
    step: int | None = None,
    label: str | int | None = None,
    group: str | int | None = None,
    columns: Sequence[str | int] | None = None,
    task: str | None = None,
    max_gap: float | None = None,
    rate_tolerance: float = 0.05,
    **options: Unpack[Overrides],
) -> Recordings:
    """Windows of `window` rows, `step` rows apart (by default half a window).

    Classes come from the `label` column, or else from each file's folder or name. Without `window`,
    recordings of equal length are one sample each. No window crosses a file, a group, a change of label
    or a gap in time, which is any step above `max_gap` if that is given.
    """
    check_task(task)
    if window is None and step is not None:
        raise ValueError("step= needs window=, the number of rows in one sample.")
    window = None if window is None else whole_number(window, "window")
    cutting = Cutting(
        window,
        window and whole_number(max(window // 2, 1) if step is None else step, "step"),
        None if max_gap is None else real_number(max_gap, "max_gap", 0),
        real_number(rate_tolerance, "rate_tolerance", 0),
    )
    scanner = Scanner(find_sources(path), ReadOptions.of(options), [label, group])
    found = Columns(scanner.full_head())
    notes = []
    if label is None and (label := found.label(columns, group)):
        notes.append(f"The labels are those in the column {label!r}.")
    choice = choose(found, label, group, columns, None, task, {Kind.NUMBER})
    recordings = _read(scanner, found, choice._replace(task=choice.task or "classes"), cutting, None, True)
    recordings.notes += notes + doubts(found, choice.columns, sentinel, rounded, staircase)
    return recordings


def recordings_like(scanner: Scanner, schema: Schema, labels: bool | None) -> Recordings:
    choice, found = choose_like(scanner, schema, labels)
    cutting = Cutting(*(schema[field] for field in Cutting._fields))
    return _read(scanner, found, choice, cutting, schema, labels)


def _read(
    scanner: Scanner,
    found: Columns,
    choice: Choice,
    cutting: Cutting,
    like: Schema | None,
    labelled: bool | None,
) -> Recordings:
    clock = choose_clock({n: found.cells[n] for n in choice.of_kind(Kind.TIME)}, choice.of_kind(Kind.COUNTER))
    is_edge_impulse = all(isinstance(s.content, Path) and "." in s.content.stem for s in scanner.sources)
    if is_edge_impulse and clock == Clock(("timestamp",)):
        clock = Clock(("timestamp",), seconds=1e-3)
    # An id that lasts for many rows names a recording.
    ids = [n for n in choice.of_kind(Kind.ID) if _lasts(found.cells[n])]
    data = scanner.read(choice.plan(ids, clock)._replace(is_log=True))
    if clock is None and (times := choice.of_kind(Kind.TIME)):
        data.notes.append(f"The times in {times[0]!r} cannot be read, so gaps and the rate go unchecked.")
    classes = like["classes"] if like else None
    labels = choice.labels(data, classes)
    if labels is None and labelled is not False and (like is None or like["label"] is None):
        labels, folders = label_by_path(data, classes, bool(labelled))
        if folders and choice.group is None:
            data.texts[_FOLDER], choice = folders, choice._replace(group=_FOLDER)

    count = len(data.numbers)
    marks = [changes(data.texts[name].codes) for name in ids + choice.groupings]
    if labels and labels.classes is not None:
        marks.append(changes(labels.y))
    starts = cuts(count, data.origins.file_starts, data.restarts, *marks)
    timing = Timing(starts[:0], starts[:0], [])
    if data.times is not None:
        timing = measure(data.times, starts, cutting.max_gap)
    elif len(captures := bursts(data, cutting.window)):
        starts = cuts(count, starts, captures)
        data.notes.append(f"Empty lines divide the rows into {len(captures):,} recordings.")
    time_step = None
    if clock and not clock.is_counter and timing.steps:
        time_step = common_step(timing, clock.seconds is not None, data.origins, cutting.rate_tolerance, like)
    elif like and like["time_step"]:
        data.notes.append("There is no time column, so the sample rate could not be checked.")
    if cutting.window is None or cutting.step is None:
        windows = whole_recordings(data, labels, starts, timing.gaps, data.notes)
    else:
        starts = cuts(count, starts, timing.pauses)
        advice = "The model needs that many" if like else "Give a shorter window="
        windows = cut_windows(data, labels, starts, timing.gaps, cutting.window, cutting.step, advice)
    schema = like or choice.schema("recordings", scanner, labels) | cutting._asdict() | {
        "window": windows.length,
        "step": cutting.step or windows.length,
        "sample_shape": [windows.length, len(choice.columns)],
        "triads": find_triads(choice.columns),
        "time_step": time_step,
        "sample_rate": float(f"{1 / time_step:.6g}") if time_step and clock and clock.seconds else None,
    }
    recordings = Recordings(data, choice, labels, windows, schema)
    if like is None and (present := recordings.class_labels()) is not None:
        sizes = np.bincount(present, minlength=len(schema["classes"]))
        if lost := [schema["classes"][k] for k in np.flatnonzero(sizes == 0)]:
            recordings.notes.append(
                f"No window fits the classes {cells.listing(lost)}. Give a shorter window=."
            )
    return recordings


def _lasts(column: list[str]) -> bool:
    return 4 * sum(map(str.__ne__, column, column[1:])) < len(column)
