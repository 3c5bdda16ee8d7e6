"""Random models of all layer kinds, with odd widths and batches from 1 to 512."""

import math
import random
from dataclasses import replace
from functools import partial

from benchmarks.workloads import Workload
from sprat import nn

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
            if self.chance(0.15):
                self.add(nn.Residual(nn.Dense(width, width), activation()))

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
            if self.chance(0.15):
                self.add(nn.Residual(conv(width, width, 3, padding="same"), activation()))
        self.add(nn.GlobalAvgPool() if math.prod(self.shape) > 4000 or self.chance(0.4) else nn.Flatten())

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
            self.add(nn.Residual(norm(dim), nn.Dense(dim, wide), activation(), nn.Dense(wide, dim)))
        self.add(norm(dim), nn.FirstToken() if has_token else nn.GlobalAvgPool())


def _model(seed, family, batch, shape, classes):
    draw = Builder(f"layers {seed}", shape)
    activation = draw.pick(*ACTIVATIONS)
    if draw.chance(0.3):
        draw.add(nn.Standardize([0.1] * shape[-1], [1.5] * shape[-1]))
    if family == "tokens":
        draw.attention_blocks(activation)
    elif family == "table":
        draw.dense_blocks(activation, draw.pick(1, 2, 2, 3), batch)
    else:
        draw.convolution_blocks(activation)
        draw.dense_blocks(activation, draw.pick(0, 1), batch)
    draw.add(nn.Dense(draw.shape[0], classes), *[nn.Softmax()] * draw.chance(0.2))
    return draw.model


def random_workload(seed):
    """Returns its family too. These take turns."""
    draw = Builder(f"data {seed}")
    family = ("table", "signal", "image", "table", "signal", "image", "tokens")[seed % 7]
    side, channels = 4 * draw.size(3, 12), draw.pick(1, 3)
    shapes = {
        "table": (draw.size(4, 800),),
        "signal": (draw.size(30, 400), draw.size(1, 12)),
        "image": (draw.size(12, 64), draw.size(12, 64), channels),
        "tokens": draw.pick((2 * draw.size(5, 50), draw.size(3, 50)), (side, side, channels)),
    }
    batch = draw.size(1, 512)
    workload = Workload(shapes[family], draw.size(2, 30), batch, batch, partial(_model, seed, family, batch))
    batch = max(1, min(batch, int(STEP_MULTIPLY_ADDS / workload.multiply_adds())))
    steps = min(max(round(EPOCH_MULTIPLY_ADDS / workload.multiply_adds() / batch), 2), 128)
    return family, replace(workload, batch=batch, samples=steps * batch)
