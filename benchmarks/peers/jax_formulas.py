"""JAX on the formula workloads. Each loss takes Sprat's first weights in order, a key, inputs and targets."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.peers.jax_optax import gru, lstm, normalised, recurrent
from benchmarks.peers.jax_training import training_variants
from examples.char_transformer import DEPTH, HEADS
from examples.gru_forecaster import AHEAD, QUANTILES

CHANNELS_LAST = "NHWC", "HWIO", "NHWC"


def dense(weights, x):
    return x @ next(weights) + next(weights)


def classifier(cell, weights, key, x, y):
    return optax.softmax_cross_entropy_with_integer_labels(dense(weights, recurrent(cell, weights, x)), y)


def forecaster(weights, key, x, y):
    error = y[..., None] - dense(weights, recurrent(gru, weights, x)).reshape(-1, AHEAD, 3)
    return jnp.maximum(QUANTILES * error, (QUANTILES - 1) * error)


def writer(weights, key, x, y):
    def norm(x):
        return normalised(x, -1, next(weights), next(weights))

    x = next(weights)[x] + next(weights)
    for _ in range(DEPTH):
        q, k, v = dense(weights, norm(x)).reshape(*x.shape[:2], 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
        scores = jnp.where(np.tri(x.shape[1], dtype=bool), q @ k.mT * q.shape[-1] ** -0.5, -1e30)
        x += dense(weights, (jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(x.shape))
        x += dense(weights, jax.nn.gelu(dense(weights, norm(x))))
    return optax.softmax_cross_entropy_with_integer_labels(dense(weights, norm(x)), y)


def vae(weights, key, x, y):
    def down(x):
        return jax.lax.conv_general_dilated(x, next(weights), (2, 2), "SAME", None, None, CHANNELS_LAST)

    def up(x):
        w = next(weights).reshape(4, 4, x.shape[-1], -1)
        return jax.lax.conv_transpose(x, w, (2, 2), "SAME") + next(weights)

    for _ in range(2):
        x = jax.nn.relu(down(x) + next(weights))
    mean, log_variance = jnp.split(dense(weights, x.reshape(len(x), -1)), 2, -1)
    code = mean + jnp.exp(0.5 * log_variance) * jax.random.normal(key, mean.shape)
    logits = up(jax.nn.relu(up(jax.nn.relu(dense(weights, code)).reshape(x.shape))))
    divergence = 0.5 * (mean**2 + jnp.exp(log_variance) - 1 - log_variance)
    return optax.sigmoid_binary_cross_entropy(logits, y).sum((1, 2, 3)) + divergence.sum(1)


def mlp(weights, x):
    for _ in range(2):
        x = jax.nn.relu(dense(weights, x))
    return dense(weights, x)


def sales(weights, key, x, y):
    joined = jnp.concatenate([next(weights)[x[0]], next(weights)[x[1]], x[2]], -1)
    return optax.huber_loss(mlp(weights, joined)[:, 0], y)


def dqn(weights, key, x, y):
    return optax.huber_loss(jnp.take_along_axis(mlp(weights, x), y[0][:, None], 1)[:, 0], y[1])


LOSSES = {"gru": partial(classifier, gru), "lstm": partial(classifier, lstm), "forecaster": forecaster}
LOSSES |= {"writer": writer, "vae": vae, "sales": sales, "dqn": dqn}


def variants(workload, call, x, y):
    may_scan = workload.kind != "vae"  # inside a scan XLA's convolutions run many times slower
    return training_variants(LOSSES[workload.kind], workload, call, x, y, may_scan)
