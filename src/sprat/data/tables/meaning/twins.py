"""Columns that give the label away."""

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence
from sprat.data.tables.meaning.survey import Survey
from sprat.data.tables.reading import cells

_FEWEST_ROWS = 20
_STRAYS = 0.03
_BANDS = 6  # of a target, by which its rows are compared


def twins(survey: Survey, names: list[str]) -> list[str]:
    """A twin is a function of the label, and the label of it. Flags for each class are so together."""
    if survey.labels is None or len(survey.rows) < _FEWEST_ROWS:
        return []
    if (classes := survey.classes(survey.rows)) is None:
        return _twins_of_a_target(survey, names, survey.labels.y[survey.rows])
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
    if flags:
        together = np.unique([given[name] for name in flags], return_inverse=True, axis=1)[1].ravel()
        found += flags if _is_function(classes, together) else []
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


def _twins_of_a_target(survey: Survey, names: list[str], target: Array) -> list[str]:
    """A column that rises with the target was computed from it, or the target from the column."""
    rising = [n for n in names if not survey.is_text(n) and _rises_with(survey.values(n), target)]
    if not rising or not any(n not in rising and np.ptp(survey.values(n)) != 0 for n in survey.inputs):
        return []
    x, measured = survey.measurements(survey.rows)
    bands = evidence.numbered(evidence.ranks(target) * _BANDS // len(target))
    signs = [evidence.likeness(x[:, [name not in rising for name in measured]], bands)]
    for name in filter(survey.is_text, names):
        signs.append(evidence.likeness(survey.outcomes(survey.rows), evidence.numbered(survey.values(name))))
    if any(sign.is_ordered is not None for sign in signs):  # the target has other causes
        return rising
    others = [survey.values(name) for name in measured if name not in rising]
    return [name for name in rising if name not in survey.inputs or _restates(survey, name, target, others)]


def _restates(survey: Survey, name: str, target: Array, others: list[Array]) -> bool:
    """Of a column that is all there is to learn the target from."""
    is_known = np.isfinite(survey.values(name))
    values, target = survey.values(name)[is_known], target[is_known].astype(np.float64)
    levels, target_levels = len(np.unique(values)), len(np.unique(target))
    own_words, target_words = ({w for w in cells.words(n) if len(w) > 2} for n in (name, survey.label or ""))
    is_rounded, is_target_rounded = _is_rounded(values), _is_rounded(target)
    if own_words & target_words or levels < 0.95 * target_levels or (is_target_rounded and not is_rounded):
        return True
    # Rounding a twin would make equal values of different targets.
    is_plugged_in = is_rounded and not is_target_rounded and target_levels == levels <= len(values) - 5
    is_one_of_many = any(_are_alike(values, own) and not _are_alike(target, own) for own in others)
    if is_plugged_in or is_one_of_many:
        return False
    raise ValueError(
        f"{name!r} and the target rise or fall together without any noise, and no other column tells the "
        f"target. If the target follows from it, list it with the other inputs in columns=. If it only "
        "restates the target, list the inputs without it."
    )


def _is_rounded(values: Array) -> bool:
    """Whether they use every value of their last decimal, as readings do and results of a formula do not."""
    for digits in range(7):
        scaled = values * 10**digits
        if np.abs(scaled).max() > 2**20:  # float32 shows no further digit
            break
        if (np.abs(scaled - scaled.round()) <= np.abs(scaled) * 2**-22).all():
            return bool(np.gcd.reduce(np.diff(scaled.round().astype(np.int64))) == 1)
    return False


def _are_alike(these: Array, those: Array) -> bool:
    """Whether they could be draws of one kind."""
    those = np.sort(those[np.isfinite(those)])
    return len(those) > 0 and evidence.are_even(np.searchsorted(those, these) / len(those), 2.5)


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
