"""JSON lines as a grid."""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.json

from sprat.data.tables.reading import arrow
from sprat.data.tables.reading.dialect import Dialect
from sprat.data.tables.reading.documents import record_of
from sprat.data.tables.reading.grid import Grid
from sprat.data.tables.reading.lines import Lines


def json_grid(lines: Lines, dialect: Dialect) -> Grid:
    kept = np.flatnonzero(~arrow.matches(lines.strings(), r"^\s*($|```)"))
    columns = _regular(lines, dialect.header, len(kept))
    if columns is None:
        records = {line: record_of(lines.raw(line).decode()) for line in kept.tolist()}
        lines.faults |= {k: " is no JSON object. Mend or remove it." for k in records if records[k] is None}
        whole = {line: record for line, record in records.items() if record is not None}
        kept = np.array(list(whole), np.int64)
        columns = [
            arrow.from_texts([each.get(name, "") for each in whole.values()]) for name in dialect.header
        ]
    grid = Grid.of(dict(enumerate(columns)), lines.origins.of_rows(kept))
    grid.damage = lines.damage(kept)
    return grid


def _regular(lines: Lines, names: tuple[str, ...], count: int) -> list[pa.Array] | None:
    """PyArrow reads a piece unless it has damaged lines, lists, or columns of mixed types."""
    if arrow.matches(lines.strings(), r"^\s*[^\s{]|\[|(\{[^{]*){32}").any():  # deep nesting would crash it
        return None
    with contextlib.suppress(pa.ArrowException, KeyError):
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines.content) + 1)
        table = pyarrow.json.read_json(pa.BufferReader(lines.content), options)
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        if len(table) == count:
            return [arrow.joined(table.column(name)) for name in names]
    return None
