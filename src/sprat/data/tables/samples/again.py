"""Reading test data, or data to predict on, as the training data was read."""

from typing import Any, Unpack

import msgspec

from sprat.arrays import real_number
from sprat.data.tables.meaning.alike import understand_like
from sprat.data.tables.meaning.paths import find_sources
from sprat.data.tables.meaning.patterns import check_pattern
from sprat.data.tables.meaning.schema import RecordingsSchema, Schema, TableSchema, record_of
from sprat.data.tables.reading.cells import find_names
from sprat.data.tables.reading.options import Overrides, ReadOptions
from sprat.data.tables.reading.scan import Scanner
from sprat.data.tables.reading.sources import Source
from sprat.data.tables.samples.base import Samples
from sprat.data.tables.samples.recordings import recordings_like
from sprat.data.tables.samples.table import table_like


def read_like(
    schema: Schema,
    source: Any,
    *,
    labels: bool | None = None,
    rate_tolerance: float | None = None,
    pattern: str | None = None,
    channels: int | None = None,
    **options: Unpack[Overrides],
) -> Samples:
    """Samples with the schema's columns, encoding, windows and classes.

    With `labels=True` the source must have labels. With False they are ignored, so that every row counts
    and no window depends on them. With None they are used if they are there. Options replace stored ones.
    """
    record, scanner = opened_like(schema, source, rate_tolerance, pattern, channels, **options)
    understood = scanner.settled(lambda: understand_like(scanner, record, labels))
    record.classes = understood.labels.classes if understood.labels else record.classes  # faults may be new
    if isinstance(record, RecordingsSchema) and not record.channels:
        return recordings_like(understood, record)
    return table_like(understood, record)


def opened_like(
    schema: Schema,
    source: Any,
    rate_tolerance: float | None = None,
    pattern: str | None = None,
    channels: int | None = None,
    **options: Unpack[Overrides],
) -> tuple[TableSchema | RecordingsSchema, Scanner]:
    try:
        record = record_of(schema)
    except msgspec.ValidationError as error:
        raise ValueError(f"This is not the schema of a table or of recordings: {error!s:.300}.") from None
    if not isinstance(record, TableSchema | RecordingsSchema):
        raise ValueError("This is not the schema of a table or of recordings.")
    if rate_tolerance is not None:
        tolerance = real_number(rate_tolerance, "rate_tolerance", 0)
        if isinstance(record, RecordingsSchema):
            record.rate_tolerance = tolerance
    if channels not in (None, getattr(record, "channels", None)):
        raise ValueError(f"The model's training data was not read with channels={channels}. Leave that out.")
    if pattern is not None:
        check_pattern(pattern)
        record.pattern = pattern
    if not record.has_header and record.fill == {}:  # among words alone, a first row looks like names
        options.setdefault("header", False)
    turns = record.turns if isinstance(record, RecordingsSchema) else None
    inputs, stored = turns.readings if turns else record.columns, record.options
    sources = find_sources(source, record.pattern, strict=pattern is not None)
    plain = {name: value for name, value in stored.items() if name not in ("header", "skip")}
    if record.has_header and plain != stored and _has_names(sources, plain | options, inputs):
        stored = plain
    return record, Scanner(sources, ReadOptions.of(stored | options), [*inputs, record.label])


def _has_names(sources: list[Source], options: dict[str, Any], columns: list[str]) -> bool:
    """Whether the source has a header of its own, whose order counts before that of stored names."""
    try:
        scanner = Scanner(sources, ReadOptions.of(options), columns)
        layout = scanner.head.layout
    except ValueError:
        return False
    return bool(layout.header) and None not in find_names(columns, layout.names).values()
