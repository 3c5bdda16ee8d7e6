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
        others = (n for n in survey.inputs if n not in found and np.ptp(survey.values(n)) != 0)
        return found if found and any(True for _ in others) else []
    if not 0 < classes.max() < len(classes) / 3:
        return []
    one_class = np.flatnonzero(classes == np.bincount(classes).argmax())[:256]
    given: dict[str, Array] = {}
    for name in names:
        values = _steady(survey, name, classes, one_class)
        if values is not None:
            codes = evidence.numbered(values)
            if 0 < codes.max() <= 2 * classes.max() and _is_function(codes, classes):
                given[name] = codes
    found = [name for name, own in given.items() if _is_function(classes, own)]
    flags = [name for name, own in given.items() if own.max() == 1 and name not in found]
    if flags and _is_function(classes, np.unique([given[n] for n in flags], False, True, axis=1)[1].ravel()):
        found += flags
    has_others = set(survey.inputs) - set(found) or (survey.window is None and set(names) - set(found))
    return found if has_others else []


def _steady(survey: Survey, name: str, classes: Array, one_class: Array) -> Array | None:
    """The values if they are steady in one class. A gap takes a value of its class, so it hides no twin."""
    values = survey.values(name)
    if survey.is_text(name) and "" in (texts := survey.data.texts[name].values):
        values = np.where(values == texts.index(""), np.nan, values)
    some = values[one_class][~np.isnan(values[one_class])]
    if len(some) and np.unique(some, return_counts=True)[1].max() <= 0.9 * len(some):
        return None
    is_known, usual = ~np.isnan(values), np.full(classes.max() + 1, np.nan)
    usual[classes[is_known]] = values[is_known]
    return np.where(is_known | (is_known.mean() < 0.5), values, usual[classes])


def _is_function(codes: Array, of: Array) -> bool:
    """A few rows may stray, but few beside those that are not of the commonest code."""
    strays = 1 - evidence.follows(codes, of)
    return bool(strays <= _STRAYS * (1 - np.bincount(codes).max() / len(codes)))


def _rises_with(values: Array, target: Array) -> bool:
    """Or falls: the same quantity in another unit, or its logarithm. A precise sensor has some noise."""
    known = np.isfinite(values)
    if known.sum() < _FEWEST_ROWS or min(len(np.unique(own[known])) for own in (values, target)) < 8:
        return False
    a, b = (evidence.ranks(own[known]) for own in (values, target))
    if abs(way := np.corrcoef(a, b)[0, 1]) < 0.999:
        return False
    b *= np.sign(way)
    return bool(np.mean(np.diff(b[np.lexsort([b, a])]) < 0) <= _STRAYS)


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
