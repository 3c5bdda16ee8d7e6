"""Labels for the task "anomaly", where data may have none, and a fault may be of a class that is new."""

import contextlib
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sprat.data.tables.meaning import hints
from sprat.data.tables.meaning.labels import Labels, known_labels, with_new_classes
from sprat.data.tables.meaning.naming import Naming
from sprat.data.tables.meaning.path_labels import MOST_NUMBERED_FILES
from sprat.data.tables.meaning.paths import name_files
from sprat.data.tables.reading.cells import words
from sprat.data.tables.reading.scan import Rows, Text

UNLABELLED = "normal"
Reader = Callable[[str | None, list[Any] | None], Naming]  # of a pattern and known classes


def is_anomaly_label(name: str) -> bool:
    return hints.is_label_name(name) or hints.core(name).removeprefix("is") in hints.ANOMALIES


def open_labels(text: Text | None, classes: list[Any], data: Rows) -> Labels:
    """Numbered by their place in `classes`, and after those. Without any, all rows are normal."""
    text = text or Text(np.zeros(len(data.numbers), np.int32), [UNLABELLED])
    return known_labels(text, with_new_classes(classes, sorted(filter(None, text.values))), data.origins)


def open_names(read: Reader, pattern: str | None, classes: list[Any], folders: list[str]) -> list[str]:
    """The class of each file, which is its folder's name if its own tells nothing.

    A known name counts only if it tells as much as a new reading, or fan_broken would be read as fan.
    """
    with contextlib.suppress(ValueError):  # the files may lie otherwise than in training
        if pattern and (names := read(pattern, None).labels):
            return names
    known, new = read(None, classes).labels, read(None, None).labels
    if new is None or (len(set(new)) > MOST_NUMBERED_FILES and _only_count(new)):
        new = [folder or UNLABELLED for folder in folders]
    elif classes and known != new and _are_takes(new) and (_name_a_fault(folders) or known == folders):
        new = folders  # as for broken/run_1.csv
    return known if known and len(set(known)) >= len(set(new)) and not _name_a_fault(new) else new


def _name_a_fault(names: list[str]) -> bool:
    return any(hints.ANOMALIES.intersection(words(name)) for name in set(names))


def _are_takes(names: list[str]) -> bool:
    """Whether they differ only in a number, and say nothing of the machine's state."""
    stems = {re.sub(r"\d+", "", name).casefold() for name in names}
    return len(stems) == 1 and (hints.NORMAL | hints.ANOMALIES).isdisjoint(words(min(stems)))


def _only_count(names: list[str]) -> bool:
    return len(set(names)) == len(names) or all(map(str.isdigit, names))


def source_names(data: Rows, pattern: str | None, classes: list[Any]) -> list[str]:
    contents = [source.content for source in data.origins.sources]
    folders = [own.absolute().parent.name if isinstance(own, Path) else "" for own in contents]
    return open_names(functools.partial(name_files, data), pattern, classes, folders)
