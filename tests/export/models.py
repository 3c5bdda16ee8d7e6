"""Models to export, with weights that hide no mistake."""

import copy
import runpy

import numpy as np
from export.tools import ROOT
from reference import randomise

from sprat import nn

WORKLOADS = runpy.run_path(ROOT / "benchmarks/workloads.py")["WORKLOADS"]


def every_image_layer():
    return nn.Sequential(
        nn.Standardize([1, -2, 30], [0.5, 2, 10], low=[-1, -9, -90], high=[9, 0.5, 90]),
        nn.Conv2D(3, 6, (3, 2), stride=(1, 2), padding="same"),
        nn.LeakyReLU(0.2),
        nn.MaxPool2D(2, 1),
        nn.BatchNorm(6),
        nn.Residual(nn.Conv2D(6, 6, 3, padding=2, dilation=2, groups=3, bias=False), nn.Tanh()),
        nn.AvgPool2D(2),
        nn.SiLU(),
        nn.Reshape(-1, 3),
        nn.Sequential(nn.Conv1D(3, 7, 3, padding=1), nn.MaxPool1D(2), nn.BatchNorm(7), nn.ReLU()),
        nn.Residual(nn.Conv1D(7, 5, 2, padding="same"), nn.Sigmoid(), shortcut=nn.Dense(7, 5)),
        nn.AvgPool1D(3, 2),
        nn.Dropout(0.3),
        nn.Flatten(),
        nn.Dense(25, 17),
        nn.BatchNorm(17),
        nn.GELU(),
        nn.Dense(17, 4),
        nn.Softmax(),
        input_shape=(9, 13, 3),
    )


def every_token_layer():
    return nn.Sequential(
        nn.Patches(2),
        nn.Dense(4, 6),
        nn.ClassToken(6),
        nn.Positions(7, 6),
        nn.Residual(nn.RMSNorm(6), nn.Attention(6, 2)),
        nn.Softmax(),
        nn.Residual(nn.FirstToken(), shortcut=nn.GlobalAvgPool()),
        nn.LayerNorm(6),
        nn.Dense(6, 3),
        input_shape=(4, 6),
    )


def every_sequence_layer():
    return nn.Sequential(
        nn.ConvTranspose2D(2, 3, 3, stride=2, padding="same"),
        nn.ReLU6(),
        nn.Clip(-0.5, 2.5),
        nn.Reshape(-1, 6),
        nn.Upsample(2),
        nn.ConvTranspose1D(6, 4, 2, padding=1),
        nn.HardSwish(),
        nn.Conv1D(4, 4, 3, padding="causal"),
        nn.GRU(4, 3, sequence=True, bidirectional=True),
        nn.Attention(6, 2, causal=True),
        nn.Residual(nn.LSTM(6, 6), shortcut=nn.GlobalMaxPool()),
        input_shape=(2, 1, 2),
    )


def every_spectral_layer():
    def branch(layer, features):
        return [layer, nn.Flatten(), nn.Standardize(0, 10), nn.Dense(features, 3)]

    return nn.Sequential(
        nn.Residual(
            nn.Residual(*branch(nn.Spectrogram(8, 20), 20), shortcut=branch(nn.BandPower(2), 4)),
            shortcut=nn.Residual(
                nn.LogMel(1000, 3, 15, 8),
                *branch(nn.RelativeLevel(3), 18),
                shortcut=branch(nn.MFCC(1000, 2, 3, 16, 9), 12),
            ),
        ),
        input_shape=(36, 2),
    )


def with_task(task, *layers, shape):
    model = nn.Sequential(*layers, input_shape=shape)
    model.task = task
    return model


def workload(name):
    model = WORKLOADS[name].model()
    model.input_shape = WORKLOADS[name].shape
    return model


BUILDERS = {
    "mlp": lambda: nn.MLP([77, 17, 7, 5]),
    "har": lambda: workload("har"),
    "batch-norm": lambda: workload("batch-norm"),
    "ds-cnn": lambda: workload("ds-cnn"),
    "resnet-8": lambda: workload("resnet-8"),
    "vit": lambda: nn.ViT((8, 8, 3), 5, patch_size=4, dim=16, depth=2, heads=2, mlp_dim=24, pool="class"),
    "image-layers": every_image_layer,
    "token-layers": every_token_layer,
    "sequence-layers": every_sequence_layer,
    "spectral-layers": every_spectral_layer,
    "decoder": lambda: nn.Sequential(
        *map(copy.deepcopy, every_sequence_layer()[:7]), nn.GlobalMaxPool(), input_shape=(2, 1, 2)
    ),
    "one-hot-embedding": lambda: nn.Sequential(
        nn.OneHotEmbedding([(1, 6)], 3), nn.Dense(7, 3), input_shape=(9,)
    ),
    "bins": lambda: nn.Sequential(
        nn.Bins([0, 2], [[-1, 0, 2], [-2, 1, 3]]), nn.Dense(7, 3), input_shape=(3,)
    ),
    "one-channel": lambda: nn.CNN2D((11, 10), 3, filters=7, fc_units=0),
    "binary": lambda: with_task(
        "binary", nn.Dense(7, 9), nn.Tanh(), nn.Dense(9, 1), nn.Sigmoid(), shape=(7,)
    ),
    "values": lambda: with_task(
        "values", nn.Dense(1, 7), nn.ReLU(), nn.Dense(7, 2), nn.Standardize([0.1, -3], [0.5, 2]), shape=(1,)
    ),
    "each-step": lambda: nn.Sequential(
        nn.Conv1D(2, 3, 3, padding="same"), nn.MaxPool1D(2, 1), input_shape=(5, 2)
    ),
}
FLOAT_ONLY = "vit", "token-layers", "sequence-layers", "spectral-layers"


def frozen(*layers):
    part = nn.Sequential(*layers)
    part.trainable = False
    return part


ENDINGS = {
    "untrained-sigmoid": lambda: nn.Sequential(nn.Dense(4, 1), nn.Sigmoid(), input_shape=4),
    "frozen-softmax": lambda: nn.Sequential(
        nn.Dense(4, 3), frozen(nn.Dense(3, 3), nn.Softmax()), input_shape=4
    ),
    "flattened-sigmoid": lambda: with_task(
        "binary", nn.Dense(4, 1), nn.Sigmoid(), nn.Flatten(), shape=(2, 4)
    ),
    "flattened-softmaxes": lambda: nn.Sequential(
        nn.Dense(4, 3), nn.Softmax(), nn.Flatten(), input_shape=(2, 4)
    ),
}


def offset_batch_norm():
    """Air pressure, gravity and a counter, scaled by nothing but a batch norm."""
    rng, model = np.random.default_rng(0), nn.Sequential(nn.BatchNorm(3), nn.Dense(3, 3), input_shape=3)
    x = np.float32(rng.normal([101325, 9.81, 1e6], [5, 0.01, 1], (200, 3)))
    randomise(model, rng)
    model[0].running_mean, model[0].running_var = x.mean(0, float), x.var(0, float)
    return model, x


def build(name, count=3):
    """A model and samples for it."""
    rng, model = np.random.default_rng(0), (BUILDERS | ENDINGS)[name]()
    x = rng.standard_normal((count, *model.input_shape), np.float32)
    return randomise(model, rng), x * model[0].std + model[0].mean if name == "image-layers" else x


def answers(model, x):
    return model.predict(x) if model.task == "values" else model.predict_proba(x)
