"""Columns that tell when: a clock steps one way, about evenly."""

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence, hints
from sprat.data.tables.meaning.columns import Columns, is_axis_name
from sprat.data.tables.meaning.survey import Survey
from sprat.data.tables.reading import cells

_FEWEST_STEPS = 7
_STRIDE = 16


def direction(steps: Array) -> int:
    """1 or -1 if nearly all steps that move go that way, and else 0."""
    ups, downs = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return 1 if ups > 4 * downs else -1 if downs > 4 * ups else 0


def pace(steps: Array, least_moving: float) -> float:
    """The usual step of a clock, or 0. Sorted measurements step unevenly, and curves change their pace."""
    way = direction(steps)
    moves = steps[steps * way > 0] * way
    if len(moves) < max(_FEWEST_STEPS, least_moving * len(steps)):
        return 0.0
    low, usual, high = np.quantile(moves, (0.1, 0.5, 0.9))
    is_exact = high < 1.2 * low
    if not is_exact and (
        len(moves) < 2 * _STRIDE or high > 8 * low or len(moves) < 0.95 * np.count_nonzero(steps)
    ):
        return 0.0
    strides = [
        part.mean() for part in np.array_split(np.minimum(moves, 2 * high), min(len(moves) // _STRIDE + 1, 8))
    ]
    return way * float(usual) if is_exact or max(strides) < 1.5 * min(strides) else 0.0


def is_unix(values: Array) -> bool:
    """Whether they are seconds since 1970, or finer units, of this century."""
    low, high = np.quantile(values, (0.05, 0.95)) if len(values) else (0, 0)
    return any(1e9 < low / scale <= high / scale < 3e9 for scale in (1, 1e3, 1e6, 1e9))


def written_times(found: Columns, names: list[str]) -> list[str]:
    firsts = {name: found.cells[name][:50] for name in names if found.numbers(name) is None}
    return [name for name, own in firsts.items() if 2 * sum(map(cells.is_date_or_time, own)) > len(own)]


def named_clocks(found: Columns, names: list[str]) -> list[str]:
    def is_clock(name: str, values: Array) -> bool:
        if not hints.is_time_name(name):
            return (
                values[0] > 1e9 and len(values) > 1 and is_unix(values) and pace(np.diff(values), 0.05) != 0
            )
        words, steps = cells.words(name), np.diff(values)
        is_stamp = "".join(words).startswith(("timestamp", "datetime")) or {"date", "timestamp"} & set(words)
        return bool(is_stamp or direction(steps) > 0 or pace(steps, 0.05) or is_unix(values))

    return [
        n for n in names if (values := found.numbers(n)) is not None and len(values) and is_clock(n, values)
    ]


def is_duration(found: Columns, name: str) -> bool:
    """A table may be sorted by one, so that it rises as a clock does, but unevenly."""
    values = found.numbers(name) if hints.is_duration_name(name) else None
    return values is not None and not is_unix(values) and not pace(np.diff(values), 0.9)


def named_counters(found: Columns, names: list[str]) -> list[str]:
    def counts(name: str, values: Array) -> bool:
        is_rising = hints.is_counter_name(name) and direction(np.diff(values)) > 0 and not (values % 1).any()
        return is_rising and len(np.unique(values)) > (0.95 if hints.is_id_name(name) else 0.5) * len(values)

    with np.errstate(invalid="ignore"):
        return [n for n in names if (values := found.numbers(n)) is not None and counts(n, values)]


def _even_steppers(survey: Survey, names: list[str]) -> dict[str, float]:
    """Where all numbers step evenly, or their names say so, they are measurements."""

    def step_of(name: str) -> float:
        if survey.is_text(name) or is_axis_name(name, survey.found.names):
            return 0.0
        if survey.has_clock and hints.MEASURES.intersection(cells.words(name)):
            return 0.0
        steps = survey.steps(name)
        if np.isnan(survey.leading(name)).mean() > 0.1 or not (step := pace(steps, least_moving)):
            return 0.0
        if survey.window is None and np.count_nonzero(steps * step < 0) > 2:
            return 0.0  # a table's hour, or an engine's cycle
        last = np.diff(survey.column(name)[-evidence.MOST_ROWS :].astype(np.float64))
        return step if survey.count <= evidence.MOST_ROWS or pace(last, least_moving) else 0.0

    least_moving = 0.9 if survey.window is None else 0.05  # in a log, a clock may be coarser than the rate
    paces = {name: step for name in names if (step := step_of(name))}
    if paces and any(name not in paces and survey.steps(name).any() for name in survey.inputs):
        return paces
    return {}


def counters(survey: Survey, names: list[str]) -> list[str]:
    paces = _even_steppers(survey, names)
    strides = range(1, 10) if survey.window is None else [1]
    return [n for n, step in paces.items() if step in strides and np.mean(survey.steps(n) == step) > 0.8]


def even_clocks(survey: Survey, names: list[str]) -> list[str]:
    """Beside a clock, a ramp of fractions is taken for a measurement unless its name has a unit of time."""
    return [
        name
        for name in _even_steppers(survey, names)
        if not survey.has_clock or survey.is_whole(name) or hints.CLOCKS.intersection(cells.words(name)[1:])
    ]


def shuffled_clocks(survey: Survey, names: list[str]) -> list[str]:
    def is_clock(values: Array, name: str) -> bool:
        values = values[np.isfinite(values)]
        if is_unix(values):
            return bool(np.ptp(values) < 0.6 * values.min() and 2 * len(np.unique(values)) > len(values))
        may_be = hints.is_time_name(name) or not (survey.is_whole(name) or direction(survey.steps(name)))
        return may_be and avoids_ties(values)

    found = [name for name in names if not survey.is_text(name) and is_clock(survey.values(name), name)]
    return found if len(found) <= 2 and set(survey.inputs) - set(found) else []  # else a planned experiment


def avoids_ties(values: Array) -> bool:
    """Whether no two are equal, though they lie so densely that many measurements would be."""
    gaps = np.diff(np.sort(values))
    return len(gaps) > 0 and gaps.min() > 0 and bool(len(gaps) * gaps.min() > 25 * np.median(gaps))
