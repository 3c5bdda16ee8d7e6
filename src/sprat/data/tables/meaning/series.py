"""Whether a table is a series: then its rows resemble their neighbours in time."""

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence, hints
from sprat.data.tables.meaning.survey import Survey

FEWEST_ROWS = 40
_BLOCK = 8
_FEWEST_LEVELS = 10
_FIRST_COLUMNS = 8
_SIGNS = (0.2, 0.49, np.inf), (0.5, 0.6, 0.3), (0.3, 0.3, 0.3), (0.3, 0.0, 0.1)
"""A roughness, the share of inputs that stay below it, and the roughness of the label that is then enough."""


def find(
    survey: Survey, times: Array | None, ids: list[str], categories: list[str]
) -> tuple[bool, Array | None]:
    """Whether the rows are a series, and their order: by the clock, the calendar, the file or a count."""
    orders = [] if times is None else [(_order_of(times), True)]
    if len(calendar := _calendar(survey)) > 1:
        keys = [survey.column(calendar[place]) for place in sorted(calendar, reverse=True)]
        orders.append((np.lexsort(keys), True))
    if survey.swept and not orders:
        return False, None
    orders.append((None, False))
    orders += [(_order_of(survey.column(name)), False) for name in filter(survey.has_numbers, ids[:2])]
    orders += [(_order_of(survey.column(name)), False) for name in _odometers(survey)]
    in_blocks = [name for name in categories if np.count_nonzero(survey.steps(name)) < _FEWEST_LEVELS]
    for order, has_clock in orders:
        if _is_series(survey, order, has_clock, [] if has_clock else in_blocks):
            return True, order
    return times is not None and _take_turns(survey, times, orders[0][0], categories), orders[0][0]


def _take_turns(survey: Survey, times: Array, order: Array | None, categories: list[str]) -> bool:
    """Whether each shop or station is a series of its own, and they share their times."""
    rows = _first_rows(survey, order)
    if np.count_nonzero(np.diff(times[rows])) > 0.7 * len(rows):
        return False
    return any(
        _drifts(survey, rows[survey.column(name)[rows].argsort(kind="stable")], True, [name])
        for name in categories[:3]
        if _BLOCK * len(survey.data.texts[name].values) <= len(rows)
    )


def _first_rows(survey: Survey, order: Array | None) -> Array:
    return np.arange(min(survey.count, evidence.MOST_ROWS)) if order is None else order[: evidence.MOST_ROWS]


def _calendar(survey: Survey) -> dict[int, str]:
    """By their names, or a month between a year and a day, under any names."""
    found = {place: name for name in survey.inputs if (place := hints.calendar_place(name)) is not None}
    names = survey.inputs[:_FIRST_COLUMNS]
    if len(found) > 1 or not len(survey.rows):
        return found
    for three in zip(names, names[1:], names[2:], strict=False):
        month, day, year = sorted(three, key=lambda name: survey.values(name).max())
        if all(
            survey.is_whole(name)
            and least <= survey.values(name).min()
            and low <= survey.values(name).max() <= high
            for name, least, low, high in ((year, 1900, 1900, 2100), (month, 1, 2, 12), (day, 1, 30, 31))
        ):
            return {0: year, 1: month, 2: day}
    return found


def _odometers(survey: Survey) -> list[str]:
    """Columns that are spread evenly and hardly repeat, and along which half of the others wander."""
    if len(survey.rows) < FEWEST_ROWS or len(survey.inputs) < 3:
        return []
    x, names = survey.measurements(survey.rows[evidence.some_of(len(survey.rows), 1000)])

    def is_odometer(place: int) -> bool:
        order = x[:, place].argsort()
        quarters = np.diff(x[order[np.linspace(0, len(x) - 1, 5).astype(int)], place])
        if quarters.max() >= 2 * quarters.min() or np.mean(np.diff(x[order, place]) == 0) > 0.1:
            return False
        rest = _beyond(x[order], x[order, place, None])
        # A walk's squared steps grow as their lag does. A curve's grow faster, and those of noise do not.
        rough = np.array([evidence.roughness(rest, lag=lag) for lag in (1, 3, 9)])
        wanders = (
            (rough[0] < 0.2) & (rough[1:] > 1.6 * rough[:-1]).all(0) & (rough[1:] < 4 * rough[:-1]).all(0)
        )
        return bool(wanders.sum() >= max(2, (len(names) - 1) // 2))

    return [name for place, name in enumerate(names[:_FIRST_COLUMNS]) if is_odometer(place)][:1]


def _order_of(times: Array) -> Array | None:
    """The rows by their time, or None if that is the file's order. Unreadable times follow the row before."""
    if not (times[1:] < times[:-1]).any():
        return None
    known = np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(len(times))))
    return np.argsort(times[known], kind="stable")


def _is_series(survey: Survey, order: Array | None, has_clock: bool, categories: list[str]) -> bool:
    """With a clock, any drift in both the inputs and the label is enough. Without one, it must be plain."""
    if _drifts(survey, _first_rows(survey, order), has_clock, categories):
        return True
    if not has_clock or survey.count <= evidence.MOST_ROWS:
        return False
    rows = evidence.some_of(survey.count, evidence.MOST_ROWS)  # for a drift too slow for the first rows
    return _drifts(survey, rows if order is None else order[rows], has_clock, categories)


def _drifts(survey: Survey, rows: Array, has_clock: bool, categories: list[str]) -> bool:
    """Beyond what the `categories` explain, by which the rows are grouped."""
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
    x, own_label = evidence.within(x[:, ~is_code], classes), label
    for codes in (survey.column(name)[rows] for name in categories):
        x, label = evidence.within(x, codes), evidence.within(label, codes)
    x = _beyond(x, evidence.within(keys[:, is_sorted], classes))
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
    partners = np.arange(len(x)) - 1, np.random.default_rng(0).permutation(len(x))
    is_near, by_chance = (((x - x[others]) ** 2).mean(1) < 0.2 for others in partners)
    differs, at_all = ((label != label[others]).any(1) for others in partners)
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
