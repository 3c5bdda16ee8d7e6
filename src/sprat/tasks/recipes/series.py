"""Rows of a table or an array that may each be a series, so that the recipe for signals is worth a trial."""

import numpy as np

from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.data.tables.meaning import evidence, row_windows
from sprat.tasks.recipes.signals import some_inputs

_NEAR = 4  # columns, since several channels may take turns
_LEAST_LIKENESS = 0.05  # of what sets distant columns apart, the share that near ones must lack
_LIKE_SPREADS = 1.5  # the ratio of two spreads


def can_convolve(schema: Schema) -> bool:
    """Whether the rows are many numbers, and nothing else."""
    return (
        schema["kind"] in ("table", "vectors")
        and not schema.get("categories")
        and schema["sample_shape"] >= [row_windows.FEWEST_READINGS]
    )


def may_be_series(train: Dataset, schema: Schema) -> bool:
    """Whether the columns share a unit, and near ones go together more than distant ones do."""
    if not can_convolve(schema) or row_windows.is_picture(x := some_inputs(train)):
        return False
    spreads, z = x.std(0), evidence.standardised(x)

    def apart(lag: int) -> float:
        return 1 - abs(float(np.mean(z[:, lag:] * z[:, :-lag]) / (np.mean(z * z) + 1e-30)))

    lag, width = min(range(1, _NEAR + 1), key=apart), x.shape[1]
    distant = np.mean([apart(far) for far in range(_NEAR + 1, width // 2 + 1, width // 32 + 1)])
    low, high = np.sort([spreads[lag:], spreads[:-lag]], 0)
    needed = max(_LEAST_LIKENESS, evidence.SURE / x.size**0.5)
    return bool(np.mean(high <= _LIKE_SPREADS * low) > 0.75 and apart(lag) < (1 - needed) * distant)


def are_smooth(train: Dataset) -> bool:
    """Whether the values alone leave little doubt, as they must for a file without a header."""
    return row_windows.channels_in(some_inputs(train)) is not None
