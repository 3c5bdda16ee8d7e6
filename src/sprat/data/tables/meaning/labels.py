"""Labels, and the one rule that tells classes from values."""

from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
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
    notes: tuple[str, ...] = ()

    def absent(self, rows: Any) -> Array:
        return np.asarray(np.isnan(self.y[rows]) if self.classes is None else self.y[rows] < 0)


def check_task(task: str | None) -> None:
    if task not in (None, "classes", "values", "anomaly"):
        raise ValueError(f"task must be 'classes', 'values' or 'anomaly', not {task!r}.")


def task_of(y: Array, task: str | None = None, *, inputs: Array | None = None) -> str:
    """Whether labels of any format are "classes" or "values". `inputs` has a row for each label.

    Whole numbers are a quantity if neighbouring ones have like inputs. Where the inputs do not tell, a
    quantity shows by its hump: its middle is common, and its ends are rare.
    """
    check_task(task)
    if task is not None or y.dtype.kind not in "iuf":
        return "values" if task == "values" else "classes"
    if y.ndim > 1:
        return "values"
    known = np.flatnonzero(np.isfinite(y))
    distinct, counts = np.unique(y[known[evidence.some_of(len(known), 1 << 20)]], return_counts=True)
    if (distinct % 1).any() or (len(distinct) > 2 and len(known) < 2 * len(distinct)):
        return "values"
    may_count = 0 in distinct[:1]  # counts start at 0, and ratings do not
    if len(distinct) <= (FEW_CLASSES - 2 if may_count else FEW_CLASSES):
        return "classes"
    is_ordered = None
    if inputs is not None:
        rows = known[evidence.some_of(len(known), evidence.MOST_ROWS)]
        is_ordered = evidence.likeness(evidence.sampled(inputs, rows), evidence.numbered(y[rows])).is_ordered
    is_even = evidence.unevenness(counts) < 2 or 3 * counts.min() > counts.mean()
    is_humped = not is_even and evidence.roughness(np.sqrt(counts)[:, None])[0] < 0.5
    is_dense = float(distinct[-1]) - float(distinct[0]) < 2 * len(distinct)
    is_numbering = is_dense and distinct[0] in (0, 1)
    if counts.max() - counts.min() <= 1 and (is_numbering or (is_dense and not is_ordered)):
        return "classes"  # they were dealt out
    if len(distinct) > MOST_NUMBERED_CLASSES and not is_dense and counts.mean() < 8:
        return "values"
    if is_ordered is not None:
        return "values" if is_ordered and (len(distinct) > 10 or is_humped) else "classes"
    are_codes = is_even and (is_numbering or not is_dense)
    return "classes" if are_codes or (len(distinct) <= MOST_NUMBERED_CLASSES and not is_humped) else "values"


def known_labels(text: Text, classes: list[Any], origins: Origins) -> Labels:
    """Number the labels by their place in `classes`."""
    places = {cells.key(name): place for place, name in enumerate(classes)} | {"": -1}
    if unknown := sorted(value for value in text.values if cells.key(value) not in places):
        raise ValueError(
            f"Unknown classes {cells.listing(unknown)}, first in {first_place(text, unknown[0], origins)}. "
            f"The model knows {cells.listing(classes)}. Spell the labels as they were in training."
        )
    return Labels(
        recode(text.codes, np.array([places[cells.key(v)] for v in text.values], np.int64)), classes
    )


def with_new_classes(classes: list[Any], names: list[Any]) -> list[Any]:
    known = set(map(cells.key, classes))
    return [*classes, *{cells.key(name): name for name in names if cells.key(name) not in known}.values()]


def first_place(text: Text, value: str, origins: Origins) -> str:
    return origins.place(np.argmax(text.codes == text.values.index(value)))
