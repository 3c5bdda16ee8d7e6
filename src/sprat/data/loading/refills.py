"""Keeping a batch's samples intact, where a data set fills the same array again for the next one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sprat.data.loading.nested import copied


class RefillWatch:
    """Copying every sample would slow all other data sets down, so it begins once a refill is seen.

    All samples of a loader's first batch are watched, and from then on the first of each batch.
    """

    def __init__(self) -> None:
        self.refills = self._has_begun = False

    def intact(self, load: Callable[[list[int]], list[Any]], indices: list[int]) -> list[Any]:
        if not self.refills:
            count = 1 if self._has_begun else len(indices)
            self._has_begun = True
            samples, before = [], []
            for index in indices[:count]:
                samples += load([index])
                before.append(_contents(samples[-1]))
            samples += load(indices[count:])
            if list(map(_contents, samples[:count])) == before:
                return samples
            self.refills = True
        return [copied(*load([index])) for index in indices]


def _contents(value: Any) -> Any:
    """What tells by `==` whether a sample's arrays have been written to since."""
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, tuple | dict):
        return [_contents(field) for field in (value.values() if isinstance(value, dict) else value)]
    if isinstance(value, list):  # of a sample's fields, or of a great many numbers
        return [_contents(field) for field in value[:8]]
    try:
        return value.numpy().tobytes() if hasattr(value, "pin_memory") else None
    except (TypeError, RuntimeError):  # NumPy cannot show this tensor, which still counts its writes
        return getattr(value, "_version", None)
