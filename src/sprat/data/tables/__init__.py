"""Tables and sensor logs: `reading` finds their columns, `meaning` their roles, `samples` their samples."""

from sprat.data.tables.meaning.schema import Schema
from sprat.data.tables.reading.options import Overrides
from sprat.data.tables.samples.again import read_like
from sprat.data.tables.samples.base import Origin, Part, Samples
from sprat.data.tables.samples.readers import read_recordings, read_samples, read_table
from sprat.data.tables.samples.recordings import Recordings
from sprat.data.tables.samples.table import Table

__all__ = [
    "Origin",
    "Overrides",
    "Part",
    "Recordings",
    "Samples",
    "Schema",
    "Table",
    "read_like",
    "read_recordings",
    "read_samples",
    "read_table",
]
