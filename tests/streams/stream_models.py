"""Nets of every kind that a stream cuts differently, each with a hop."""

import numpy as np

from sprat import nn


class Branches(nn.Module):
    """Branches of unequal reach, one of them padded, and weights that depend on the position."""

    def __init__(self):
        self.short, self.long = nn.Conv1D(3, 4, 3), nn.Conv1D(3, 4, 3, dilation=3)
        self.padded, self.head = nn.Conv1D(4, 4, 3, padding="same"), nn.Dense(4, 3)
        self.places = nn.Parameter(np.linspace(0, 2, 4 * 29).reshape(29, 4))

    def call(self, x):
        both = np.tanh(self.short(x)[:, 2:-2] + self.long(x))[:, ::2]
        return self.head((both * self.places + self.padded(both)).mean(1)) + x[:, 5] + x.max(1)


class RandomNet(nn.Module):
    """Steps along time, of which each takes earlier results of `(time, 3)`."""

    def __init__(self, seed):
        self.random, self.parts, self.steps = np.random.default_rng(seed), [], []
        self.input_shape, self.task = (self.pick(60, 64, 77, 96), 3), "values"
        for k in range(self.pick(3, 5, 8)):
            self.steps.append((self.pick(k, k, k, k // 2), self.pick(*range(k + 1)), self.step()))

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def step(self):
        size, stride, cut = self.pick(1, 2, 3), self.pick(1, 1, 2, 3), self.pick(0, 1, 4)
        padding = self.pick("valid", "valid", "causal", "same")
        layer = self.pick(
            *[nn.Conv1D(3, 3, size, stride=stride, dilation=self.pick(1, 2), padding=padding)] * 4,
            *(nn.MaxPool1D(size, stride), nn.AvgPool1D(size), nn.LayerNorm(3), nn.Dense(3, 3)),
            nn.GRU(3, 3, sequence=True),
        )
        self.parts.append(layer)

        def joined(x, y):
            shorter = min(x.shape[1], y.shape[1])
            return np.tanh(x[:, -shorter:] + y[:, :shorter])

        return self.pick(
            *[lambda x, y: layer(x) if x.shape[1] > 5 else x] * 6,
            *(joined, joined, lambda x, y: x - y.mean(1, keepdims=True), lambda x, y: x[:, ::-1]),
            lambda x, y: x[:, min(cut, x.shape[1] - 1) :: stride],
            lambda x, y: x[:, -4:],
        )

    def call(self, x):
        known = [x]
        for first, second, step in self.steps:
            known.append(step(known[first], known[second]))
        return known[-1]


def causal(channels, dilation):
    return nn.Residual(nn.Conv1D(channels, channels, 3, dilation=dilation, padding="causal"), nn.ReLU())


def signal(*layers, shape=(64, 3), classes=3):
    model = nn.Sequential(*layers, input_shape=shape)
    return model.add(nn.Dense(model.output_shape(shape)[-1], classes))


def module(model, shape=(64, 3)):
    model.input_shape = shape
    return model


def unpadded():
    return signal(
        nn.Standardize([0.1, 0, -0.2], [1, 2, 0.5], low=-3, high=3),
        *(nn.Conv1D(3, 8, 5, stride=2), nn.BatchNorm(8), nn.ReLU()),
        *(nn.Conv1D(8, 8, 3), nn.ReLU(), nn.MaxPool1D(2)),
        *(nn.Conv1D(8, 12, 3), nn.Tanh(), nn.Flatten()),
        shape=(67, 3),
    )


def keywords():
    return signal(
        nn.LogMel(8000, 8, 128, 80),
        *(nn.Reshape(24, 8, 1), nn.Conv2D(1, 4, 3), nn.ReLU(), nn.MaxPool2D(2), nn.GlobalAvgPool()),
        shape=(2000, 1),
    )


def recurrent():
    return signal(nn.Conv1D(3, 5, 3, stride=2), nn.LSTM(5, 6, sequence=True), nn.GRU(6, 7))


def padded():
    return signal(nn.Conv1D(3, 8, 5, stride=2, padding="same"), nn.ReLU(), nn.GlobalAvgPool())


def newest_of_causal(dilation):
    return signal(causal(3, 1), causal(3, 4), causal(3, dilation), nn.Lambda(lambda x: x[:, -1]))


MODELS = {
    "unpadded": (unpadded, 8),
    "unpadded, at a hop that its last stride does not divide": (unpadded, 6),
    "unpadded, at a hop beyond the window": (unpadded, 80),
    "padded": (padded, 7),
    "causal": (lambda: newest_of_causal(16), 3),
    "causal, reaching its padding": (lambda: newest_of_causal(30), 3),
    "branches": (lambda: module(Branches()), 4),
    "keywords": (keywords, 320),
    "bidirectional": (lambda: signal(nn.GRU(3, 4, bidirectional=True)), 8),
    "one axis": (lambda: signal(nn.Conv1D(1, 4, 5), nn.AvgPool1D(3, 2), nn.Flatten(), shape=(40,)), 4),
}


def readings_for(model, windows=4, seed=0):
    """Noise that swells and fades, so that the answers change."""
    window, *reading = model.input_shape
    random, time = np.random.default_rng(seed), np.arange(windows * window) / window
    swell = np.sin(time[:, None] * random.uniform(1, 4, np.prod(reading, dtype=int)))
    return (swell * (3 + random.normal(size=swell.shape))).astype(np.float32).reshape(-1, *reading)


def windows_of(readings, window, hop):
    return np.stack([readings[end - window : end] for end in range(window, len(readings) + 1, hop)])


def each_hop(stream, readings):
    """What the stream makes of each whole window, before smoothing."""
    ends = range(stream.window, len(readings) + 1, stream.settings.hop)
    return [(stream.push(part), stream.latest)[1] for part in np.split(readings, ends)[:-1]]
