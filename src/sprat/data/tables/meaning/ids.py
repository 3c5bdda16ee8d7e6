"""Columns that number the rows, and what tells them from whole-numbered amounts."""

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence, hints
from sprat.data.tables.meaning.clocks import avoids_ties
from sprat.data.tables.meaning.survey import Survey
from sprat.data.tables.reading import cells

_FEWEST_ROWS = 40


def ids(survey: Survey, names: list[str]) -> list[str]:
    """Whole numbers that never repeat where measurements would, or that were issued class by class."""
    found = [name for name in names if _is_id(survey, name)]
    return found if set(survey.inputs) - set(found) else found[:1]


def _is_id(survey: Survey, name: str) -> bool:
    values, is_log = survey.values(name), survey.window is not None
    if survey.is_text(name):
        return hints.is_unit_name(name) and (is_log or 2 * len(np.unique(values)) > len(values))
    if len(values) < 2 or not survey.is_whole(name) or len(np.unique(values)) < 0.9 * len(values):
        return False
    if hints.is_counter_name(name) or (name == "0" and survey.found.has_header):  # as a frame's index is
        return True
    is_rising = bool((np.diff(values) > 0).all())
    if is_rising and len(values) >= 100 and hints.SERIAL_WORDS.intersection(cells.words(name)):
        return True
    if is_log or survey.inputs == [name]:
        return False
    if avoids_ties(values):
        return True
    known = np.isfinite(values)
    if (classes := survey.classes(survey.rows[known])) is None or len(classes) < _FEWEST_ROWS:
        return False
    order = values[known].argsort()
    borders = np.flatnonzero(np.diff(classes[order])) + 1
    if not 0 < len(borders) == classes.max():
        return False
    return name not in survey.inputs or _were_issued(name, values[known][order], borders, is_rising)


def _were_issued(name: str, values: Array, borders: Array, is_rising: bool) -> bool:
    """Of sorted numbers, in which each class has a range of its own. `borders` are the starts of those."""
    gaps, words = np.diff(values), set(cells.words(name))
    if hints.SERIAL_WORDS & words:
        return True
    if hints.AMOUNTS & words or values[0] < 0:
        return False
    if np.mean(gaps == 0) < 0.02 and not _are_drawn(gaps[gaps > 0]):
        return True
    ranges = [own for own in np.split(values, borders) if own[-1] > own[0]]
    if gaps.min() == 0 or not all(evidence.are_even((own - own[0]) / np.ptp(own), 1.8) for own in ranges):
        return False  # amounts tie, and thin out towards their ends
    if is_rising or gaps[borders - 1].min() > 12 * np.delete(gaps, borders - 1).mean():
        return True
    raise ValueError(
        f"The whole numbers in {name!r} never repeat, and alone decide the class. If they are an amount, "
        "list the column with the other inputs in columns=. If they are ids that were issued class by class, "
        "list the inputs without it."
    )


def _are_drawn(gaps: Array) -> bool:
    """Between draws of any smooth kind, a gap and the next differ by half of their sum on average.

    A counter's steps are more alike, and bursts of ids are less so.
    """
    contrasts = np.abs(np.diff(gaps)) / (gaps[1:] + gaps[:-1])
    return bool(abs(contrasts.mean() - 0.5) < 0.02 + 1 / len(contrasts) ** 0.5)
