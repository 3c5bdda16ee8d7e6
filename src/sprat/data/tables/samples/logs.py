"""A log as unbroken stretches of readings, which are not cut into windows."""

import copy
from typing import Any, NamedTuple

from sprat.arrays import Array, real_number
from sprat.data.tables.meaning.alike import understand_like
from sprat.data.tables.meaning.anew import understand
from sprat.data.tables.meaning.choice import Understood, Wishes
from sprat.data.tables.meaning.columns import Columns
from sprat.data.tables.meaning.paths import find_sources
from sprat.data.tables.meaning.schema import RecordingsSchema, Schema
from sprat.data.tables.reading.cells import find_name
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.scan import Scanner
from sprat.data.tables.samples.again import opened_like
from sprat.data.tables.samples.readers import RATE_TOLERANCE
from sprat.data.tables.samples.recordings import Cutting, arranged
from sprat.data.tables.samples.windows import cuts


class Log(NamedTuple):
    understood: Understood
    """Its labels may be of any class, and change within a stretch."""
    starts: Array
    """The rows that start a file or a recording, or follow a pause. A few lost readings end no stretch."""
    rate: float | None


def read_log_like(schema: Schema, source: Any, labelled: bool, label: str | None, **options: Any) -> Log:
    """With the columns of the schema, which is that of a log."""
    record, scanner = opened_like(schema, source, **options)
    assert isinstance(record, RecordingsSchema)
    return scanner.settled(lambda: _log_like(scanner, copy.copy(record), labelled, label))


def _log_like(scanner: Scanner, record: RecordingsSchema, labelled: bool, label: str | None) -> Log:
    if labelled:  # a long log may have a column of labels where training had a file a class, or the reverse
        found = Columns(scanner.head)
        if label is not None:
            record.label = found.find(label, "the label") if record.has_header else label
        elif record.has_header and find_name(record.label or "", found.names) is None:
            record.label = found.label(None, None)
        record.task = "anomaly"  # whose labels are not held to the classes of training
    understood = understand_like(scanner, record, labelled)
    return _log(understood, Cutting(record.window, None, record.max_gap, record.rate_tolerance), record)


def read_log(source: Any, window: int, columns: list[str] | None, label: str | None, **options: Any) -> Log:
    """For a model that knows nothing of files."""
    tolerance = real_number(options.pop("rate_tolerance", RATE_TOLERANCE), "rate_tolerance", 0)
    pattern = options.pop("pattern", None)
    scanner = Scanner(find_sources(source, pattern), ReadOptions.of(options), [label])

    def understood() -> Understood:
        found = Columns(scanner.full_head())
        own = found.label(columns, None) if label is None else label
        wishes = Wishes(own, None, columns, None, own and "classes", pattern, None)
        return understand(scanner, found, wishes, window, False)

    return _log(scanner.settled(understood), Cutting(window, None, None, tolerance), None)


def _log(understood: Understood, cutting: Cutting, like: RecordingsSchema | None) -> Log:
    understood, starts, timing, step = arranged(
        understood, cutting, like.turns if like else None, like, by_label=False
    )
    data, clock = understood.data, understood.choice.clock
    starts = cuts(len(data.numbers), starts, timing.pauses)
    if lost := len(cuts(len(data.numbers), starts, timing.gaps, data.breaks)) - len(starts):
        data.notes.append(f"The stream runs on over {lost:,} short gaps, as it would on a chip.")
    rate = 1 / step if step and clock and clock.seconds else None
    return Log(understood, starts, rate)
