"""Tables and sensor logs: `reading` finds their columns, `meaning` their roles, `samples` their samples."""

from sprat.data.tables.meaning.choice import Schema
from sprat.data.tables.reading.options import Overrides
from sprat.data.tables.samples.again import read_like
from sprat.data.tables.samples.base import Origin, Part, Samples
from sprat.data.tables.samples.recordings import Recordings, read_recordings
from sprat.data.tables.samples.table import Table, read_table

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
    "read_table",
]
