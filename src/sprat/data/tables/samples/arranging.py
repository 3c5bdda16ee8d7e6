"""Putting a log's rows in the order of time, with one row for each moment."""

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import clocks, evidence
from sprat.data.tables.meaning.choice import Understood
from sprat.data.tables.meaning.schema import Turns
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.origins import Origins
from sprat.data.tables.reading.spool import Spool, changes, release, sweep


def _gathered(array: Array, rows: Array) -> Array:
    spool = Spool(array.dtype, *array.shape[1:])
    for part in sweep(rows, row_bytes=array[:1].nbytes):
        spool.append(array[rows[part]])
        release(array)
    return spool.finish()


def taken(understood: Understood, rows: Array) -> Understood:
    """These rows, in this order, with each file's still together."""
    data, labels, choice = understood
    data = data._replace(
        numbers=_gathered(data.numbers, rows),
        target=None,
        times=None if data.times is None else _gathered(data.times, rows),
        texts={name: text._replace(codes=_gathered(text.codes, rows)) for name, text in data.texts.items()},
        origins=Origins(data.origins.sources, np.arange(len(rows)), *data.origins.locate(rows)).merged(),
        breaks=changes(np.searchsorted(data.breaks, rows, "right")),
        restarts=changes(np.searchsorted(data.restarts, rows, "right")),
    )
    return Understood(data, labels and labels._replace(y=_gathered(labels.y, rows)), choice)


def in_order(understood: Understood) -> Understood:
    """Units that take turns are parted. Rows that run backwards in time, or are shuffled, are sorted."""
    data, _, choice = understood
    first, keys = slice(evidence.MOST_ROWS), []
    if data.times is not None and choice.clock and not choice.clock.is_counter:
        is_inner = np.diff(data.origins.locate(np.arange(len(data.times[first])))[0]) == 0
        steps = np.diff(data.times[first])[is_inner]
        if clocks.direction(steps) < 0:
            keys.append(-np.arange(len(data.times)))
        elif len(steps) > 8 and np.mean(steps < 0) > 0.4:
            keys.append(data.times)
    if keys:
        data.notes.append("The rows were put in the order of their times.")
    codes = [data.texts[name].codes for name in reversed(choice.groupings)]
    keys += [own for own in codes if len(own) > 8 and np.mean(own[first][1:] != own[first][:-1]) > 0.4]
    if not keys:
        return understood
    return taken(understood, np.lexsort([*keys, data.origins.locate(np.arange(len(data.numbers)))[0]]))


def turns_of(understood: Understood, column: str) -> Turns:
    codes, values = understood.data.texts[column]
    present, firsts = np.unique(codes, return_index=True)
    return Turns(column, [values[code] for code in present[firsts.argsort()]], understood.choice.columns)


def side_by_side(understood: Understood, turns: Turns) -> Understood:
    """A row for each of the fastest sensor's, with the nearest reading of every other."""
    data, labels, choice = understood
    codes, values = data.texts[turns.column]
    places = {cells.key(value): code for code, value in enumerate(values)}
    if absent := [sensor for sensor in turns.sensors if cells.key(sensor) not in places]:
        raise ValueError(
            f"{data.origins.sources[0].name} has no rows of {cells.listing(absent)} in {turns.column!r}, as "
            "the training data had. Record with the same sensors."
        )
    own = [np.flatnonzero(codes == places[cells.key(sensor)]) for sensor in turns.sensors]
    lead = next(rows for rows in sorted(own, key=np.min) if len(rows) >= 0.9 * max(map(len, own)))
    marks = [changes(data.texts[name].codes) for name in choice.groupings]
    marks += [changes(labels.y)] if labels and labels.classes is not None else []
    borders = np.unique(np.concatenate([data.origins.file_starts, data.restarts, *marks]))
    nearest = [_nearest(rows, lead, borders, data.times) for rows in own]
    numbers = Spool(np.float32, len(own) * len(turns.readings))
    for part in sweep(lead, row_bytes=4 * len(own) * len(turns.readings)):
        numbers.append(
            np.hstack([np.where(r[part, None] < 0, np.nan, data.numbers[r[part]]) for r in nearest])
        )
    data, labels, _ = taken(understood, lead)
    columns = [f"{sensor}_{reading}" for sensor in turns.sensors for reading in turns.readings]
    return Understood(data._replace(numbers=numbers.finish()), labels, choice._replace(columns=columns))


def _nearest(rows: Array, to: Array, borders: Array, times: Array | None) -> Array:
    """For each of `to`, the next of `rows`, or the one before if that is nearer in time. Else -1."""
    places = np.searchsorted(rows, to)
    before, after = rows[np.maximum(places - 1, 0)], rows[np.minimum(places, len(rows) - 1)]
    stretch = np.searchsorted(borders, to, "right")
    has_before, has_after = (np.searchsorted(borders, each, "right") == stretch for each in (before, after))
    if times is not None:
        has_after &= ~has_before | ~(np.abs(times[before] - times[to]) < np.abs(times[after] - times[to]))
    return np.where(has_after, after, np.where(has_before, before, -1))
