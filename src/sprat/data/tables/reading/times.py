"""Written times as seconds."""

import numpy as np
import pyarrow as pa

from sprat.arrays import Array
from sprat.data.tables.reading import arrow
from sprat.data.tables.reading.clock import DATE_FILLERS, Clock
from sprat.data.tables.reading.grid import Grid, plain_numbers, seconds

_SPACE = arrow.from_texts([" "])[0]


def read_times(clock: Clock, grid: Grid, columns: list[int]) -> Array:
    """(rows, readings), with NaN where a time cannot be read."""
    if len(columns) == 1 and (moments := grid.moments(columns[0])) is not None:
        return np.repeat(moments[:, None], clock.readings, 1)
    cells = arrow.compute.binary_join_element_wise(
        *(arrow.compute.utf8_trim_whitespace(grid.strings(k)) for k in columns), _SPACE
    )
    codes, distinct = arrow.to_codes(cells)
    found = arrow.compute.extract_regex(distinct, clock.pattern)
    parts = {field.name: arrow.filled(part) for field, part in zip(found.type, found.flatten(), strict=True)}
    of_day = np.where(arrow.to_mask(found.is_valid()), _time_of_day(parts), np.nan)
    days = [_days(parts["date"], form) for form in clock.formats or ()] or [np.zeros(1)]
    return np.column_stack([day + of_day for day in days])[codes]


def _days(dates: pa.Array, form: str) -> Array:
    codes, distinct = arrow.to_codes(dates)
    plain = arrow.compute.replace_substring_regex(distinct, DATE_FILLERS, " ")
    return seconds(arrow.compute.strptime(plain, form, "s", error_is_null=True)).take(codes)


def _time_of_day(parts: dict[str, pa.Array]) -> Array:
    """In UTC. A time without an offset is taken as UTC, whatever zone this computer is in."""

    def part(name: str) -> Array:
        if name not in parts:
            return np.zeros(1)
        codes, distinct = arrow.to_codes(parts[name])
        return np.asarray(np.nan_to_num(plain_numbers(distinct, "."))[codes])

    codes, halves = arrow.to_codes(parts["half"])
    is_am, is_pm = (arrow.matches(halves, half)[codes] for half in ("^[Aa]", "^[Pp]"))
    hours = np.where(is_am | is_pm, part("hours") % 12 + 12 * is_pm, part("hours"))
    fraction = part("fraction") / 10 ** arrow.to_floats(arrow.compute.binary_length(parts["fraction"]))
    offset = 60 * part("east") + np.copysign(part("east_minutes"), part("east"))
    return np.asarray(3600 * hours + 60 * (part("minutes") - offset) + part("seconds") + fraction)
