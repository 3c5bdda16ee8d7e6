"""Built-in losses and layer norm, beside the same as a user writes them: python -m benchmarks.own_formulas"""

import time

import numpy as np

import sprat
from benchmarks.report import figure, row
from sprat import nn, ops

ROUNDS, TURN_SECONDS = 8, 0.05


class Norm(nn.Module):
    def __init__(self, features):
        self.weight, self.bias = nn.Parameter(np.ones(features)), nn.Parameter(np.zeros(features))

    def call(self, x):
        centred = x - x.mean(-1, keepdims=True)
        return centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * self.weight + self.bias


def cross_entropy(logits, label):
    return -np.take_along_axis(ops.log_softmax(logits), label[:, None], axis=1)


def binary_cross_entropy(logits, target):
    return ops.softplus(logits) - logits * target


def squared(output, target):
    return (output - target) ** 2


def huber(output, target):
    error = abs(output - target)
    return np.where(error < 1, 0.5 * error**2, error - 0.5)


def normed_mlp(norm):
    return nn.Sequential(nn.Dense(64, 128), norm(128), nn.ReLU(), nn.Dense(128, 10))


def transformer(norm):
    attend = nn.Residual(norm(64), nn.Attention(64, 4))
    mix = nn.Residual(norm(64), nn.Dense(64, 128), nn.GELU(), nn.Dense(128, 64))
    return nn.Sequential(attend, mix, norm(64), nn.GlobalAvgPool(), nn.Dense(64, 10))


def pairs():
    """Each case's name, its data, and its two models with their losses."""
    rng = np.random.default_rng(0)
    x, labels = rng.standard_normal((4096, 64), np.float32), rng.integers(10, size=4096)
    values = rng.random((4096, 10), np.float32)
    losses = {"cross_entropy": cross_entropy, "binary_cross_entropy": binary_cross_entropy}
    for name, own in (losses | {"mse": squared, "huber": huber}).items():
        y = labels if name == "cross_entropy" else values
        yield f"{name}, 64-128-10", (x, y), [(nn.MLP([64, 128, 10]), loss) for loss in (name, own)]
    for net, inputs in (normed_mlp, x), (transformer, x.reshape(-1, 32, 64)):
        models = [(net(norm), "cross_entropy") for norm in (nn.LayerNorm, Norm)]
        yield f"Layer norm, {net.__name__.replace('_', ' ')}", (inputs, labels[: len(inputs)]), models


def epoch_seconds(trainer, data, epochs):
    began = time.perf_counter()
    trainer.fit(data, epochs, progress=False)
    return (time.perf_counter() - began) / epochs


def ratio(data, models):
    """The formula's speed over that of the built-in part."""
    trainers = [sprat.Trainer(model, sprat.Adam(), loss) for model, loss in models]
    best = [min(epoch_seconds(trainer, data, 1) for _ in range(2)) for trainer in trainers]
    for _ in range(ROUNDS):
        epochs = max(1, round(TURN_SECONDS / best[0]))
        best = np.minimum(best, [epoch_seconds(trainer, data, epochs) for trainer in trainers])
    return best[0] / best[1]


def main():
    ratios = []
    for name, data, models in pairs():
        ratios.append(ratio(data, models))
        row(name, ratios[-1])
    figure("own-formulas", f"{min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    main()
