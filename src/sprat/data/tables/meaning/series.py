"""Whether a table is a series: then its rows resemble their neighbours in time."""

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence
from sprat.data.tables.meaning.survey import Survey

FEWEST_ROWS = 40
_BLOCK = 8
_FEWEST_LEVELS = 10
_SIGNS = (0.2, 0.49, np.inf), (0.5, 0.6, 0.3), (0.3, 0.3, 0.3), (0.3, 0.0, 0.1)
"""A roughness, the share of inputs that stay below it, and the roughness of the label that is then enough."""


def order_of(times: Array | None) -> Array | None:
    """The rows by their time, or None if that is the file's order. Unreadable times follow the row before."""
    if times is None or not (times[1:] < times[:-1]).any():
        return None
    known = np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(len(times))))
    return np.argsort(times[known], kind="stable")


def is_series(survey: Survey, order: Array | None, has_clock: bool) -> bool:
    """With a clock, any drift in both the inputs and the label is enough. Without one, it must be plain."""
    rows = np.arange(min(survey.count, evidence.MOST_ROWS)) if order is None else order[: evidence.MOST_ROWS]
    if _drifts(survey, rows, has_clock):
        return True
    if not has_clock or survey.count <= evidence.MOST_ROWS:
        return False
    rows = evidence.some_of(
        survey.count, evidence.MOST_ROWS
    )  # for a drift that is slower than the first rows
    return _drifts(survey, rows if order is None else order[rows], has_clock)


def _drifts(survey: Survey, rows: Array, has_clock: bool) -> bool:
    if survey.labels is not None:
        rows = rows[~survey.labels.absent(rows)]
    x = survey.measurements(rows)[0]
    is_new = np.ones(len(rows), bool)
    is_new[1:] = np.diff(x, axis=0).any(1)  # a copy beside its original is no sign of a signal
    x, rows = x[is_new], rows[is_new]
    if len(rows) < FEWEST_ROWS:
        return False
    classes, outcomes = survey.classes(rows), survey.outcomes(rows)
    # A few codes in blocks show only that the rows were grouped by them.
    is_code = np.count_nonzero(np.diff(np.sort(x, 0), axis=0), axis=0) < _FEWEST_LEVELS
    is_code &= (np.diff(x, axis=0) != 0).mean(0) < 0.15
    if not has_clock:
        x, outcomes = _unsorted(x, outcomes, classes)
    x = evidence.within(x[:, ~is_code], classes)
    inputs, label = (evidence.roughness(each[:, each.var(0) > 0.02 * (each is x)]) for each in (x, outcomes))
    if not len(inputs):
        return False
    label_roughness, sure = label.mean() if len(label) else 1.0, 1 - evidence.SURE / len(rows) ** 0.5
    for smooth, share, smooth_label in _SIGNS:
        count = np.count_nonzero(inputs < min(smooth, sure))
        is_enough = count > share * len(inputs) and (count > 1 or len(inputs) == 1 or label_roughness < 0.3)
        if is_enough and label_roughness < smooth_label:
            return True
    if not has_clock:
        return False
    blocks = np.arange(len(rows)) // _BLOCK  # which see through noise, and through several series in turn
    near, own = (evidence.likeness(each, blocks) for each in (x, outcomes))
    return bool(own.mean > 0.1 and near.shares.max(initial=0) > max(0.1, evidence.SURE * near.chance))


def _unsorted(x: Array, outcomes: Array, classes: Array | None) -> tuple[Array, Array]:
    """Without what follows from a column by which the rows are sorted, as a whole or within each class."""
    keys = x if classes is not None else np.hstack([x, outcomes])
    kinds = np.zeros(len(x)) if classes is None else classes
    order = np.argsort(kinds, kind="stable")
    steps = np.diff(keys[order], axis=0)[np.diff(kinds[order]) == 0]
    ups, downs = (steps > 0).sum(0), (steps < 0).sum(0)
    if not (is_sorted := 20 * np.minimum(ups, downs) < np.maximum(ups, downs)).any():
        return x, outcomes
    terms = [keys[:, is_sorted][:, :4] ** power for power in range(4)]
    basis = evidence.within(np.hstack(terms), classes)
    x, rest = (each - basis @ np.linalg.lstsq(basis, each)[0] for each in (x, outcomes))
    return x, outcomes if classes is not None else rest[:, rest.var(0) > 0.02]
