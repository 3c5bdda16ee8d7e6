"""Reading test data, or data to predict on, as the training data was read."""

from typing import Any, Unpack

from sprat.arrays import real_number
from sprat.data.tables.meaning.choice import SCHEMA_VERSION, Schema
from sprat.data.tables.meaning.paths import find_sources
from sprat.data.tables.reading.cells import find_name
from sprat.data.tables.reading.options import Overrides, ReadOptions
from sprat.data.tables.reading.scan import Scanner
from sprat.data.tables.samples.base import Samples
from sprat.data.tables.samples.recordings import recordings_like
from sprat.data.tables.samples.table import table_like

READERS = {"table": table_like, "recordings": recordings_like}


def read_like(
    schema: Schema,
    source: Any,
    *,
    labels: bool | None = None,
    rate_tolerance: float | None = None,
    **options: Unpack[Overrides],
) -> Samples:
    """Samples with the schema's columns, encoding, windows and classes.

    With `labels=True` the source must have labels. With False they are ignored, so that every row counts
    and no window depends on them. With None they are used if they are there. Options replace stored ones.
    """
    if not isinstance(schema, dict) or schema.get("kind") not in READERS or "version" not in schema:
        raise ValueError("This is not the schema of a table or of recordings.")
    if schema["version"] > SCHEMA_VERSION:
        raise ValueError(f"The data is described in format {schema['version']}, which needs a newer Sprat.")
    if rate_tolerance is not None:
        schema = schema | {"rate_tolerance": real_number(rate_tolerance, "rate_tolerance", 0)}
    if (
        not schema["has_header"] and schema.get("fill") == {}
    ):  # among words alone, a first row looks like names
        options.setdefault("header", False)
    expected = [*schema["columns"], schema["label"]]
    stored = schema["options"]
    plain = {name: value for name, value in stored.items() if name not in ("header", "skip")}
    if schema["has_header"] and plain != stored and _has_names(source, plain | options, schema["columns"]):
        stored = plain
    scanner = Scanner(find_sources(source), ReadOptions.of(stored | options), expected)
    return READERS[schema["kind"]](scanner, schema, labels)


def _has_names(source: Any, options: dict[str, Any], columns: list[str]) -> bool:
    """Whether the source has a header of its own, whose order counts before that of stored names."""
    try:
        scanner = Scanner(find_sources(source), ReadOptions.of(options), columns)
        layout = scanner.head.layout
    except ValueError:
        return False
    return bool(layout.header) and all(find_name(name, layout.names) is not None for name in columns)
