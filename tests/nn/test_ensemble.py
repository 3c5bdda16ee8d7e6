import copy
import pickle

import numpy as np
import pytest

import sprat
from sprat import nn

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 5)).astype(np.float32)
LOSSES = {"classes": "cross_entropy", "binary": "binary_cross_entropy", "values": "mse"}
TARGETS = {"classes": X[:, :3].argmax(1), "binary": X[:, :3] > 0, "values": 9 * X[:, :3]}
ENDINGS = {"classes": nn.Softmax, "binary": nn.Sigmoid, "values": nn.Sequential}


class Formula(nn.Module):
    def __init__(self):
        self.dense = nn.Dense(5, 3)

    def call(self, x):
        return self.dense(np.tanh(x))


def members(task):
    def scaled(*layers):
        return nn.Sequential(nn.Standardize(1, 2), *layers)

    return [scaled(nn.MLP([5, 8, 3])), scaled(nn.Dense(5, 3), ENDINGS[task]()), Formula()]


def train(models, task):
    for model in models:
        sprat.Trainer(model, sprat.SGD(0.01), LOSSES[task]).fit((X, TARGETS[task]), 3, progress=False)
    return models


def answers(model):
    return model.predict(X) if model.task == "values" else model.predict_proba(X)


@pytest.mark.parametrize("task", LOSSES)
def test_gives_the_mean_in_python_the_file_and_the_export(task, tmp_path):
    models = train(members(task), task)
    wanted = np.mean([answers(model) for model in models], 0)
    ensemble = nn.Ensemble(*models)
    ensemble.save(tmp_path / "e.safetensors")
    loaded = sprat.load(tmp_path / "e.safetensors")
    for model in ensemble, loaded, pickle.loads(pickle.dumps(loaded)):
        assert (model.task, model.classes, model.input_shape) == (task, models[0].classes, (5,))
        np.testing.assert_allclose(answers(model), wanted, atol=2e-6)
    np.testing.assert_array_equal(loaded[1].predict(X), models[1].predict(X))
    np.testing.assert_allclose(ensemble.forward(X), wanted, atol=2e-6)
    np.testing.assert_allclose(sprat.export_c(loaded, None, name="net").outputs(X), wanted, atol=1e-5)


def test_follows_models_that_are_trained_later():
    ensemble = nn.Ensemble(*(models := members("values")))
    assert ensemble.predict(X).shape == (40,)
    wanted = np.mean([model.predict(X) for model in train(models, "values")], 0)
    np.testing.assert_allclose(ensemble.predict(X), wanted, atol=2e-6)


def test_computes_equal_first_layers_once_and_leaves_the_weights():
    models = [nn.Sequential(nn.Standardize(m, 2), nn.Dropout(0.5), nn.Dense(5, 3), seed=m) for m in (1, 1, 2)]
    before = [copy.deepcopy(model).state_dict() for model in models]
    kinds = [type(node.op).__name__ for node in nn.Ensemble(*models).graph(((5,),)).nodes]
    assert (kinds.count("Standardize"), kinds.count("Dropout")) == (2, 3)
    np.testing.assert_equal([model.state_dict() for model in models], before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": "values"}, "one task"),
        ({"classes": ["b", "a", "c"]}, "agree in their classes"),
        ({"metadata": {"columns": list("edcba")}}, "same columns"),
    ],
)
def test_refuses_models_that_mean_different_things(change, message):
    first = nn.MLP([5, 3])
    first.classes, first.metadata = ["a", "b", "c"], {"columns": list("abcde")}
    vars(second := copy.deepcopy(first)).update(change)
    with pytest.raises(ValueError, match=message):
        nn.Ensemble(first, second)
    with pytest.raises(ValueError, match="cannot average"):
        nn.Ensemble(first, nn.MLP([5, 2]))
