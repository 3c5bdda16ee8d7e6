"""A frozen formula keeps all that it reads, by whatever way its code reaches it."""

import copy
import pickle
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from sprat import nn

X = np.random.default_rng(0).standard_normal((3, 5, 4), np.float32)
OUTSIDE = SimpleNamespace()


def tied(model, h):
    return model.gain * model.back(h) @ model.dense.weight.T + model.shift


def through_a_global(h):
    return tied(OUTSIDE.model, h)


class Helper:
    def __init__(self, model):
        self.find = lambda: model

    def step(self, h):
        return tied(self.find(), h)


WAYS = {
    "attribute": lambda model: lambda h: tied(model, h),
    "list": lambda model: [lambda h: tied(model, h)],
    "dict": lambda model: {0: lambda h: tied(model, h)},
    "partial": lambda model: partial(lambda _, h: tied(model, h), None),
    "method": lambda model: Helper(model).step,
    "layer": lambda model: nn.Lambda(lambda h: tied(model, h)),
    "global": lambda model: through_a_global,
}


class Tied(nn.Module):
    def __init__(self, way):
        self.dense, self.back = nn.Dense(4, 4), nn.Dense(4, 4)
        self.gain, self.shift = 2.0, np.arange(4, dtype=np.float32)
        self.step, OUTSIDE.model = WAYS[way](self), self

    def call(self, x):
        return (self.step if callable(self.step) else self.step[0])(self.dense(x))

    def in_numpy(self, x):
        h = (x @ self.dense.weight + self.dense.bias) @ self.back.weight + self.back.bias
        return self.gain * h @ self.dense.weight.T + self.shift


@pytest.mark.parametrize("way", WAYS)
def test_later_changes_do_not_reach_it(way):
    model = Tied(way)
    model.input_shape = X.shape[1:]
    frozen, wanted = model.frozen(), model.in_numpy(X)
    model.dense.weight[...], model.back.bias[...] = 1, 2
    np.testing.assert_allclose(frozen.forward(X[:, :2]), wanted[:, :2], atol=1e-4)
    model.gain, model.shift[:] = 3.0, 9
    for each in frozen, copy.deepcopy(frozen):
        np.testing.assert_allclose(each.forward(X), wanted, atol=1e-4)
    with pytest.raises(ValueError, match="has changed since it was frozen"):
        frozen.forward(X[:, :3])


def test_a_pickled_one_keeps_the_weights_behind_a_global():
    model = Tied("global")
    wanted = model.forward(X)
    pickled = pickle.dumps(model.frozen())
    Tied("global").dense.weight[...] = 1  # as another process would make it anew
    np.testing.assert_allclose(pickle.loads(pickled).forward(X), wanted, atol=1e-4)


def test_a_weight_from_outside_the_model_is_copied():
    outside = nn.Parameter(np.full(4, 2), learned=False)
    model = nn.Sequential(nn.Lambda(lambda x: x * outside))
    too_early = model.frozen()
    model.forward(X)
    frozen, outside.value = model.frozen(), np.zeros(4)
    np.testing.assert_array_equal(frozen.forward(X), 2 * X)
    with pytest.raises(ValueError, match="has no copy of"):
        too_early.forward(X)


@pytest.mark.parametrize("way", WAYS)
def test_a_model_that_has_never_run(way):
    model = Tied(way)
    used, unused, wanted = model.frozen(), model.frozen(), model.in_numpy(X)
    model.dense.weight[...] = 1
    np.testing.assert_allclose(used.forward(X), wanted, atol=1e-4)
    model.gain = 3.0
    np.testing.assert_allclose(used.forward(X[:1]), wanted[:1], atol=1e-4)
    with pytest.raises(ValueError, match="has changed since it was frozen"):
        unused.forward(X)


def test_one_that_has_never_run_may_hold_settings_and_large_arrays():
    class Net(nn.Module):
        def __init__(self):
            self.config, self.table = SimpleNamespace(gain=2.0), np.ones(1 << 16)

        def call(self, a, b):
            return a * self.config.gain + b * self.table[:4] * outside[:4]

    model, outside = Net(), np.ones(1 << 16)
    used, unused = model.frozen(), model.frozen()
    model.config.gain, model.table[:] = 5.0, 7
    np.testing.assert_allclose(used(X, X), 3 * X, atol=1e-5)
    outside[0] = 0
    with pytest.raises(ValueError, match="has changed since it was frozen"):
        unused(X, X)


def test_a_formula_cannot_call_one():
    teacher = nn.MLP([4, 4]).frozen()
    with pytest.raises(TypeError, match="trainable = False"):
        nn.Lambda(lambda x: teacher(x)).forward(X)


def test_a_layer_in_python_is_copied_or_refused():
    class Scale(nn.Layer):
        def __init__(self):
            self.gains = np.full(4, 2.0)

        def forward(self, x):
            return self.scaled(x)

        def scaled(self, x):
            return x * self.gains

    scale, dense = Scale(), nn.Dense(4, 70)
    model = nn.Sequential(scale, nn.Lambda(np.tanh), dense, input_shape=X.shape[1:])
    frozen, scale.gains[:] = model.frozen(), 0
    for x in X, X[:, :2]:
        np.testing.assert_allclose(frozen.forward(x), np.tanh(2 * x) @ dense.weight, atol=1e-5)
    scale.scaled = lambda x: x * scale.gains
    with pytest.raises(ValueError, match="Scale runs in Python"):
        model.frozen()
