"""The models that the training benchmarks time. Each peer builds its own from Sprat's layers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from sprat import nn


@dataclass(frozen=True)
class Workload:
    shape: tuple[int, ...]
    classes: int
    batch: int
    samples: int  # in an epoch
    layers: Callable[[tuple[int, ...], int], nn.Sequential]
    target: float | None = None  # the multiple of the fastest peer that Sprat aims at
    loss: str | Callable = "cross_entropy"
    of_peak: float | None = None  # the share of the matmul peak that Sprat aims at

    def model(self):
        return self.layers(self.shape, self.classes)

    def data(self, count=None):
        rng, count = np.random.default_rng(0), count or self.samples
        return rng.standard_normal((count, *self.shape), np.float32), rng.integers(0, self.classes, count)

    @property
    def has_convolutions(self):
        return any(isinstance(layer, nn.Conv1D | nn.Conv2D) for _, layer in self.model().walk())

    def multiply_adds(self):
        """To train on one sample directly: three products a layer, but no input gradient for the first."""
        nodes = self.model().graph((self.shape,)).nodes
        counts = [count for node in nodes if (count := node.op.multiply_adds(node))]
        return 3 * sum(counts) - counts[0]


def _mlp(hidden, shape, classes):
    return nn.MLP([*shape, *hidden, classes])


def mlp(*hidden):
    return partial(_mlp, hidden)


def cnn(preset, filters, kernel, hidden):
    return partial(preset, filters=filters, kernels=kernel, fc_units=hidden)


def strided(shape, classes):
    conv, widths = nn.Conv1D if len(shape) == 2 else nn.Conv2D, (shape[-1], 20, 40)
    model = nn.Sequential(input_shape=shape)
    for inputs, outputs, stride in zip(widths, (*widths[1:], 40), (2, 1, 2), strict=True):
        model.add(conv(inputs, outputs, 3, stride=stride, padding="same")).add(nn.ReLU())
    model.add(nn.Flatten())
    return model.add(nn.Dense(*model.output_shape(shape), classes))


def normed(conv, *sizes, relu=True, **options):
    return [conv(*sizes, padding="same", bias=False, **options), nn.BatchNorm(sizes[1]), *[nn.ReLU()] * relu]


def batch_norm_net(shape, classes):
    widths, layers = (shape[-1], 24, 32, 48, 48), []
    for inputs, outputs, stride in zip(widths, widths[1:], (2, 2, 2, 1), strict=False):
        layers += normed(nn.Conv1D, inputs, outputs, 5, stride=stride)
    return nn.Sequential(*layers, nn.GlobalAvgPool(), nn.Dense(48, classes))


def separable(inputs, outputs, stride=1):
    depthwise = normed(nn.Conv2D, inputs, inputs, 3, groups=inputs, stride=stride)
    return depthwise + normed(nn.Conv2D, inputs, outputs, 1)


def ds_cnn(shape, classes):
    """MLPerf Tiny's keyword spotter, without its dropout."""
    layers = normed(nn.Conv2D, shape[-1], 64, (10, 4), stride=2)
    for _ in range(4):
        layers += separable(64, 64)
    return nn.Sequential(*layers, nn.GlobalAvgPool(), nn.Dense(64, classes))


def resnet8(shape, classes):
    """MLPerf Tiny's image classifier."""
    layers = normed(nn.Conv2D, shape[-1], 16, 3)
    for inputs, outputs, stride in (16, 16, 1), (16, 32, 2), (32, 64, 2):
        main = normed(nn.Conv2D, inputs, outputs, 3, stride=stride)
        main += normed(nn.Conv2D, outputs, outputs, 3, relu=False)
        shortcut = nn.Conv2D(inputs, outputs, 1, stride=stride) if stride > 1 else None
        layers += [nn.Residual(*main, shortcut=shortcut), nn.ReLU()]
    return nn.Sequential(*layers, nn.GlobalAvgPool(), nn.Dense(64, classes))


def mobilenet(shape, classes):
    """MLPerf Tiny's person detector: MobileNetV1 at a quarter of its width."""
    widths = 8, 16, 32, 32, 64, 64, *[128] * 6, 256, 256
    layers = normed(nn.Conv2D, shape[-1], 8, 3, stride=2)
    for inputs, outputs in pairwise(widths):
        layers += separable(inputs, outputs, 2 if 8 < inputs < outputs else 1)
    return nn.Sequential(*layers, nn.GlobalAvgPool(), nn.Dense(256, classes))


def autoencoder(shape, outputs):
    """MLPerf Tiny's anomaly detector."""
    widths = (*shape, *[128] * 4, 8, *[128] * 4)
    blocks = [(nn.Dense(a, b), nn.BatchNorm(b), nn.ReLU()) for a, b in pairwise(widths)]
    return nn.Sequential(*[layer for block in blocks for layer in block], nn.Dense(128, outputs))


def vit(**sizes):
    return partial(nn.ViT, **sizes)


HAR, LENET = cnn(nn.CNN1D, (16, 32), 5, 32), cnn(nn.CNN2D, (6, 16), 5, (120, 84))
VIT_TINY = vit(dim=192, depth=12, heads=3, mlp_dim=768, pool="class")

SUITES = {
    "core": {
        "iris": Workload((4,), 3, 16, 1600, mlp(16, 8), 10),
        "sensor": Workload((64,), 6, 32, 8192, mlp(128), 3),
        "mnist": Workload((784,), 10, 64, 16384, mlp(128), 2),
        "wide": Workload((1024,), 10, 256, 4096, mlp(1024, 1024), 1),
        "har": Workload((128, 6), 6, 32, 4096, HAR, 6),
        "lenet": Workload((28, 28, 1), 10, 64, 4096, LENET, 9),
        "cifar": Workload((32, 32, 3), 10, 64, 1024, cnn(nn.CNN2D, (32, 64, 64), 3, 64), 4),
        "photo": Workload((96, 96, 3), 5, 32, 256, cnn(nn.CNN2D, (16, 32, 64), 3, 64), 3),
    },
    "odd": {
        "mlp-b100": Workload((77,), 5, 100, 8000, mlp(100, 50)),
        "signal-b24": Workload((100, 5), 7, 24, 2400, cnn(nn.CNN1D, (20, 20), 7, 50)),
        "signal-strided": Workload((150, 5), 7, 100, 3000, strided),
        "image-b24": Workload((30, 30, 3), 7, 24, 1200, cnn(nn.CNN2D, (5, 20), 3, 50)),
        "image-strided": Workload((30, 30, 5), 7, 100, 1000, strided),
    },
    "modern": {
        "vit": Workload((64, 48), 10, 32, 256, vit(dim=64, depth=4, heads=4, mlp_dim=128), of_peak=0.85),
        "batch-norm": Workload((128, 6), 6, 64, 4096, batch_norm_net, 4),
        "ds-cnn": Workload((49, 10, 1), 12, 64, 512, ds_cnn, 3.5),
        "resnet-8": Workload((32, 32, 3), 10, 32, 256, resnet8, 2),
        "vit-tiny": Workload((196, 768), 10, 32, 32, VIT_TINY, 1),
        "vit-tiny-b1": Workload((196, 768), 10, 1, 4, VIT_TINY, 1),
    },
    "short-last-batch": {
        "mnist-short": Workload((784,), 10, 256, 2 * 256 + 8, mlp(128), 2),
        "har-short": Workload((128, 6), 6, 64, 2 * 64 + 1, HAR, 2),
    },
    "small-batch": {
        f"{name}-b{batch}": Workload(shape, classes, batch, steps * batch, layers, 2)
        for name, shape, classes, steps, layers in (
            ("sensor", (64,), 6, 1024, mlp(128)),
            ("mnist", (784,), 10, 512, mlp(128)),
            ("har", (128, 6), 6, 256, HAR),
            ("lenet", (28, 28, 1), 10, 256, LENET),
        )
        for batch in (1, 8)
    },
}
WORKLOADS = {name: workload for suite in SUITES.values() for name, workload in suite.items()}
