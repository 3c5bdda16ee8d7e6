"""Logs in which sensors, tags or animals take turns on the rows."""

import numpy as np

from sprat.data.tables.meaning import evidence, hints
from sprat.data.tables.meaning.clocks import direction
from sprat.data.tables.meaning.survey import Survey
from sprat.data.tables.meaning.units import as_text
from sprat.data.tables.reading import cells


def turns(survey: Survey, names: list[str]) -> list[str]:
    """In a log, a few values that keep changing, and whose rows differ as those of sensors do."""
    if survey.window is None or survey.count < 16:
        return []
    rows = np.arange(min(survey.count, evidence.MOST_ROWS))
    for name in [name for name in names if survey.is_text(name) or survey.is_whole(name)]:
        codes = evidence.numbered(survey.leading(name))
        if not 0 < codes.max() < min(16, len(codes) / 8) or np.mean(np.diff(codes) != 0) < 0.25:
            continue
        waits = np.concatenate([np.diff(np.flatnonzero(codes == code)) for code in range(codes.max() + 1)])
        is_regular = np.mean(waits == codes.max() + 1) > 0.9
        x, others = survey.measurements(rows)
        x = x[:, [other != name for other in others]]
        differs = evidence.likeness(x, codes).mean > 0.3
        times = x.T if survey.data.times is None else survey.data.times[None, rows]
        shares_time = any(direction(steps) and 0.4 < np.mean(steps == 0) < 0.95 for steps in np.diff(times))
        is_tag = survey.is_text(name) or bool(hints.SENSORS.intersection(cells.words(name)))
        is_numbered_sensor = is_regular and (differs or shares_time) and x.size > 0
        if is_numbered_sensor or (is_tag and (is_regular or differs)):
            survey.units[name] = as_text(survey, name)
            return [name]
    return []


def are_apart(survey: Survey, name: str) -> bool:
    """Whether those that take turns are units with their own labels, and not sensors on one."""
    if survey.labels is None:
        return False
    if hints.core(name) in hints.PEOPLE:
        return True
    y, codes = survey.labels.y[: evidence.MOST_ROWS], survey.leading(name)
    own = y[codes == codes[0]]
    changes, own_changes = np.mean(y[1:] != y[:-1]), np.mean(own[1:] != own[:-1])
    return bool(changes > 0.1 + own_changes / 2 or changes > 0.9)
