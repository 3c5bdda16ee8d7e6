"""Whether a table is a series: then its rows resemble their neighbours in time."""

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence, hints
from sprat.data.tables.meaning.survey import Survey

FEWEST_ROWS = 40
_BLOCK = 8
_FEWEST_LEVELS = 10
_SIGNS = (0.2, 0.49, np.inf), (0.5, 0.6, 0.3), (0.3, 0.3, 0.3), (0.3, 0.0, 0.1)
"""A roughness, the share of inputs that stay below it, and the roughness of the label that is then enough."""


def find(survey: Survey, times: Array | None, ids: list[str]) -> tuple[bool, Array | None]:
    """Whether the rows are a series, and their order: by the clock, the calendar, the file or an id."""
    orders = [] if times is None else [(_order_of(times), True)]
    calendar = {place: name for name in survey.inputs if (place := hints.calendar_place(name)) is not None}
    if len(calendar) > 1:
        keys = [survey.column(calendar[place]) for place in sorted(calendar, reverse=True)]
        orders.append((np.lexsort(keys), True))
    orders.append((None, False))
    orders += [(_order_of(survey.column(name)), False) for name in filter(survey.has_numbers, ids[:2])]
    for order, has_clock in orders:
        if _is_series(survey, order, has_clock):
            return True, order
    return False, orders[0][0]


def _order_of(times: Array) -> Array | None:
    """The rows by their time, or None if that is the file's order. Unreadable times follow the row before."""
    if not (times[1:] < times[:-1]).any():
        return None
    known = np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(len(times))))
    return np.argsort(times[known], kind="stable")


def _is_series(survey: Survey, order: Array | None, has_clock: bool) -> bool:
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
    classes, label = survey.classes(rows), survey.outcomes(rows)
    keys = x if classes is not None else np.hstack([x, label])
    is_sorted = _is_sorted(keys, classes) & (not has_clock)
    # A few codes in blocks show only that the rows were grouped by them.
    is_code = np.count_nonzero(np.diff(np.sort(x, 0), axis=0), axis=0) < _FEWEST_LEVELS
    is_code &= (np.diff(x, axis=0) != 0).mean(0) < 0.15
    has_odometer = (is_sorted[: x.shape[1]] & ~is_code).any()
    x = _beyond(evidence.within(x[:, ~is_code], classes), evidence.within(keys[:, is_sorted], classes))
    own_label = label
    label = _beyond(label, keys[:, is_sorted]) if classes is None else label[:, label.var(0) > 0]
    if _repeats(x, own_label):
        return True
    inputs, sure = evidence.roughness(x), 1 - evidence.SURE / len(rows) ** 0.5
    label_roughness = evidence.roughness(label).mean() if label.size else 1.0
    for smooth, share, smooth_label in _SIGNS:
        count = np.count_nonzero(inputs < min(smooth, sure))
        is_enough = count > share * len(inputs) and (count > 1 or len(inputs) == 1 or label_roughness < 0.3)
        if is_enough and label_roughness < smooth_label:
            return True
    if not has_clock:  # a model could tell the time by the sorted column, and the label by the time
        wanders = classes is None or np.count_nonzero(np.diff(classes)) > 4 * classes.max() + 4
        return bool(has_odometer and wanders and label_roughness < (0.1 if classes is None else 0.15))
    blocks = np.arange(len(rows)) // _BLOCK  # which see through noise, and through several series in turn
    near, own = (evidence.likeness(each, blocks) for each in (x, label))
    do_drift = near.shares.max(initial=0) > max(0.1, evidence.SURE * near.chance)
    return bool(own.mean > (0.1 if do_drift else 0.5))


def _repeats(x: Array, label: Array) -> bool:
    """Whether many rows are nearly the row before, and then have its label, as repeated measurements do."""
    if not x.size or not label.size:
        return False
    x = x / x.std(0)
    is_near, by_chance = (((x - np.roll(x, lag, 0)) ** 2).mean(1) < 0.2 for lag in (1, len(x) // 3))
    differs, at_all = ((label != np.roll(label, lag, 0)).any(1) for lag in (1, len(x) // 3))
    expected = is_near.sum() * at_all.mean()
    return bool(
        is_near.mean() > 0.3 + by_chance.mean() and expected >= 8 and differs[is_near].sum() < expected / 5
    )


def _is_sorted(x: Array, classes: Array | None) -> Array:
    """For each column, whether it only rises or only falls within the classes."""
    kinds = np.zeros(len(x)) if classes is None else classes
    order = np.argsort(kinds, kind="stable")
    steps = np.diff(x[order], axis=0)[np.diff(kinds[order]) == 0]
    ups, downs = (steps > 0).sum(0), (steps < 0).sum(0)
    return np.asarray(20 * np.minimum(ups, downs) < np.maximum(ups, downs))


def _beyond(x: Array, keys: Array) -> Array:
    """The columns that have more to them than a smooth curve over the keys, without that curve."""
    if keys.size and x.size:
        basis = np.hstack([keys[:, :4] ** power for power in range(4)])
        x = x - basis @ np.linalg.lstsq(basis, x)[0]
    return x[:, x.var(0) > 0.02]
