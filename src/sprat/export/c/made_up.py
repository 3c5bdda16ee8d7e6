"""Inputs for the self-tests. They are made up, so that none of the user's data ends up in firmware."""

import contextlib

import numpy as np

from sprat.arrays import Array
from sprat.export.c.inputs import usual_range
from sprat.export.checks import Subject
from sprat.export.prediction import Form, Prediction
from sprat.graph.running.faults import Diverged

_FEWEST, _MOST = 4, 32  # samples
_MOST_WORK = 1e9  # multiply-adds for all of them


def made_up(subject: Subject, prediction: Prediction) -> tuple[Array, Array]:
    """Inputs, with their outputs. Where some are indices, all are 0 or 1."""
    count = int(np.clip(_MOST_WORK / subject.work, _FEWEST, _MOST))
    shape, (low, high) = subject.inputs.shape, usual_range(subject, prediction) or (0.0, 1.0)
    rng = np.random.default_rng(0)
    spreads = rng.random((count, *[1] * len(shape)))
    steps = np.rint(spreads * rng.uniform(-32, 32, (count, *shape))).reshape(count, -1, np.size(low))
    usual = (low + (high - low) * (steps / 64 + 0.5)).astype(np.float32).reshape(count, *shape)
    answers = subject.answers if prediction.form is Form.FLOAT else prediction.run
    for values in usual, np.rint(usual), np.ones_like(usual), np.zeros_like(usual):
        inputs = subject.options.as_given(values)
        with contextlib.suppress(IndexError, Diverged):
            outputs = answers(inputs).reshape(count, -1)
            if (is_sound := np.isfinite(outputs).all(1)).any():
                return inputs[is_sound], outputs[is_sound]
    raise ValueError("The model gives no finite output for inputs from 0 to 1, so it can have no self-test.")
