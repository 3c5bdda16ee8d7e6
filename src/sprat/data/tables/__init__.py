"""Reading tables and sensor logs.

Rows travel through paths, text and layout (finding the table), pieces, grids and blocks (cells) and scan
(arrays). columns and choice say what each column is for; table and recordings make the samples.
"""

from sprat.data.tables.again import read_like
from sprat.data.tables.choice import Schema
from sprat.data.tables.options import Overrides
from sprat.data.tables.recordings import Recordings, read_recordings
from sprat.data.tables.samples import Origin, Part, Samples
from sprat.data.tables.table import Table, read_table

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
