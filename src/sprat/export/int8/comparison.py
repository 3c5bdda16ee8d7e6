"""Checking that an int8 model is still right."""

import math
from dataclasses import dataclass

import numpy as np

from sprat.arrays import Array
from sprat.export.checks import Subject
from sprat.export.prediction import Form

_CLASS_ALLOWANCE = 10  # times the drop that is allowed overall, which a rare class would never reach


@dataclass(frozen=True)
class Comparison:
    """Float against int8. Without labels, the float model's answers stand in for them."""

    measure: str  # "accuracy" or "R2"
    float_score: float
    int8_score: float
    n_samples: int
    labelled: bool
    form: Form = Form.INT8

    def __str__(self) -> str:
        digits = ".2%" if self.measure == "accuracy" else ".4f"
        scores = f"{self.float_score:{digits}} in float, {self.int8_score:{digits}} {self.form.phrase}"
        against = "" if self.labelled else " against the float model"
        return f"{self.measure}{against} on {self.n_samples:,} calibration samples: {scores}"


def compare(
    subject: Subject, wanted: Array, found: Array, labels: Array | None, max_drop: float, form: Form
) -> tuple[Comparison, str]:
    """The scores and, if int8 has lost more than `max_drop` and more than chance explains, a complaint."""
    if subject.task == "values":
        truth = wanted.astype(np.float64) if labels is None else labels
        spread = ((truth - truth.mean(0)) ** 2).sum() or math.inf
        before, after = (float(1 - ((values - truth) ** 2).sum() / spread) for values in (wanted, found))
        comparison = Comparison("R2", before, after, len(wanted), labels is not None, form)
        # Far from its targets, a model's R2 moves much for small changes of its outputs.
        loses_too_much = before - after > max_drop * max(1, 1 - before)
        return comparison, str(comparison) if loses_too_much else ""
    if subject.task == "binary":
        wanted, found = (np.stack([1 - p, p], -1) for p in (wanted, found))
    truth = wanted.argmax(-1) if labels is None else labels.reshape(wanted.shape[:-1])
    right, still = (probabilities.argmax(-1) == truth for probabilities in (wanted, found))
    comparison = Comparison(
        "accuracy", float(right.mean()), float(still.mean()), len(wanted), labels is not None, form
    )
    losses = right.astype(float) - still
    if labels is None:  # a near tie that goes the other way is no loss
        losses = wanted.max(-1) - np.take_along_axis(wanted, found.argmax(-1, keepdims=True), -1)[..., 0]
    if _is_real(losses, max_drop):
        return comparison, str(comparison)
    for number in np.unique(truth[losses > 0]).astype(int):
        own = truth == number
        if _is_real(losses[own], _CLASS_ALLOWANCE * max_drop):
            scores = f"{right[own].mean():.0%} right in float, {still[own].mean():.0%} {form.phrase}"
            return comparison, f"the class {subject.class_names[number]!r} is {scores}"
    return comparison, ""


def _is_real(losses: Array, allowed: float) -> bool:
    """Whether they pass the share that is allowed, and two deviations of what chance gives."""
    return float(losses.sum()) > max(allowed * losses.size, 2 * math.sqrt(np.count_nonzero(losses)))
