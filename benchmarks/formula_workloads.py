"""Recurrent nets, and the models and losses of the examples. Each peer has its own by the same name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from examples import char_transformer, dqn_cart_pole, gru_forecaster, table_embeddings, vae_mnist
from sprat import nn

CLASSES, LETTERS = 6, 96


@dataclass(frozen=True)
class Workload:
    kind: str
    model: Callable[[], nn.Module]
    draw: Callable[[np.random.Generator, int], tuple[Any, Any]]  # inputs and targets
    batch: int
    samples: int  # in an epoch
    loss: Any = "cross_entropy"
    call: str = "fit"

    def data(self, count=None):
        return self.draw(np.random.default_rng(0), count or self.samples)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def signals(shape, rng, count):
    return normal(rng, count, *shape), rng.integers(CLASSES, size=count)


def classifier(cell, inputs, width):
    return nn.Sequential(cell(inputs, width), nn.Dense(width, CLASSES))


def recurrent(cell, steps, inputs, width, batch):
    model, draw = partial(classifier, cell, inputs, width), partial(signals, (steps, inputs))
    return Workload(cell.__name__.lower(), model, draw, batch, 16 * batch)


def demand(rng, count):
    return normal(rng, count, gru_forecaster.PAST, 2), normal(rng, count, gru_forecaster.AHEAD)


def text(rng, count):
    return tuple(rng.integers(LETTERS, size=(2, count, char_transformer.CONTEXT)))


def images(rng, count):
    return (rng.random((count, 28, 28, 1), np.float32),) * 2


def sales(rng, count):
    (shop, product, numbers), sold = table_embeddings.simulated(count, rng)
    return (shop, product, numbers.astype(np.float32)), sold.astype(np.float32)


def moves(rng, count):
    return normal(rng, count, 4), (rng.integers(2, size=count), normal(rng, count))


SUITES = {
    "recurrent": {
        "gru-32": recurrent(nn.GRU, 128, 6, 32, 32),
        "lstm-32": recurrent(nn.LSTM, 128, 6, 32, 32),
        "lstm-64": recurrent(nn.LSTM, 50, 14, 64, 64),
        "gru-128": recurrent(nn.GRU, 49, 10, 128, 64),
    },
    "examples": {
        "forecaster": Workload(
            "forecaster", gru_forecaster.forecaster, demand, 64, 1024, gru_forecaster.pinball
        ),
        "writer": Workload("writer", partial(char_transformer.Writer, LETTERS), text, 32, 256),
        "vae": Workload("vae", vae_mnist.VAE, images, 64, 1024, vae_mnist.negative_elbo),
        "sales": Workload("sales", table_embeddings.Sales, sales, 256, 16384, "huber"),
        "dqn": Workload(
            "dqn", dqn_cart_pole.q_network, moves, 128, 128, dqn_cart_pole.temporal_difference, "step"
        ),
    },
}
WORKLOADS = {name: workload for suite in SUITES.values() for name, workload in suite.items()}
