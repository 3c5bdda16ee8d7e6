"""Random models of all layer kinds, branches and formulas, with odd widths and batches from 1 to 512.

`random_workload(seed)` has `model()`, `data()`, `loss` and `batch`.
"""

import math
import random
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import own_layers as own
from benchmarks.own_layers import Formula
from benchmarks.workloads import Workload
from sprat import nn

FAMILIES = "table", "signal", "image", "recurrent", "table", "signal", "image", "tokens", "recurrent"
ACTIVATIONS = nn.ReLU, nn.ReLU, nn.ReLU, nn.LeakyReLU, nn.Sigmoid, nn.Tanh, nn.GELU, nn.SiLU
EPOCH_MULTIPLY_ADDS = 2e9
STEP_MULTIPLY_ADDS = 4e9  # at most, to keep a run short


class Builder:
    def __init__(self, seed, shape=None):
        self.rng, self.model = random.Random(seed), nn.Sequential(input_shape=shape)

    def size(self, least, most):
        """Each octave is equally likely."""
        return round(math.exp(self.rng.uniform(math.log(least), math.log(most))))

    def pick(self, *options):
        return self.rng.choice(options)

    def chance(self, share):
        return self.rng.random() < share

    @property
    def shape(self):
        return self.model.output_shape(self.model.input_shape)

    def add(self, *layers):
        for layer in layers:
            self.model.add(layer)

    def formula(self):
        """Now and then, a user's own layer with a weight for each channel."""
        if self.chance(0.2):
            self.add(Formula(self.pick(*own.WITH_A_WEIGHT), nn.Parameter(np.ones(self.shape[-1]))))

    def branch(self, linear, activation):
        """Now and then, a fork. `linear(inputs, outputs)` makes a layer that keeps the positions."""
        width = self.shape[-1]
        other = self.size(max(2, width // 3), width)
        kind = self.pick("residual", "residual", "towers", "gated", "highway", *[None] * 8)
        if kind == "residual":
            self.add(nn.Residual(linear(width, width), activation()))
        elif kind == "towers":
            left = nn.Sequential(linear(width, other), activation())
            right = nn.Sequential(linear(width, other), activation(), linear(other, width), activation())
            self.add(Formula(own.towers, left, right))
        elif kind == "gated":
            self.add(Formula(own.gated, linear(width, other), linear(width, other)))
        elif kind == "highway":
            value = nn.Sequential(linear(width, width), activation())
            self.add(Formula(own.highway, value, linear(width, width)))

    def dense_blocks(self, activation, count, batch):
        norms = [nn.LayerNorm, nn.RMSNorm, *[nn.BatchNorm] * 2 * (batch > 1)]
        for _ in range(count):
            width = self.size(8, 400)
            self.add(nn.Dense(self.shape[0], width))
            if self.chance(0.35):
                self.add(self.pick(*norms)(width))
            self.add(activation())
            if self.chance(0.2):
                self.add(nn.Dropout(0.2))
            self.formula()
            self.branch(nn.Dense, activation)

    def convolution_blocks(self, activation):
        axes = len(self.shape) - 1
        conv = (nn.Conv1D, nn.Conv2D)[axes - 1]
        pools = ((nn.MaxPool1D, nn.AvgPool1D), (nn.MaxPool2D, nn.AvgPool2D))[axes - 1]
        normed = self.chance(0.4)
        for block in range(self.pick(2, 2, 3, 4)):
            inputs, width = self.shape[-1], self.size(4 << block, min(96, 32 << block))
            size, stride = self.pick(3, 3, 5, 7 if axes == 1 else 3), self.pick(1, 1, 2)
            dilation = self.pick(1, 1, 1, 2) if stride == 1 else 1
            padding = self.pick(0, "same") if min(self.shape[:-1]) > 2 * size * dilation else "same"
            options = {"stride": stride, "padding": padding, "dilation": dilation}
            if block and self.chance(0.25):
                self.add(conv(inputs, inputs, size, groups=inputs, **options), conv(inputs, width, 1))
            else:
                self.add(conv(inputs, width, size, bias=not normed, **options))
            self.add(*[nn.BatchNorm(width)] * normed, activation())
            if stride == 1 and min(self.shape[:-1]) >= 6 and self.chance(0.8):
                self.add(self.pick(pools[0], *pools)(*self.pick([2], [2], [2], [3], [3, 2])))
            if self.chance(0.1):
                narrow = max(2, width // 4)
                gate = nn.Sequential(conv(width, narrow, 1), nn.ReLU(), conv(narrow, width, 1))
                self.add(Formula(own.excited, gate))
            self.formula()
            self.branch(partial(conv, kernel_size=3, padding="same"), activation)
        if math.prod(self.shape) > 4000 or self.chance(0.4):
            self.add(Formula(own.statistics_pool) if self.chance(0.25) else nn.GlobalAvgPool())
        else:
            self.add(nn.Flatten())

    def recurrent_blocks(self, activation):
        cell = partial(self.pick(nn.GRU, nn.LSTM), bidirectional=self.chance(0.25))
        kind = self.pick("plain", "plain", "stacked", "convolved", "pooled")
        if kind == "convolved":
            self.add(nn.Conv1D(self.shape[-1], self.size(8, 48), 5, stride=2), activation())
        elif kind == "stacked":
            self.add(cell(self.shape[-1], self.size(8, 96), sequence=True))
            self.formula()
        self.add(cell(self.shape[-1], self.size(8, 160), sequence=kind == "pooled"))
        if kind == "pooled":
            self.add(Formula(own.attention_pool, nn.Dense(self.shape[-1], 1)))

    def attention_blocks(self, activation):
        if len(self.shape) == 3:
            self.add(nn.Patches(4))
        else:
            self.add(nn.Reshape(self.shape[0] // 2, -1))
        heads, has_token = self.pick(1, 2, 3, 4), self.chance(0.4)
        dim, norm = heads * self.size(5, 32), self.pick(nn.LayerNorm, nn.LayerNorm, nn.RMSNorm)
        self.add(nn.Dense(self.shape[1], dim), *[nn.ClassToken(dim)] * has_token)
        self.add(nn.Positions(*self.shape))
        for _ in range(self.pick(1, 2, 3)):
            wide = self.size(dim, 4 * dim)
            self.add(nn.Residual(norm(dim), nn.Attention(dim, heads)))
            widen = [nn.Dense(dim, wide), activation()]
            if self.chance(0.25):
                widen = [Formula(own.gated, nn.Dense(dim, wide), nn.Dense(dim, wide))]
            self.add(nn.Residual(norm(dim), *widen, nn.Dense(wide, dim)))
        self.add(norm(dim), nn.FirstToken() if has_token else nn.GlobalAvgPool())


def _model(seed, family, batch, loss, shape, classes):
    draw = Builder(f"layers {seed}", shape)
    activation = draw.pick(*ACTIVATIONS)
    if draw.chance(0.3):
        draw.add(nn.Standardize([0.1] * shape[-1], [1.5] * shape[-1]))
    if family == "tokens":
        draw.attention_blocks(activation)
    elif family == "table":
        draw.dense_blocks(activation, draw.pick(1, 2, 2, 3), batch)
    else:
        (draw.recurrent_blocks if family == "recurrent" else draw.convolution_blocks)(activation)
        draw.dense_blocks(activation, draw.pick(0, 1), batch)
    draw.add(
        nn.Dense(draw.shape[0], classes), *[nn.Softmax()] * (loss == "cross_entropy" and draw.chance(0.2))
    )
    return draw.model


def family_of(seed):
    return FAMILIES[seed % len(FAMILIES)]


def random_workload(seed):
    draw = Builder(f"data {seed}")
    family = family_of(seed)
    side, channels = 4 * draw.size(3, 12), draw.pick(1, 3)
    shapes = {
        "table": (draw.size(4, 800),),
        "signal": (draw.size(30, 400), draw.size(1, 12)),
        "image": (draw.size(12, 64), draw.size(12, 64), channels),
        "recurrent": (draw.size(12, 200), draw.size(1, 40)),
        "tokens": draw.pick((2 * draw.size(5, 50), draw.size(3, 50)), (side, side, channels)),
    }
    batch = draw.size(1, 512)
    loss = draw.pick(*own.LOSSES) if draw.chance(0.3) else "cross_entropy"
    layers = partial(_model, seed, family, batch, loss)
    workload = Workload(shapes[family], draw.size(2, 30), batch, batch, layers, loss=loss)
    work = workload.multiply_adds()
    batch = max(1, min(batch, int(STEP_MULTIPLY_ADDS / work)))
    # PyTorch takes milliseconds for a step of even the smallest recurrent net.
    steps = min(max(round(EPOCH_MULTIPLY_ADDS / work / batch), 2), 16 if family == "recurrent" else 64)
    return replace(workload, batch=batch, samples=steps * batch)
