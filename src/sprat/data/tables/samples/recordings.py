"""Sensor logs as `(window, channels)` samples."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sprat.arrays import Array
from sprat.data.tables.meaning import copies
from sprat.data.tables.meaning.choice import Understood
from sprat.data.tables.meaning.columns import find_triads
from sprat.data.tables.meaning.roles import Role, with_role
from sprat.data.tables.meaning.schema import RecordingsSchema, Turns
from sprat.data.tables.meaning.sessions import sessions
from sprat.data.tables.meaning.timing import Timing, common_step, measure
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.clock import Clock
from sprat.data.tables.reading.scan import Scanner
from sprat.data.tables.reading.spool import changes
from sprat.data.tables.samples import arranging, splits
from sprat.data.tables.samples.base import Samples
from sprat.data.tables.samples.splits import Division
from sprat.data.tables.samples.windows import (
    Windows,
    bursts,
    check_captures,
    cut_windows,
    cuts,
    whole_recordings,
)

_ROWS_TO_COMPARE = 1 << 18
_FEWEST_BLOCKS = 5


class Cutting(NamedTuple):
    window: int | None
    step: int | None
    max_gap: float | None
    rate_tolerance: float


class Recordings(Samples):
    """Every window is a view of one array of rows."""

    def __init__(self, understood: Understood, windows: Windows, schema: RecordingsSchema):
        self._row_classes = understood.labels.y if understood.labels and understood.labels.classes else None
        # A window's label is that of its last row, which matters only for a target value.
        labels = understood.labels and understood.labels._replace(y=understood.labels.y[windows.length - 1 :])
        super().__init__(understood._replace(labels=labels), windows.starts, schema)
        self._windows = windows
        if self.groups is None:
            self.groups = windows.recordings

    def _inputs(self) -> Array:
        return sliding_window_view(self._data.numbers, self._windows.length, 0).transpose(0, 2, 1)

    @functools.cached_property
    def _sessions(self) -> tuple[Array, Array]:
        return sessions(self._data, self._row_classes)

    def _unique(self, samples: Array, units: Array) -> Array:
        """A file or recording that is there twice counts as one, unless its class would have no other."""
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
        """By session if that tests every class. Else each class by session, by recording or by time."""
        length, starts, recordings = self._windows
        files, recordings = (
            self._unique(samples, own) for own in (self._files(samples), recordings[samples])
        )
        session, place = (own[files] for own in self._sessions)
        may_group = self._choice.split != "time"
        noun = "recording, a file each" if len(np.unique(session)) == len(np.unique(files)) else "session"
        division = splits.by_unit(samples, labels, session, noun, ratio, seed) if may_group else None
        if division and all(splits.has_all(labels, self.classes_of(side)) for side in division[:2]):
            return division._replace(kind="recording")
        sides, timed = [], 0
        for own in splits.each_class(labels, len(samples)):
            members, is_cut = samples[own], place[own].min() < place[own].max()
            units = session[own] if is_cut else recordings[own]
            if may_group and (division := splits.by_unit(members, None, units, "recording", ratio, seed)):
                sides.append((division.train, division.test))
                continue
            timed += 1
            if is_cut:
                order, gap = np.argsort(place[own], kind="stable"), int(len(np.unique(place[own])) >= 8)
                sides.append(splits.last_units(members[order], place[own][order], ratio, gap))
            else:
                sides.append(splits.by_time(members, starts[members], length, length, ratio))
        by_time = "the end of each is held out, after a gap"
        if timed == len(sides):
            reason = ", with one recording a class" if may_group else ", class by class"
            return splits.joined(sides, f"by time{reason}: {by_time}", "time")
        tested = len(np.unique(recordings[np.isin(samples, np.concatenate([test for _, test in sides]))]))
        rule = f"by recording: {tested:,} of {len(np.unique(recordings)):,} are held out"
        if timed:
            rule = f"by recording, and by time for {timed} classes with one recording: {by_time}"
        return splits.joined(sides, rule, "recording")

    def _ungrouped_blocks(self, samples: Array, kind: str) -> Array | None:
        """Sessions or recordings if there are enough, and else stretches that are longer than a window."""
        length, starts, recordings = self._windows
        for blocks in self._sessions[0][self._files(samples)], recordings[samples]:
            if len(np.unique(blocks)) >= _FEWEST_BLOCKS and kind != "time":
                return np.asarray(blocks)
        overlapping = int(np.searchsorted(starts, starts[0] + length))
        return splits.stretches(samples, overlapping)


def new_recordings(understood: Understood, scanner: Scanner, cutting: Cutting) -> Recordings:
    columns = with_role(understood.choice.roles, Role.TURN)
    turns = arranging.turns_of(understood, columns[0]) if columns else None
    if turns:
        understood.data.notes.append(
            f"The rows of {cells.listing(turns.sensors, 4)} take turns, and are read side by side. If "
            f"they are recordings of their own, give group={turns.column}."
        )
    understood, windows, time_step, padded = _cut(understood, cutting, turns, None)
    clock, columns = understood.choice.clock, understood.choice.columns
    schema = RecordingsSchema(
        kind="recordings",
        sample_shape=[windows.length, len(columns)],
        window=windows.length,
        step=cutting.step or windows.length,
        max_gap=cutting.max_gap,
        rate_tolerance=cutting.rate_tolerance,
        time_step=time_step,
        sample_rate=float(f"{1 / time_step:.6g}") if time_step and clock and clock.seconds else None,
        triads=find_triads(columns),
        turns=turns,
        padded=padded,
        **understood.fields(scanner),
    )
    recordings = Recordings(understood, windows, schema)
    if schema.classes and (present := recordings.class_labels()) is not None:
        sizes = np.bincount(present, minlength=len(schema.classes))
        if lost := [schema.classes[k] for k in np.flatnonzero(sizes == 0)]:
            message = f"No window fits the classes {cells.listing(lost)}. Give a shorter window="
            if np.count_nonzero(sizes) < 2:
                raise ValueError(
                    f"{message}, or task='values' if the label is a quantity: one class is left."
                )
            recordings.notes.append(f"{message}.")
    return recordings


def recordings_like(understood: Understood, schema: RecordingsSchema) -> Recordings:
    window, step = (None, None) if schema.padded else (schema.window, schema.step)
    cutting = Cutting(window, step, schema.max_gap, schema.rate_tolerance)
    understood, windows, _, _ = _cut(understood, cutting, schema.turns, schema)
    return Recordings(understood, windows, schema)


def arranged(
    understood: Understood,
    cutting: Cutting,
    turns: Turns | None,
    like: RecordingsSchema | None,
    *,
    by_label: bool,
) -> tuple[Understood, Array, Timing, float | None]:
    """The rows as they are kept, those that start a recording, the gaps, and the time step."""
    understood = arranging.in_order(_with_unit_of_time(understood))
    understood = arranging.side_by_side(understood, turns) if turns else understood
    data, labels, choice = understood
    count, clock = len(data.numbers), choice.clock
    if clock is None and (times := with_role(choice.roles, Role.TIME)):
        data.notes.append(f"The times in {times[0]!r} cannot be read, so gaps and the rate go unchecked.")
    marks = [changes(data.texts[name].codes) for name in choice.groupings]
    if by_label and labels and labels.classes is not None:
        marks.append(changes(labels.y))
    starts = cuts(count, data.origins.file_starts, data.restarts, *marks)
    timing = Timing(starts[:0], starts[:0], [])
    if data.times is not None:
        timing = measure(data.times, starts, cutting.max_gap)
    elif not turns and len(captures := bursts(data, cutting.window)):
        starts = cuts(count, starts, captures)
        data.notes.append(f"Empty lines divide the rows into {len(captures):,} recordings.")
    time_step = None
    if clock and not clock.is_counter and timing.steps:
        time_step = common_step(timing, clock.seconds is not None, data.origins, cutting.rate_tolerance, like)
    elif like and like.time_step:
        data.notes.append("There is no time column, so the sample rate could not be checked.")
    return understood, starts, timing, time_step


def _cut(
    understood: Understood, cutting: Cutting, turns: Turns | None, like: RecordingsSchema | None
) -> tuple[Understood, Windows, float | None, bool]:
    """The rows as they are kept, their windows, the time step, and whether recordings were padded."""
    understood, starts, timing, time_step = arranged(understood, cutting, turns, like, by_label=True)
    data, labels, _ = understood
    if cutting.window is not None and cutting.step is not None:
        starts = cuts(len(data.numbers), starts, timing.pauses)
        advice = "The model needs that many" if like else "Give a shorter window="
        windows = cut_windows(data, labels, starts, timing.gaps, cutting.window, cutting.step, advice)
        return understood, windows, time_step, False
    starts, lengths = whole_recordings(data, labels, starts)
    if len(gaps := timing.gaps):
        data.notes.append(
            f"Samples span {len(gaps):,} gaps in time, the first before {data.origins.place(gaps[0])}."
        )
    if like is None:
        check_captures(data, labels, starts, lengths)
    length, numbers = like.window if like else int(lengths.max()), np.arange(len(starts))
    if (lengths == length).all():
        return understood, Windows(length, starts, numbers), time_step, False
    data.notes.append(
        f"Each recording is one sample of {length:,} rows. A shorter one repeats its last row"
        + (", and a longer one is cut." if like else ". To cut them into windows instead, give window=.")
    )
    rows = starts[:, None] + np.minimum(np.arange(length), lengths[:, None] - 1)
    return (
        arranging.taken(understood, rows.ravel()),
        Windows(length, numbers * length, numbers),
        time_step,
        True,
    )


def _with_unit_of_time(understood: Understood) -> Understood:
    """Edge Impulse's LABEL.ID.csv count in milliseconds."""
    data, labels, choice = understood
    are_named = all(isinstance(s.content, Path) and "." in s.content.stem for s in data.origins.sources)
    if not are_named or choice.clock != Clock(("timestamp",)) or data.times is None:
        return understood
    return Understood(
        data._replace(times=data.times * 1e-3), labels, choice._replace(clock=Clock(("timestamp",), 1e-3))
    )
