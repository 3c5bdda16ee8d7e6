"""From a column of labels to class numbers or target values."""

from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data.dataset import MOST_CLASSES
from sprat.data.tables.meaning import evidence
from sprat.data.tables.meaning.labels import MOST_NUMBERED_CLASSES, Labels, first_place, known_labels, task_of
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.scan import Rows, Text
from sprat.data.tables.reading.spool import changes, recode, release

_ALSO_WORDS = "NA", "NULL"
_MOST_ROWS = 1 << 16


def is_target(first_values: Array | None, task: str | None) -> bool:
    """Whether the first rows already show that the label is a quantity, so that it is read as numbers."""
    if task is not None:
        return task == "values"
    distinct = set(() if first_values is None else first_values.tolist())
    if first_values is None or len(distinct) <= MOST_NUMBERED_CLASSES:
        return False
    is_wide = max(distinct) - min(distinct) > MOST_CLASSES and 3 * len(distinct) > len(first_values)
    return is_wide or not all(value.is_integer() for value in distinct)


def new_labels(
    data: Rows, text: Text, task: str | None, window: int | None, unit: Array | None = None
) -> Labels:
    """`unit` has each row's unit, whose rows count once where they share their label."""
    words = [word for word in _ALSO_WORDS if word in text.values and _is_a_class(word, text, data)]
    notes = tuple(
        f"{word!r} counts as a class. If it stands for no label, give missing={word}." for word in words
    )
    text, origins = without_markers(text, words), data.origins
    names = [value for value in text.values if value]
    if not names:
        raise ValueError("The label column is empty. Choose another with label=.")
    numbers = {name: value for name in names if (value := cells.number(name)) is not None}
    is_mostly_numbers = len(numbers) > max(MOST_NUMBERED_CLASSES, 4 * (len(names) - len(numbers)))
    stray = next((name for name in names if name not in numbers), None)
    if stray and (task == "values" or (task is None and is_mostly_numbers)):
        raise ValueError(
            f"{first_place(text, stray, origins)}: the label {stray!r} is not a number, as most are. "
            "Mend it, list it in missing=, or give task='classes'."
        )
    classes: list[Any] = sorted(names)
    if len(numbers) == len(names):
        table = np.array([numbers.get(value, np.nan) for value in text.values])
        if (task or _task(data, text, table, window, unit)) == "values":
            are_few = task is None and len(names) <= MOST_NUMBERED_CLASSES and not (table % 1 > 0).any()
            note = "The labels count as a quantity. If they are classes, give task='classes'."
            return Labels(recode(text.codes, table.astype(np.float32)), None, (note,) if are_few else ())
        keys = [cells.key(name) for name in sorted(names, key=numbers.__getitem__)]
        classes = [int(key) if key.lstrip("-").isdigit() and str(int(key)) == key else key for key in keys]
        if task is None and window is None and len(classes) > 2 and classes[0] != 0:
            notes = ("The labels count as classes. If they are a quantity, give task='values'.",)
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"The label has {len(classes):,} different values, too many for classes.")
    return known_labels(text, classes, origins)._replace(notes=notes)


def without_markers(text: Text, classes: list[Any]) -> Text:
    """With '' for NA, ? and the like, unless they are among the classes."""
    markers = cells.MISSING_LABELS - set(map(str, classes))
    return text._replace(values=["" if value in markers else value for value in text.values])


def _inputs(data: Rows, rows: Array) -> Array:
    x = data.numbers[np.ix_(rows, evidence.some_of(data.numbers.shape[1], evidence.MOST_COLUMNS))]
    release(data.numbers)
    return np.asarray(x)


def _task(data: Rows, text: Text, table: Array, window: int | None, unit: Array | None) -> str:
    """The rule for all formats, on the rows that count."""
    if len(table) <= 2:
        return task_of(table)
    if window is not None and not (table % 1 > 0).any():
        usual = np.median(np.diff(changes(text.codes), prepend=0, append=len(text.codes)))
        if usual < min(window, 3):  # no class could fill a window
            return "values"
        if usual >= window and len(table) <= MOST_NUMBERED_CLASSES:
            return "classes"
    rows = evidence.some_of(len(text.codes), _MOST_ROWS)
    if unit is not None and len(table) > 10 and evidence.follows(text.codes[rows], unit[rows]) == 1:
        rows = rows[np.unique(unit[rows], return_index=True)[1]]
    return task_of(table[text.codes[rows]], inputs=_inputs(data, rows) if data.numbers.shape[1] else None)


def _is_a_class(word: str, text: Text, data: Rows) -> bool:
    """NA is a class among codes like it, or if it is common and its rows are no mix of the other classes."""
    counts = dict(zip(text.values, text.counts().tolist(), strict=True))
    others = [value for value in counts if value not in cells.MISSING_LABELS]
    if not others or all(cells.number(value) is not None for value in others):
        return False
    if all(len(value) == len(word) and value.isupper() for value in others) and len(others) > 1:
        return True
    if counts[word] < max(min(counts[value] for value in others) / 2, 5):
        return False
    rows = evidence.some_of(len(text.codes), evidence.MOST_ROWS)
    x, codes = evidence.standardised(_inputs(data, rows)), text.codes[rows]
    is_own = codes == text.values.index(word)
    if is_own.all() or not is_own.any():
        return False
    x = np.hstack([x, np.abs(x - np.median(x, 0))])  # a class may differ by its spread alone
    apart = evidence.likeness(x, evidence.numbered(is_own))
    classes = evidence.likeness(x[~is_own], evidence.numbered(codes[~is_own]))
    stands_apart = apart.shares.max(initial=0) > 2 * evidence.SURE * apart.chance
    lasts = 4 * len(changes(text.codes)) < len(text.codes)
    return bool(stands_apart or (classes.is_ordered is None and (lasts or word == "NULL")))
