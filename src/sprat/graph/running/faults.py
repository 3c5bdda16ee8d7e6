"""Saying why a program has halted."""

from collections.abc import Sequence
from typing import Any

from sprat.arrays import Array, Storage
from sprat.kernels.lookup import BadIndex
from sprat.samples import refuse_bad_samples


class Diverged(ValueError):
    """Weights, a loss or an output are no longer finite."""

    history: Any = None
    """Of the fit that it has ended."""


def refuse_batch(
    storage: Storage, samples: Array, names: Array, start: int, checks: Sequence[BadIndex]
) -> None:
    """Raise if the batch is at fault. It begins at position `start` of all the samples that were run."""
    # Taking a finding clears it for the next run, so all are taken before anything is raised.
    found = [(check, finding) for check in checks if (finding := check.take())]
    refuse_bad_samples(storage, samples, names)
    if found:
        check, (position, index) = found[0]
        raise IndexError(
            f"Sample {names[position - start]} has the index {index:.9g}, but {check.place} takes "
            f"whole numbers from 0 to {check.count - 1}."
        )


def bad_output() -> Diverged:
    return Diverged("The model's output is not finite, though its input is. Has its training diverged?")
