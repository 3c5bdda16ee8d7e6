"""Time columns: which one to go by, and how it is written."""

import itertools
import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading.cells import DATE, WEEKDAY, is_date_or_time, number, words
from sprat.data.tables.reading.numbers import measure
from sprat.data.tables.reading.spool import sweep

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
DAY = 86_400.0
DATE_FILLERS = r"(?:(?:th|st|nd|rd)? |[-/.,])+"
"""What stands between the parts of a date."""

_ORDERS = (
    "Y m d",
    "d m Y",
    "m d Y",
    "d m y",
    "m d y",
    "y m d",
    "d b Y",
    "b d Y",
    "Y b d",
    "d b y",
    "b d y",
    "Y m",
    "b Y",
)
_DATE = rf"{WEEKDAY}(?P<date>{DATE})"
_FRACTION = r"(?:[.,:](?P<fraction>\d{1,18})\d*)?"
_TIMES = (
    rf"(?P<hours>\d\d?):(?P<minutes>\d\d)(?::(?P<seconds>\d\d){_FRACTION})?",
    rf"(?P<hours>\d\d?)[.-](?P<minutes>\d\d)[.-](?P<seconds>\d\d){_FRACTION}",
    r"(?P<minutes>\d\d?):(?P<seconds>\d\d)[.,](?P<fraction>\d{1,18})\d*",
)
_ZONE = r" ?(?P<half>[AaPp]\.?[Mm]\.?)? ?(?:Z|UTC|GMT)?(?:(?P<east>[-+]\d\d?):?(?P<east_minutes>\d\d)?)?"
_PATTERNS = [
    *(rf"^{_DATE}(?:[T _,]+{time}{_ZONE})?$" for time in _TIMES[:2]),
    *(rf"^{time}{_ZONE}$" for time in _TIMES),
]
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?")
_READABLE = 0.9


class Clock(NamedTuple):
    columns: tuple[str, ...]
    """One column, or a date and a time of day."""
    seconds: float | None = None
    """The length of its unit, if that is known."""
    formats: tuple[str, ...] | None = None
    """None for numbers. Else each order of day, month and year that the first cells allow."""
    pattern: str = ""
    """Takes a written time apart."""
    is_counter: bool = False
    """A count of rows shows gaps, but no rate."""
    is_iso: bool = False
    """Whether its first cells are in ISO 8601, without a zone."""

    @property
    def readings(self) -> int:
        return max(len(self.formats or ()), 1)


def settle(readings: Sequence[Array]) -> Array:
    """The reading of a whole column that leaves fewest cells unread, and in which least time passes."""

    def doubt(times: Array) -> tuple[int, float]:
        unread, travel = 0, 0.0
        for rows in sweep(times):
            unread += int(np.isnan(times[rows]).sum())
            travel += np.nansum(np.abs(np.diff(times[rows.start : rows.stop + 1])))
        return unread, travel

    return min(readings, key=doubt) if len(readings) > 1 else readings[0]


def choose_clock(times: dict[str, list[str]], counters: list[str]) -> Clock | None:
    """Of the time columns and their first cells, the finest, and of those one with a known unit."""
    found = []
    candidates: dict[tuple[str, ...], list[str]] = {(name,): cells for name, cells in times.items()}
    for (date, days), (time, hours) in itertools.permutations(list(times.items())[:4], 2):
        if number(days[0]) is None and number(hours[0]) is None:
            candidates[date, time] = [f"{day} {hour}" for day, hour in zip(days, hours, strict=False)]
    for columns, cells in candidates.items():
        cells = [cell for cell in cells[:200] if is_date_or_time(cell) or measure(cell)]
        if cells and (clock := _numeric(columns, cells) or _written(columns, cells)):
            merit = len(set(cells)), clock.seconds is not None, clock.formats is None, len(columns)
            found.append((merit, clock))
    if found:
        return max(found, key=lambda item: item[0])[1]
    return Clock((counters[0],), is_counter=True) if counters else None


def _numeric(columns: tuple[str, ...], cells: list[str]) -> Clock | None:
    found = [each for cell in cells if not is_date_or_time(cell) and (each := measure(cell))]
    if 2 * len(found) < len(cells):
        return None
    for word in words(f"{found[0].unit} {columns[0]}"):
        if word in SECONDS:
            return Clock(columns, SECONDS[word])
    first, last = (number(each.numeral) or 0 for each in (found[0], found[-1]))
    for seconds in (1.0, 1e-3, 1e-6, 1e-9):
        if 1e9 < first * seconds < 3e9:  # Unix time, in this century
            return Clock(columns, seconds)
    # A spreadsheet counts days from 1900. As seconds since midnight, these would come at over 1 kHz.
    is_serial = 36_526 < first < 73_050 and 0 < abs(last - first) < 9e-4 * (len(found) - 1)
    return Clock(columns, DAY if is_serial else None)


def _written(columns: tuple[str, ...], cells: list[str]) -> Clock | None:
    for pattern in _PATTERNS:
        found = [each.groupdict() for cell in cells if (each := re.match(pattern, cell))]
        if len(found) < _READABLE * len(cells):
            continue
        if "date" not in found[0]:
            return Clock(columns, 1.0, (), pattern)
        dates = [re.sub(DATE_FILLERS, " ", each["date"]) for each in found]
        if not _are_times_of_day(cells) and (formats := _formats(list(dict.fromkeys(dates)))):
            is_iso = len(columns) == 1 and all(map(_ISO.fullmatch, cells))
            return Clock(columns, 1.0, formats, pattern, is_iso=is_iso)
    return None


def _are_times_of_day(cells: list[str]) -> bool:
    """In times such as 10.11.12 the last part changes most often, and in dates it does not."""
    if not all(re.fullmatch(r"\d\d?\.\d\d\.\d\d", cell) for cell in cells):
        return False
    return len({cell[-2:] for cell in cells}) > len({cell[:2] for cell in cells})


def _formats(dates: list[str]) -> tuple[str, ...]:
    def fits(date: str, form: str) -> bool:
        try:  # PyArrow takes a month's whole name for %b too
            return bool(datetime.strptime(re.sub("(?<=[A-Za-z]{3})[a-z]+", "", date), form))
        except ValueError:
            return False

    forms = ["%" + order.replace(" ", " %") for order in _ORDERS]
    sample = dates[:: len(dates) // 20 + 1]
    return tuple(
        form for form in forms if sum(fits(date, form) for date in sample) >= _READABLE * len(sample)
    )
