"""What a model remembers of its data. Users and model files see these records as plain JSON."""

from typing import Annotated, Any, Literal, TypeAlias

import msgspec
import numpy as np

from sprat.data.tables.meaning.patterns import check_pattern
from sprat.data.tables.reading.options import ReadOptions

SCHEMA_VERSION = 2
MOST_READINGS, HIGHEST_RATE = 1 << 24, 1_000_000  # of a clip of sound
_LARGEST = float(np.finfo(np.float32).max)

Schema: TypeAlias = dict[str, Any]
"""A record as JSON."""
Count = Annotated[int, msgspec.Meta(gt=0, le=2**62)]
Number = Annotated[float, msgspec.Meta(ge=-_LARGEST, le=_LARGEST)]
Size = Annotated[float, msgspec.Meta(ge=0, le=_LARGEST)]


class Record(msgspec.Struct, kw_only=True, omit_defaults=True):
    version: Count
    kind: str
    sample_shape: list[Count]
    task: Literal["classes", "values", "anomaly"]
    classes: list[Any] | None
    normal: list[Any] | None = None
    normal_named: bool = False
    pattern: str | None = None
    units: list[str] | None = None
    """Of each channel, as the user has stated them."""
    sample_rate: Size | None = None

    def __post_init__(self) -> None:
        if self.pattern is not None:
            check_pattern(self.pattern)

    def json(self) -> Schema:
        return dict(msgspec.to_builtins(self))


class ArraySchema(Record, kw_only=True):
    byte_divisor: Size | None
    channels_first: bool = False
    stretched: bool = False
    label: str | None = None
    group: str | None = None


class SoundSchema(ArraySchema, kw_only=True):
    longest: Count
    """A file with more readings is cut into several clips."""
    continuous: bool = False
    """Whether each class is one recording, so that only time keeps clips apart."""

    def __post_init__(self) -> None:
        super().__post_init__()
        is_clip = self.sample_shape[1:] == [1] and self.sample_shape[0] <= MOST_READINGS
        if not (
            is_clip and self.longest <= 2 * MOST_READINGS and 1 <= (self.sample_rate or 0) <= HIGHEST_RATE
        ):
            raise ValueError("`sample_shape`, `longest` and `sample_rate` are not those of clips")


class RowSchema(Record, kw_only=True):
    columns: list[str]
    left_out: dict[str, str]
    label: str | None
    group: str | None
    all_columns: list[str]
    has_header: bool
    options: dict[str, Any]
    cell_units: dict[str, str] | None = None
    header_units: dict[str, str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        ReadOptions.of(self.options)


class TableSchema(RowSchema, kw_only=True):
    fill: dict[str, Number]
    categories: dict[str, list[str | None]]
    features: list[str]


class Turns(msgspec.Struct):
    """Sensors that take turns on the rows, as `column` tells. Each has a channel for each of `readings`."""

    column: str
    sensors: Annotated[list[str], msgspec.Meta(min_length=2)]
    readings: list[str]


class RecordingsSchema(RowSchema, kw_only=True):
    window: Count
    step: Count
    max_gap: Size | None
    rate_tolerance: Size
    time_step: Size | None
    sample_rate: Size | None
    triads: list[list[int]] | None = None
    turns: Turns | None = None
    padded: bool = False
    """Whether each recording is one sample, whatever its length."""
    channels: Count | None = None
    """Where each row is a whole window."""
    fill: dict[str, Number] | None = None


def record_of(schema: Any) -> Record:
    """Anyone may have edited the JSON. A missing or wrong field is a msgspec.ValidationError."""
    fields = schema if isinstance(schema, dict) else {}
    if type(version := fields.get("version")) is int and version > SCHEMA_VERSION:
        raise ValueError(f"The data is described in format {version}, which needs a newer Sprat.")
    kinds: dict[str, type[Record]] = {
        "table": TableSchema,
        "recordings": RecordingsSchema,
        "sound": SoundSchema,
    }
    try:
        record = msgspec.convert(schema, kinds.get(str(fields.get("kind")), ArraySchema))
    except UnicodeError:
        raise msgspec.ValidationError("a name is no valid text") from None
    if isinstance(record, TableSchema) and sorted(record.columns) != sorted(
        [*record.fill, *record.categories]
    ):
        raise msgspec.ValidationError("`columns` are not those of `fill` and `categories`")
    if isinstance(record, RecordingsSchema) and record.channels:
        is_whole = len(record.columns) == record.window * record.channels
        if not is_whole or sorted(record.fill or ()) != sorted(record.columns):
            raise msgspec.ValidationError("`columns` do not fit `window`, `channels` and `fill`")
    return record
