"""What firmware has to know of a model's input."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.by_name import facts_of, known_columns
from sprat.export.checks import Subject
from sprat.export.prediction import Prediction
from sprat.graph.operations.norms import Standardize
from sprat.graph.operations.sources import fixed_values
from sprat.graph.rewrites.precision import is_whole_input


class InputFacts(NamedTuple):
    """A sample is `window` rows of `channels` values. Lists have an item for each channel, or none."""

    window: int
    channels: int
    is_signal: bool  # whether the rows are readings in time
    rate: float  # in Hz, or 0 if it is not known
    names: list[str]
    units: list[str]  # with "" where one is not known
    counts: list[float]
    note: str

    @staticmethod
    def of(subject: Subject) -> "InputFacts":
        shape, counts = subject.inputs.shape or (1,), list(subject.options.counts or ())
        stated, data = _metadata(subject, "input"), _metadata(subject, "data")
        rate = stated.get("rate") or data.get("sample_rate") or 0
        if isinstance(rate, bool) or not isinstance(rate, numbers.Real) or not 0 <= float(rate) < 1e12:
            raise ValueError(f'The model\'s metadata["input"]["rate"] must be a number of Hz, not {rate!r}.')
        return InputFacts(
            math.prod(shape[:-1]),
            shape[-1],
            len(shape) == 2 and data.get("kind") not in ("images", "patches"),
            float(rate),
            _for_each(stated.get("names") or known_columns(subject.model), shape[-1]),
            _for_each(stated.get("units"), shape[-1]),
            counts * (shape[-1] // max(len(counts), 1)),
            str(stated.get("note", "")),
        )

    @property
    def rate_text(self) -> str:
        return f"{self.rate:.9g}"


def _metadata(subject: Subject, key: str) -> dict[str, Any]:
    """It describes a single input."""
    found = facts_of(subject.model).get(key)
    return found if isinstance(found, dict) and not subject.inputs.are_several else {}


def _for_each(texts: Any, channels: int) -> list[str]:
    texts = [texts] * channels if isinstance(texts, str) else texts
    return list(map(str, texts)) if isinstance(texts, list | tuple) and len(texts) == channels else []


def usual_range(subject: Subject, prediction: Prediction) -> tuple[Array, Array] | None:
    """For each channel of a single input, where the model says that it lies."""
    scalings = (
        n for n in subject.graph.nodes if isinstance(n.op, Standardize) and is_whole_input(n.inputs[0])
    )
    if prediction.limits or subject.inputs.are_several or not (scaling := next(scalings, None)):
        return prediction.limits
    mean, std, *limits = (np.asarray(fixed_values(node), np.float64) for node in scaling.inputs[1:])
    low, high = mean - 3 * std, mean + 3 * std
    return (low.clip(*limits), high.clip(*limits)) if limits else (low, high)
