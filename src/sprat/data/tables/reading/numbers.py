"""Columns of numbers as people write them."""

import re

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading import cells

_WITH_UNIT = re.compile(r"(?:[\d:.]+ -> )?([$€£¥(]|[^\W\d]\w* ?[:=]|) ?(-?\d[\d.,]*)\s?([^\d]{0,8})")


def as_numbers(column: list[str]) -> Array | None:
    """A few strays leave a column numeric, so that they are reported and not made into categories."""
    try:
        if "_" not in "".join(column):
            return np.fromiter(map(float, column), np.float64, len(column))
    except ValueError:
        pass
    read = {cell: cells.number(cell) for cell in set(column)}
    values = np.array([value for cell in column if (value := read[cell]) is not None])
    strays = sum(value is None for value in read.values())
    if len(values) >= 0.9 * len(column) or len(read) - strays >= 4 * strays + (len(column) > 20):
        return values
    if len(read) - strays > 12 and 3 * np.count_nonzero(values % 1) > len(column):
        return values
    measures = [found for cell in read if (found := _WITH_UNIT.fullmatch(cell))]
    if len(measures) > max(0.9 * len(read), 12) and len({(m[1], m[3]) for m in measures}) == 1:
        return np.array([cells.number(found[2]) or 0.0 for found in measures])
    return None
