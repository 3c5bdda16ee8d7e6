"""Scores of a model's int8 form, for each kind of task."""

import numpy as np
import pytest

import sprat
from sprat import data, nn
from sprat.tasks.evaluating import judge

X = np.random.default_rng(0).standard_normal((200, 4), np.float32)


@pytest.mark.parametrize(("task", "outputs"), [("classes", 2), ("binary", 1), ("values", 1)])
def test_the_score_is_that_of_the_given_outputs(task, outputs):
    model = nn.Sequential(nn.Dense(4, outputs), input_shape=4)
    model.task = task
    y = model.predict(X)
    dataset = data.TensorDataset(X, y.astype(np.float32) if task == "binary" else y)
    export = sprat.export_c(model, None, name="net", int8=X)
    key = "r2" if task == "values" else "accuracy"
    plain, in_int8, spoilt = (
        judge(model, dataset, None, own).evaluation
        for own in (None, export.outputs, lambda x: export.outputs(-x))
    )
    assert in_int8[key] > 0.97 and spoilt[key] < 0.5
    assert in_int8.loss == pytest.approx(plain.loss, abs=0.01)
