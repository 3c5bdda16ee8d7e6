"""The lines of a serial monitor's capture as a grid."""

import numpy as np

from sprat.data.tables.reading import arrow
from sprat.data.tables.reading.dialect import Dialect
from sprat.data.tables.reading.grid import Grid
from sprat.data.tables.reading.lines import Lines

_NOTHING = r"^([\d:. -]*>|\[[\d:. -]*\])?[-=*_\s]*($|# |// )"  # a monitor stamps empty lines too
_FAULT = " is not written as the other lines are. Mend or remove it."


def capture_grid(lines: Lines, dialect: Dialect) -> Grid:
    """A row is a run of lines, one for each pattern. Empty lines and comments may lie between them."""
    if dialect.is_quoted:
        lines.set(lines.content.replace(b'"', b""))
    filled = np.flatnonzero(~arrow.matches(lines.strings(), _NOTHING))
    strings = arrow.take(lines.strings(), filled)
    found = [arrow.compute.extract_regex(strings, pattern) for pattern in dialect.patterns]
    fits = np.array([arrow.to_mask(values.is_valid()) for values in found])
    files, starts = lines.origins.locate(filled)[0], np.arange(len(filled) - len(found) + 1)
    for step, fit in enumerate(fits):
        starts = starts[fit[starts + step] & (files[starts + step] == files[starts])]
    is_used = np.zeros(len(filled), bool)
    columns = []
    for step, values in enumerate(found):
        is_used[starts + step] = True
        columns += arrow.take(values, starts + step).flatten()
    lines.faults |= dict.fromkeys(filled[~is_used].tolist(), _FAULT)
    grid = Grid.of(dict(enumerate(columns)), lines.origins.of_rows(filled[starts]), dialect.decimal)
    grid.damage = lines.damage(filled[starts])
    return grid
