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


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gru(x, w, u, w_bias, u_bias):
    states = [np.zeros((len(x), len(u)))]
    for step in x.swapaxes(0, 1):
        (r, z, n), (hr, hz, hn) = np.split(step @ w + w_bias, 3, 1), np.split(states[-1] @ u + u_bias, 3, 1)
        keep = sigmoid(z + hz)
        states.append(keep * states[-1] + (1 - keep) * np.tanh(n + sigmoid(r + hr) * hn))
    return np.stack(states[1:], 1)


def lstm(x, w, u, w_bias, u_bias):
    h = c = np.zeros((len(x), len(u)))
    for step in x.swapaxes(0, 1):
        i, f, g, o = np.split(step @ w + w_bias + h @ u + u_bias, 4, 1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
    return h


def recurrent(x, *weights):
    return lstm(np.dstack([gru(x, *weights[:4]), gru(x[:, ::-1], *weights[4:8])[:, ::-1]]), *weights[8:])


def decoder(x, k1, b1, k2, b2, qkv, qkv_bias, out, out_bias):
    spread = np.zeros((len(x), 9, 5))
    for tap in range(3):
        spread[:, tap : tap + 7 : 2] += x @ k1[tap]
    x = (spread + b1) * np.clip(spread + b1 + 3, 0, 6) / 6
    x = convolved(np.pad(x.repeat(2, 1), [(0, 0), (2, 0), (0, 0)]), k2, b2)
    q, k, v = np.split(x @ qkv + qkv_bias, 3, -1)
    scores = np.where(np.tri(18), q @ k.swapaxes(1, 2) / np.sqrt(7), -np.inf)
    return (softmax(scores) @ v @ out + out_bias).mean(1)


def own(x, table, mix, gain):
    """Both a `call` and its reference."""
    rows = table(np.where(x[..., 0] > 0, 4, 1)) if callable(table) else table[np.where(x[..., 0] > 0, 4, 1)]
    both = np.concatenate([np.sin(x)[:, ::-1], rows * np.log1p(x * x).sum(-1, keepdims=True)], -1)
    mixed = np.einsum("btc,ut->bcu", both, mix) * gain
    picked = np.take_along_axis(mixed, np.where(x[:, :1, :1] > 0, 2, 0), 1)[:, 0]
    return np.clip(mixed / np.sqrt(mixed.var(1, keepdims=True) + 1), -1, 1).max(1) + np.tanh(picked)


class Own(nn.Module):
    def __init__(self):
        self.table = nn.Embedding(5, 6)
        self.mix, self.gain = nn.Parameter(np.cos(np.arange(21)).reshape(3, 7)), nn.Parameter(np.ones(3) / 4)

    def call(self, x):
        return own(x, self.table, self.mix, self.gain)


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
    recurrent: (lambda: [nn.GRU(3, 17, sequence=True, bidirectional=True), nn.LSTM(34, 5)], (7, 3)),
    decoder: (
        lambda: [
            *(nn.ConvTranspose1D(3, 5, 3, stride=2), nn.HardSwish(), nn.Upsample(2)),
            *(nn.Conv1D(5, 7, 3, padding="causal"), nn.Attention(7, 1, causal=True), nn.GlobalAvgPool()),
        ],
        (4, 3),
    ),
    own: (lambda: [Own()], (7, 3)),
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


@pytest.mark.parametrize("count", [77, 500])
def test_a_small_cell_predicts_many_samples_in_blocks(count):
    model = nn.Sequential(nn.LSTM(3, 15))
    x = np.random.default_rng(0).normal(size=(count, 4, 3))
    np.testing.assert_allclose(model.forward(x), lstm(x, *model.state_dict().values()), atol=1e-5)
