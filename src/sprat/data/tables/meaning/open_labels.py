"""Labels for the task "anomaly", where data may have none, and a fault may be of a class that is new."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np

from sprat.data.tables.meaning import hints
from sprat.data.tables.meaning.labels import Labels, known_labels, with_new_classes
from sprat.data.tables.meaning.paths import name_files
from sprat.data.tables.reading.cells import words
from sprat.data.tables.reading.scan import Rows, Text

UNLABELLED = "normal"


def is_anomaly_label(name: str) -> bool:
    return hints.is_label_name(name) or hints.core(name).removeprefix("is") in hints.ANOMALIES


def open_labels(text: Text | None, classes: list[Any], data: Rows) -> Labels:
    """Numbered by their place in `classes`, and after those. Without any, all rows are normal."""
    text = text or Text(np.zeros(len(data.numbers), np.int32), [UNLABELLED])
    return known_labels(text, with_new_classes(classes, sorted(filter(None, text.values))), data.origins)


def folder_names(data: Rows) -> list[str]:
    """For files whose own names tell nothing."""
    contents = [source.content for source in data.origins.sources]
    return [(isinstance(own, Path) and own.absolute().parent.name) or UNLABELLED for own in contents]


def path_names(data: Rows, pattern: str | None, classes: list[Any]) -> list[str]:
    """For each source. A known name counts only if it tells as much, or fan_broken would be read as fan."""
    with contextlib.suppress(ValueError):  # the files may lie otherwise than in training
        if pattern and (names := name_files(data, pattern).labels):
            return names
    known, new = name_files(data, None, classes).labels, name_files(data, None).labels or folder_names(data)
    is_fault = any(hints.ANOMALIES.intersection(words(name)) for name in set(new))
    return known if known and len(set(known)) >= len(set(new)) and not is_fault else new
