"""From a column of labels to class numbers or target values."""

from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.dataset import MOST_CLASSES
from sprat.data.tables.meaning import evidence
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.origins import Origins
from sprat.data.tables.reading.scan import Text
from sprat.data.tables.reading.spool import recode

MOST_NUMBERED_CLASSES = 20
FEW_CLASSES = 7


class Labels(NamedTuple):
    y: Array
    """For each row an int64 class, -1 if there is none; or a float32 value, NaN if there is none."""
    classes: list[Any] | None

    def absent(self, rows: Any) -> Array:
        return np.asarray(np.isnan(self.y[rows]) if self.classes is None else self.y[rows] < 0)


def check_task(task: str | None) -> None:
    if task not in (None, "classes", "values"):
        raise ValueError(f"task must be 'classes' or 'values', not {task!r}.")


def task_of(y: Array, task: str | None = None, *, inputs: Array | None = None) -> str:
    """ "classes" or "values", for labels of any format. `inputs` has a row for each label.

    Whole numbers are a quantity if neighbouring ones have like inputs. Where the inputs do not tell, a
    quantity shows by its hump: its middle is common, and its ends are rare.
    """
    check_task(task)
    if task is not None or y.dtype.kind not in "iuf":
        return task or "classes"
    if y.ndim > 1:
        return "values"
    known = np.flatnonzero(np.isfinite(y))
    distinct, counts = np.unique(y[known[evidence.some_of(len(known), 1 << 20)]], return_counts=True)
    if (distinct % 1).any() or (len(distinct) > 2 and len(known) < 2 * len(distinct)):
        return "values"
    if len(distinct) <= FEW_CLASSES - 2 * (distinct[:1] == 0).sum():  # counts start at 0, and ratings do not
        return "classes"
    is_ordered = None
    if inputs is not None:
        rows = known[evidence.some_of(len(known), evidence.MOST_ROWS)]
        is_ordered = evidence.likeness(evidence.sampled(inputs, rows), evidence.numbered(y[rows])).is_ordered
    is_even = evidence.unevenness(counts) < 2 or 3 * counts.min() > counts.mean()
    is_humped = not is_even and evidence.roughness(np.sqrt(counts)[:, None])[0] < 0.5
    is_dense = float(distinct[-1]) - float(distinct[0]) < 2 * len(distinct)
    is_numbering = is_dense and distinct[0] in (0, 1)
    if counts.max() - counts.min() <= 1 and is_numbering:  # dealt out, as only classes are
        return "classes"
    if is_ordered is not None:
        return "values" if is_ordered and (len(distinct) > 10 or is_humped) else "classes"
    are_codes = is_even and (is_numbering or (not is_dense and counts.mean() >= 4))
    return "classes" if are_codes or (len(distinct) <= MOST_NUMBERED_CLASSES and not is_humped) else "values"


def is_target(first_values: Array | None, task: str | None) -> bool:
    """Whether the first rows already show that the label is a quantity."""
    if task is not None:
        return task == "values"
    distinct = set(() if first_values is None else first_values.tolist())
    return len(distinct) > MOST_NUMBERED_CLASSES and (
        not all(value.is_integer() for value in distinct) or max(distinct) - min(distinct) > MOST_CLASSES
    )


def new_labels(text: Text, task: str | None, origins: Origins) -> Labels:
    names = [value for value in text.values if value]
    if not names:
        raise ValueError("The label column is empty. Choose another with label=.")
    numbers = {name: value for name in names if (value := cells.number(name)) is not None}
    if task is None and len(numbers) > max(MOST_NUMBERED_CLASSES, 4 * (len(names) - len(numbers))):
        for stray in [name for name in names if name not in numbers][:1]:
            raise ValueError(
                f"{_first_place(text, stray, origins)}: the label {stray!r} is not a number, as most are. "
                "Mend it, list it in missing=, or give task='classes'."
            )
    classes: list[Any] = sorted(names)
    if len(numbers) == len(names):
        if task is None and not _are_classes(text, numbers):
            table = np.array([numbers.get(value, np.nan) for value in text.values], np.float32)
            return Labels(recode(text.codes, table), None)
        keys = [cells.key(name) for name in sorted(names, key=numbers.__getitem__)]
        classes = [int(key) if key.lstrip("-").isdigit() and str(int(key)) == key else key for key in keys]
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"The label has {len(classes):,} different values, too many for classes.")
    if name := spelt_twice(names):
        raise ValueError(
            f"{_first_place(text, name + '.', origins)}: the label {name + '.'!r} differs from {name!r} by a "
            "full stop alone. Spell them alike, or give them different names."
        )
    return known_labels(text, classes, origins)


def spelt_twice(names: list[str]) -> str | None:
    """A name that is there both with and without a full stop after it."""
    return min({name[:-1] for name in names if name.endswith(".")}.intersection(names), default=None)


def _are_classes(text: Text, numbers: dict[str, float]) -> bool:
    """Whole numbers that repeat are classes if they are few, or if they count up from 0 or 1."""
    if not all(value.is_integer() for value in numbers.values()):
        return False
    counts = text.counts()
    low, high = min(numbers.values()), max(numbers.values())
    if low in (0, 1) and high - low + 1 == len(numbers):
        return len(numbers) <= MOST_NUMBERED_CLASSES or bool(3 * counts.min() > max(float(counts.mean()), 12))
    return len(numbers) <= 2 or len(numbers) <= min(MOST_NUMBERED_CLASSES, len(text.codes) // 2)


def known_labels(text: Text, classes: list[Any], origins: Origins) -> Labels:
    """Number the labels by their place in `classes`."""
    places = {cells.key(name): place for place, name in enumerate(classes)} | {"": -1}
    if unknown := sorted(value for value in text.values if cells.key(value) not in places):
        raise ValueError(
            f"Unknown classes {cells.listing(unknown)}, first in {_first_place(text, unknown[0], origins)}. "
            f"The model knows {cells.listing(classes)}. Spell the labels as they were in training."
        )
    return Labels(
        recode(text.codes, np.array([places[cells.key(v)] for v in text.values], np.int64)), classes
    )


def _first_place(text: Text, value: str, origins: Origins) -> str:
    return origins.place(np.argmax(text.codes == text.values.index(value)))
