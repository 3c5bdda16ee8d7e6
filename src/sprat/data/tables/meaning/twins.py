"""Columns that give the label away."""

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence, hints
from sprat.data.tables.meaning.clocks import avoids_ties
from sprat.data.tables.meaning.survey import Survey
from sprat.data.tables.reading import cells

_FEWEST_ROWS = 20
_STRAYS = 0.03


def twins(survey: Survey, names: list[str]) -> list[str]:
    """A twin is a function of the label, and the label of it. Flags for each class are so together."""
    if survey.labels is None or len(survey.rows) < _FEWEST_ROWS:
        return []
    if (classes := survey.classes(survey.rows)) is None:
        target = survey.labels.y[survey.rows]
        found = [n for n in names if not survey.is_text(n) and _rises_with(survey.values(n), target)]
        return found if set(survey.inputs) - set(found) else []
    if not 0 < classes.max() < len(classes) / 3:
        return []
    one_class = np.flatnonzero(classes == np.bincount(classes).argmax())[:256]
    steady = [
        n
        for n in names
        if np.unique(survey.values(n)[one_class], return_counts=True)[1].max() > 0.9 * len(one_class)
    ]
    codes = {name: evidence.numbered(survey.values(name)) for name in steady}
    given = {
        n: own
        for n, own in codes.items()
        if 0 < own.max() <= 2 * classes.max() and _is_function(own, classes)
    }
    found = [name for name, own in given.items() if _is_function(classes, own)]
    flags = [name for name, own in given.items() if own.max() == 1 and name not in found]
    if flags and _is_function(classes, np.unique([given[n] for n in flags], False, True, axis=1)[1].ravel()):
        found += flags
    has_others = set(survey.inputs) - set(found) or (survey.window is None and set(names) - set(found))
    return found if has_others else []


def _is_function(codes: Array, of: Array) -> bool:
    """A few rows may stray, but few beside those that are not of the commonest code."""
    strays = 1 - evidence.follows(codes, of)
    return bool(strays <= _STRAYS * (1 - np.bincount(codes).max() / len(codes)))


def _rises_with(values: Array, target: Array) -> bool:
    """Or falls: the same quantity in another unit, or its logarithm."""
    known = np.isfinite(values)
    if known.sum() < _FEWEST_ROWS or min(len(np.unique(own[known])) for own in (values, target)) < 8:
        return False
    a, b = (evidence.ranks(own[known]) for own in (values, target))
    return bool(abs(np.corrcoef(a, b)[0, 1]) > 0.9999)


def ids(survey: Survey, names: list[str]) -> list[str]:
    """Whole numbers that never repeat where measurements would, or that were issued class by class."""
    classes = survey.classes(survey.rows)

    def is_id(name: str) -> bool:
        values = survey.values(name)
        is_named = hints.is_id_name(name) or hints.core(name) in hints.PEOPLE | hints.RECORDINGS
        if survey.is_text(name):
            return is_named and (survey.window is not None or 2 * len(np.unique(values)) > len(values))
        if len(values) < 2 or not survey.is_whole(name) or len(np.unique(values)) < 0.9 * len(values):
            return False
        is_serial = hints.core(name) in hints.COUNTERS or not (hints.core(name) or name.isdigit())
        if is_serial or (name == "0" and survey.found.has_header):  # as a data frame's index is written
            return True
        is_rising = len(values) >= 100 and bool((np.diff(values) > 0).all())
        if is_rising and hints.SERIAL_WORDS.intersection(cells.words(name)):
            return True
        if survey.window is not None or survey.inputs == [name]:
            return False
        in_order = None if classes is None else classes[values.argsort()]
        is_issued = in_order is not None and 0 < np.count_nonzero(np.diff(in_order)) == in_order.max()
        return avoids_ties(values) or bool(is_issued and len(values) >= 2 * _FEWEST_ROWS)

    found = [name for name in names if is_id(name)]
    return found if set(survey.inputs) - set(found) or len(found) < 2 else found[:1]
