"""Cutting rows into unbroken stretches, and stretches into windows."""

from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning.labels import Labels
from sprat.data.tables.reading.scan import Rows
from sprat.data.tables.reading.spool import changes, sweep

FEWEST_CAPTURES = 4
LONGEST_CAPTURE = 1024


class Windows(NamedTuple):
    length: int
    starts: Array
    recordings: Array
    """For each window, the number of its recording."""


def cuts(count: int, *lists: Array) -> Array:
    """Row 0 and every row in the lists, in order."""
    rows = np.unique(np.concatenate([np.zeros(1, np.int64), *lists]))
    return rows[rows < count]


def bursts(data: Rows, window: int | None) -> Array:
    """Where a logger left an empty line after each of its equally long captures."""
    starts = data.origins.starts
    lengths = np.diff(starts, append=len(data.numbers))
    is_regular = len(starts) >= 3 * len(data.origins.file_starts) and (lengths == lengths[0]).all()
    return starts if is_regular and lengths[0] >= max(window or 0, 8) else starts[:0]


def unusable(data: Rows, labels: Labels | None) -> tuple[Array, Array]:
    """The rows that lack a value, and those that lack a label."""
    incomplete = np.zeros(len(data.numbers), bool)
    unlabelled = np.zeros(len(data.numbers), bool)
    for rows in sweep(data.numbers, *([labels.y] if labels else [])):
        if (absent := np.isnan(data.numbers[rows])).any():
            incomplete[rows] = absent.any(1)
        if labels:
            unlabelled[rows] = labels.absent(rows)
    return incomplete & ~unlabelled, unlabelled


def cut_windows(
    data: Rows,
    labels: Labels | None,
    recordings: Array,
    gaps: Array,
    window: int,
    step: int,
    advice: str,
) -> Windows:
    """Windows from the start of each stretch. `recordings` and `gaps` are the rows that start one."""
    count = len(data.numbers)
    incomplete, unlabelled = unusable(data, labels)
    starts = cuts(count, recordings, gaps, data.breaks, changes(incomplete), changes(unlabelled))
    lengths = np.diff(starts, append=count) * ~(incomplete[starts] | unlabelled[starts])
    amounts = np.maximum((lengths - window) // step + 1, 0)
    causes = []
    if len(gaps):
        causes.append(f"{len(gaps):,} gaps in time, the first before {data.origins.place(gaps[0])}")
    for rows, what in (incomplete, "a missing value"), (unlabelled, "no label"):
        if rows.any():
            causes.append(
                f"{rows.sum():,} rows with {what}, the first in {data.origins.place(rows.argmax())}"
            )
    if not amounts.any():
        raise ValueError(
            f"No window of {window} rows fits: the longest unbroken stretch has {lengths.max()}. "
            f"{advice}. Windows end at each change of file, group, id or label"
            + "".join(f", and at {cause}" for cause in causes)
            + (". If those are no gaps, give max_gap=." if len(gaps) else ".")
        )
    data.notes.extend(f"Windows avoid {cause}." for cause in causes)
    if (short := (lengths > 0) & (amounts == 0)).any():
        data.notes.append(
            f"Left out {short.sum():,} stretches shorter than the window ({lengths[short].sum():,} rows "
            f"in all), the first from {data.origins.place(starts[short][0])}."
        )
    within = np.arange(amounts.sum()) - np.repeat(np.cumsum(amounts) - amounts, amounts)
    owners = np.searchsorted(recordings, starts, "right") - 1
    return Windows(window, np.repeat(starts, amounts) + within * step, np.repeat(owners, amounts))


def whole_recordings(data: Rows, labels: Labels | None, recordings: Array) -> tuple[Array, Array]:
    """The first row and the length of each recording that has a label."""
    incomplete, unlabelled = unusable(data, labels)
    if incomplete.any():
        raise ValueError(
            f"{data.origins.place(incomplete.argmax())} has a missing value. Mend it, leave its column out "
            "with columns=, or give window= to cut samples around it."
        )
    lengths = np.diff(recordings, append=len(data.numbers))
    labelled = ~unlabelled[recordings + lengths - 1]
    if not labelled.any():
        raise ValueError(f"No recording in {data.origins.sources[0].name} has a label.")
    return recordings[labelled], lengths[labelled]


def check_captures(data: Rows, labels: Labels | None, starts: Array, lengths: Array) -> None:
    """Recordings of unequal length are a sample each only if they are many, short and not too unlike."""
    short, long = int(lengths.min()), int(lengths.max())
    are_many = len(starts) >= FEWEST_CAPTURES * len((labels and labels.classes) or [0])
    if short < long and not (are_many and long <= min(LONGEST_CAPTURE, 5 * short)):
        first, second = (data.origins.place(starts[k]) for k in (lengths.argmin(), lengths.argmax()))
        raise ValueError(
            f"The recordings differ in length: {short:,} rows from {first}, and {long:,} from {second}. "
            "Give window=, the number of rows in one sample."
        )
