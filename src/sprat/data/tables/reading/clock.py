"""Time columns: which one to go by, and how it is written."""

import contextlib
import itertools
import re
from datetime import datetime
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading.cells import is_date_or_time, number, words
from sprat.data.tables.reading.engine import connect, literal
from sprat.data.tables.reading.grid import Grid

SECONDS = {
    word: seconds
    for seconds, spellings in {
        1.0: "s sec secs second seconds",
        1e-3: "ms msec millis milliseconds",
        1e-6: "us usec micros microseconds",
        1e-9: "ns nanos nanoseconds",
        60.0: "min minutes",
    }.items()
    for word in spellings.split()
}
DATES = "%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y", "%d/%m/%y"
TIMES = (
    "%H:%M:%S",
    "%H:%M:%S.%f",
    "%H:%M:%S:%f",
    "%H:%M",
    "%H.%M.%S",
    "%H.%M.%S.%f",
    "%I:%M:%S %p",
    "%I:%M %p",
)
FORMATS = [
    *(date + between + time for date in (*DATES, "%d %b %Y") for between in " T" for time in TIMES),
    *DATES,
    *TIMES,
    "%M:%S.%f",
]
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:[\d.]+)? ?(Z|(?P<zone>UTC|[-+][\d:]+))?)?")


class Clock(NamedTuple):
    columns: tuple[str, ...]
    """One column, or a date and a time of day."""
    seconds: float | None = None
    """The length of its unit, if that is known."""
    formats: tuple[str, ...] | None = None
    """None for numbers, and empty for ISO 8601."""
    has_zone: bool = False
    is_counter: bool = False
    """A count of rows shows gaps, but no rate."""

    def read(self, grid: Grid, columns: list[int]) -> Array:
        """Each row's time, in seconds if the unit is known. It is NaN where it cannot be read."""
        if self.formats is None:
            times = grid.numbers(columns, np.float64)[:, 0]
            return np.where(np.isinf(times), np.nan, times * (self.seconds or 1))
        if len(columns) == 1 and not self.formats and (moments := grid.moments(columns[0])) is not None:
            return _seconds(moments)
        codes, texts = grid.texts(columns[0])
        if len(columns) > 1:
            others, hours = grid.texts(columns[1])
            pairs = zip(codes.tolist(), others.tolist(), strict=True)
            codes, texts = np.arange(len(codes)), [f"{texts[a].strip()} {hours[b].strip()}" for a, b in pairs]
        return self._parse(texts).take(codes)

    def _parse(self, texts: list[str]) -> Array:
        """NumPy reads plain ISO 8601 five times as fast as DuckDB, but nothing else."""
        if not self.formats and not self.has_zone:
            with contextlib.suppress(ValueError):
                return _seconds(np.array([text.strip(" \tZ") for text in texts], "datetime64[us]"))
        if self.formats:
            time = f"epoch(try_strptime(cell, [{', '.join(map(literal, self.formats))}]))"
        else:  # without an offset the time is taken as UTC, whatever zone this computer is in
            zoned, plain = (f"epoch_us(try_cast(cell AS {kind}))" for kind in ("TIMESTAMPTZ", "TIMESTAMP"))
            time = rf"if(regexp_matches(cell, ':[\d.]+ ?[-+]\d'), {zoned}, {plain}) / 1e6"
        query = f"SELECT {time} AS time FROM (SELECT trim(unnest(string_split(?, chr(0)))) AS cell)"
        with connect() as connection:
            return np.ma.filled(connection.execute(query, ["\0".join(texts)]).fetchnumpy()["time"], np.nan)


def _seconds(moments: Array) -> Array:
    return np.asarray((moments - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def choose_clock(times: dict[str, list[str]], counters: list[str]) -> Clock | None:
    """Of the time columns and their first cells, the finest, and of those one with a known unit."""
    found = []
    candidates: dict[tuple[str, ...], list[str]] = {(name,): cells for name, cells in times.items()}
    for (date, days), (time, hours) in itertools.permutations(list(times.items())[:4], 2):
        if number(days[0]) is None and number(hours[0]) is None:
            candidates[date, time] = [f"{day} {hour}" for day, hour in zip(days, hours, strict=False)]
    for columns, cells in candidates.items():
        cells = [cell for cell in cells[:200] if is_date_or_time(cell) or number(cell) is not None]
        if cells and (clock := _numeric(columns, cells) or _written(columns, cells)):
            found.append(((len(set(cells)), clock.seconds is not None, clock.formats is None), clock))
    if found:
        return max(found, key=lambda item: item[0])[1]
    return Clock((counters[0],), is_counter=True) if counters else None


def _numeric(columns: tuple[str, ...], cells: list[str]) -> Clock | None:
    values = [value for cell in cells if (value := number(cell)) is not None]
    if 2 * len(values) < len(cells):
        return None
    for word in words(columns[0]):
        if word in SECONDS:
            return Clock(columns, SECONDS[word])
    for seconds in (1.0, 1e-3, 1e-6, 1e-9):
        if 1e9 < values[0] * seconds < 3e9:  # Unix time, in this century
            return Clock(columns, seconds)
    return Clock(columns)


def _written(columns: tuple[str, ...], cells: list[str]) -> Clock | None:
    if iso := _ISO.fullmatch(cells[-1]):
        return Clock(columns, 1.0, (), has_zone=bool(iso["zone"]))
    travel = {}
    for form in FORMATS:
        with contextlib.suppress(ValueError):
            moments = [datetime.strptime(cell, form) for cell in cells]
            travel[form] = sum(abs((b - a).total_seconds()) for a, b in itertools.pairwise(moments))
    # Where day and month could be either, the reading in which less time passes is tried first.
    return Clock(columns, 1.0, tuple(sorted(travel, key=travel.__getitem__))) if travel else None
