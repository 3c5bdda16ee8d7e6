import functools
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from export.new_layer import Bend
from reference import Twin, assert_close, assert_passes_agree, assert_training_agrees, randomise
from stacks import force

import sprat
from sprat import nn
from sprat.compiler.target import host_target


class Gain(nn.Layer):
    """With float64 weights, a gradient that is bound anew, and no call of super().__init__."""

    def __init__(self, size):
        self.weight, self.gradient = np.linspace(0.5, 1.5, size), np.zeros(size)

    def forward(self, x, training=False):
        self.x = x
        return x * self.weight

    def backward(self, grad_out):
        self.gradient = (grad_out * self.x).sum(0)
        return grad_out * self.weight

    def collect_params(self):
        return [(self.weight, self.gradient)]

    def in_torch(self, x, weight):
        return x * weight


class Doubled(nn.Layer):
    def forward(self, x):
        return np.concatenate([x, -x], -1)

    def backward(self, grad_out):
        return np.subtract(*np.split(grad_out, 2, -1))

    def in_torch(self, x, _):
        return torch.cat([x, -x], -1)


class HalfDense(nn.Dense):
    def forward(self, x, training=False):
        return super().forward(x, training) / 2

    def backward(self, grad_out):
        return super().backward(grad_out / 2)

    def in_torch(self, x, weight):
        return x @ weight / 2


def model():
    return nn.Sequential(
        Gain(7), nn.Dense(7, 5), Doubled(), nn.Residual(Gain(10), nn.Tanh()), HalfDense(10, 3, bias=False)
    )


@pytest.mark.parametrize(("sample_lanes", "shards"), [(False, 1), (True, 2)])
def test_they_work_like_built_in_layers(sample_lanes, shards, monkeypatch):
    force(monkeypatch, host_target(), sample_lanes, shards)
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((41, 7), np.float32), rng.integers(0, 3, 41)
    assert_passes_agree(model(), x, rng)
    assert_training_agrees(model(), x, y, 17, "AdamW", clip_norm=0.5 if shards > 1 else None)
    assert_close(model().predict_proba(x), Twin(model())(x).softmax(-1))


@dataclass
class Centre(nn.Layer):
    mean: object = None

    def forward(self, x, train=False):
        self.mean = x.mean(0) if self.mean is None else self.mean
        return x - self.mean


def test_they_see_the_whole_batch_and_no_made_up_one():
    x = np.arange(100.0)[:, None]
    centred = nn.Sequential(Centre(), input_shape=(1,))
    assert_close(centred.forward(x), x - 49.5)
    assert centred.predict_proba(x).shape == (100, 1)
    with pytest.raises(ValueError, match="just before"):
        centred.backward(x)


class Block(nn.Layer):
    def __init__(self):
        self.parts = [nn.Dense(3, 3), nn.BatchNorm(3), nn.Dense(3, 3)]

    def forward(self, x, training=False):
        return functools.reduce(lambda x, part: part(x, training), self.parts, x)

    def backward(self, grad_out):
        return functools.reduce(lambda dy, part: part.backward(dy), self.parts[::-1], grad_out)


def test_layers_inside_them_are_seeded_trained_and_checkpointed(tmp_path):
    y = np.arange(60) % 3
    x, models = 5 + np.eye(3)[y], [nn.Sequential(Block()) for _ in range(2)]
    assert not np.array_equal(models[0][0].parts[0].weight, models[0][0].parts[2].weight)
    for each in models:  # the second only reads the first one's checkpoint
        sprat.Trainer(each, sprat.Adam(0.02)).fit((x, y), 40, 20, checkpoint=tmp_path / "run", progress=False)
    assert np.array_equal(models[0].forward(x), models[1].forward(x)) and models[1].accuracy(x, y) == 1


def test_their_mistakes_are_named(tmp_path):
    class Total(nn.Layer):
        def forward(self, x):
            return x.sum(0)

    class OneWay(nn.Layer):
        def forward(self, x):
            return x

    x, y = np.ones((4, 3)), np.zeros(4, int)
    with pytest.raises(ValueError, match=r"Total\.forward must return one row"):
        nn.Sequential(Total()).predict(x)
    with pytest.raises(TypeError, match="OneWay needs a backward"):
        sprat.Trainer(nn.Sequential(nn.Dense(3, 3), OneWay()), sprat.SGD()).step(x, y)
    assert nn.Sequential(nn.Dense(3, 3), OneWay()).forward(x, training=True).shape == (4, 3)
    with pytest.raises(TypeError, match="your own code"):
        model().save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


class Twice(nn.Layer):
    def __init__(self, runs_again):
        self.inner, self.runs_again = nn.Dense(3, 3), runs_again

    def forward(self, x, training=False):
        self.x, self.middle = x, self.inner(x)
        return self.inner(self.middle)

    def backward(self, grad_out):
        grad_out = self.inner.backward(grad_out)
        if self.runs_again:
            self.inner(self.x)
        return self.inner.backward(grad_out)


class CompiledTwice(nn.Layer):
    def __init__(self):
        self.inner = nn.Dense(3, 3)

    def lower(self, graph, x):
        middle, first = self.inner.lower(graph, x)
        y, second = self.inner.lower(graph, middle)
        return y, lambda dy, wants_dx: first(second(dy, True), wants_dx)


class BentTwice(Bend):
    def lower(self, graph, x):
        middle, first = super().lower(graph, x)
        y, second = super().lower(graph, middle)
        return y, lambda dy, wants_dx: first(second(dy, True), wants_dx)


@pytest.mark.parametrize("build", [lambda: Twice(runs_again=True), CompiledTwice, lambda: BentTwice(3)])
def test_the_gradients_of_a_weight_that_is_used_twice_add_up(build):
    net, x = randomise(nn.Sequential(build()), np.random.default_rng(0)), np.linspace(-1, 1, 6).reshape(2, 3)
    weights = [
        torch.tensor(weight, dtype=torch.float64, requires_grad=True) for weight, _ in net.collect_params()
    ]
    y = torch.tensor(x)
    for _ in range(2):
        y = y @ weights[0] + weights[1] if len(weights) == 2 else y + weights[0] * y * y
    (y * y).mean().backward()
    sprat.Trainer(net, sprat.SGD(1.0), "mse").step(x, np.zeros((2, 3)))
    for (found, _), weight in zip(net.collect_params(), weights, strict=True):
        assert_close(found, weight - weight.grad)


def test_a_backward_pass_that_has_lost_its_input_is_refused():
    class Both(nn.Module):
        def __init__(self):
            self.gain = Gain(3)

        def call(self, x):
            return self.gain(self.gain(x))

    for net in nn.Sequential(Twice(runs_again=False)), Both():
        with pytest.raises(ValueError, match=r"calls the same (Dense|Gain) twice"):
            sprat.Trainer(net, sprat.SGD(), "mse").step(np.ones((2, 3)), np.ones((2, 3)))
