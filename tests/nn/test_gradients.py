"""Gradients against differences of float64 NumPy formulas, for every platform: some have no PyTorch."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import sprat
from sprat import nn


def convolved(x, w, b, padding=0):
    axes = range(1, x.ndim - 1)
    x = np.pad(x, [(0, 0), *[(padding, padding) for _ in axes], (0, 0)])
    windows = np.moveaxis(sliding_window_view(x, w.shape[:-2], tuple(axes)), x.ndim - 1, -1)
    return np.tensordot(windows, w, w.ndim - 1) + b


def normed(x, axes, w, b):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5) * w + b


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def dense(x, w1, b1, w2, b2):
    return np.maximum(x @ w1 + b1, 0) @ w2 + b2


def signal(x, kernel, scale, shift, w, b):
    x = normed(convolved(x, kernel, 0), (0, 1), scale, shift)
    return (x / (1 + np.exp(-x))).mean(1) @ w + b


def image(x, k1, b1, k2, b2, w, b):
    x = np.tanh(convolved(np.tanh(convolved(x, k1, b1)), k2, b2, padding=1))
    return x.reshape(len(x), 4, 2, 3, 2, -1).max((2, 4)).reshape(len(x), -1) @ w + b


def tokens(x, scale, shift, qkv, qkv_bias, out, out_bias):
    heads = (normed(x, -1, scale, shift) @ qkv + qkv_bias).reshape(*x.shape[:2], 3, 2, 7)
    q, k, v = heads.transpose(2, 0, 3, 1, 4)
    mixed = softmax(q @ k.swapaxes(2, 3) / np.sqrt(7)) @ v
    return (x + mixed.swapaxes(1, 2).reshape(x.shape) @ out + out_bias).mean(1)


MODELS = {  # the layers, and a sample's shape
    dense: (lambda: [nn.Dense(17, 300), nn.ReLU(), nn.Dense(300, 7)], (17,)),
    signal: (
        lambda: [
            nn.Conv1D(7, 17, 5, bias=False),
            nn.BatchNorm(17),
            nn.SiLU(),
            nn.GlobalAvgPool(),
            nn.Dense(17, 3),
        ],
        (33, 7),
    ),
    image: (
        lambda: [
            *(nn.Conv2D(3, 24, 3), nn.Tanh(), nn.Conv2D(24, 32, 3, padding=1), nn.Tanh()),
            *(nn.MaxPool2D(2), nn.Flatten(), nn.Dense(384, 3)),
        ],
        (10, 8, 3),
    ),
    tokens: (lambda: [nn.Residual(nn.LayerNorm(14), nn.Attention(14, 2)), nn.GlobalAvgPool()], (7, 14)),
}
every_model = pytest.mark.parametrize("formula", MODELS)


def example(formula, batch):
    """A model, an input, and the formula's arguments."""
    (layers, shape), rng = MODELS[formula], np.random.default_rng(0)
    model, x = nn.Sequential(*layers()), rng.standard_normal((batch, *shape), np.float32)
    for weight, _ in model.collect_params():  # biases of zero and scales of one would hide mistakes
        weight += rng.normal(0, 0.02, weight.shape).astype(np.float32)
    return model, x, [x.astype(float), *[weight.astype(float) for weight, _ in model.collect_params()]]


def assert_slopes(function, arguments, gradients):
    """Along a random direction for each argument, to which every element of its gradient adds."""
    rng, step = np.random.default_rng(1), 1e-8
    for place, gradient in gradients.items():
        direction = rng.standard_normal(gradient.shape)
        ahead, behind = (
            function(*arguments[:place], arguments[place] + sign * step * direction, *arguments[place + 1 :])
            for sign in (1, -1)
        )
        tolerance = 1e-4 * float(np.linalg.norm(gradient)) + 1e-5
        wanted = pytest.approx((ahead - behind) / (2 * step), abs=tolerance)
        assert np.vdot(gradient, direction) == wanted, f"argument {place}"


@every_model
def test_forward_and_backward(formula):
    model, x, arguments = example(formula, 3)
    y = model.forward(x, training=True)
    np.testing.assert_allclose(y, formula(*arguments), atol=2e-5)
    dy = np.random.default_rng(2).standard_normal(y.shape, np.float32)
    gradients = [model.backward(dy), *[gradient for _, gradient in model.collect_params()]]
    assert_slopes(lambda *each: np.vdot(formula(*each), dy), arguments, dict(enumerate(gradients)))


@every_model
def test_a_training_step_on_two_threads(formula):
    model, x, arguments = example(formula, 37)
    labels = np.arange(len(x)) % 3

    def loss(*each):
        return -np.log(softmax(formula(*each))[np.arange(len(x)), labels]).mean()

    found = sprat.Trainer(model, sprat.SGD(1.0), threads=2).step(x, labels)
    assert found == pytest.approx(loss(*arguments), abs=1e-5)
    weights = enumerate(model.collect_params(), 1)
    assert_slopes(loss, arguments, {place: arguments[place] - weight for place, (weight, _) in weights})
