"""JSON lines as a grid."""

import contextlib
import itertools

import numpy as np
import pyarrow as pa
import pyarrow.json

from sprat.data.tables.reading import arrow
from sprat.data.tables.reading.dialect import Dialect
from sprat.data.tables.reading.documents import check_filled, record_of
from sprat.data.tables.reading.grid import Grid
from sprat.data.tables.reading.lines import Lines


def json_grid(lines: Lines, dialect: Dialect) -> Grid:
    kept = np.flatnonzero(~arrow.matches(lines.strings(), r"^\s*($|```)"))
    where = lines.origins.sources[lines.origins.files[0]].name
    if (found := _regular(lines, len(kept))) is not None:
        keys = list(found)
        check_filled(
            len(dialect.header) * len(kept), sum(len(c) - c.null_count for c in found.values()), where
        )
        columns = [found[key] if key in found else pa.nulls(len(kept), pa.string()) for key in dialect.header]
    else:
        records = {line: record_of(lines.raw(line).decode()) for line in kept.tolist()}
        lines.faults |= {k: " is no JSON object. Mend or remove it." for k in records if records[k] is None}
        whole = {line: record for line, record in records.items() if record is not None}
        kept = np.array(list(whole), np.int64)
        keys = list(dict.fromkeys(itertools.chain.from_iterable(whole.values())))
        check_filled(len(dialect.header) * len(kept), sum(map(len, whole.values())), where)
        columns = [
            arrow.from_texts([each.get(name, "") for each in whole.values()]) for name in dialect.header
        ]
    grid = Grid.of(dict(enumerate(columns)), lines.origins.of_rows(kept))
    grid.damage, grid.keys = lines.damage(kept), keys
    return grid


def _regular(lines: Lines, count: int) -> dict[str, pa.Array] | None:
    """PyArrow reads a piece unless it has damaged lines, lists, or columns of mixed types."""
    if arrow.matches(lines.strings(), r"^\s*[^\s{]|\[|(\{[^{]*){32}").any():  # deep nesting would crash it
        return None
    with contextlib.suppress(pa.ArrowException, KeyError):
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines.content) + 1)
        table = pyarrow.json.read_json(pa.BufferReader(lines.content), options)
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        if len(table) == count:
            return {name: arrow.joined(table.column(name)) for name in table.column_names}
    return None
