"""JAX on the formula workloads. Each loss takes Sprat's first weights in order, a key, inputs and targets."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.peers import repeated
from benchmarks.peers.jax_optax import gru, lstm, normalised, recurrent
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


def runner(workload, call, x, y, scan):
    """The data already lies in JAX's arrays, and only the last result of a turn is waited for."""
    optimizer, rng = optax.adam(1e-3), np.random.default_rng(0)
    weights = [jnp.array(weight) for weight, _ in workload.model().collect_params()]
    state, data = (weights, optimizer.init(weights)), jax.tree.map(jnp.asarray, (x, y))

    def step(state, rows, data):
        batch = data if rows is None else jax.tree.map(lambda part: part[rows], data)
        key = jax.random.key(state[1][0].count)
        value, gradients = jax.value_and_grad(lambda w: LOSSES[workload.kind](iter(w), key, *batch).mean())(
            state[0]
        )
        updates, moments = optimizer.update(gradients, state[1])
        return (optax.apply_updates(state[0], updates), moments), value

    def epoch(state, batches, data):
        return jax.lax.scan(partial(step, data=data), state, batches)

    update = jax.jit(epoch if scan else step, donate_argnums=0)

    def train():
        nonlocal state
        batches = rng.permutation(workload.samples).reshape(-1, workload.batch).astype(np.int32)
        for rows in [None] if call == "step" else [batches] if scan else batches:
            state, losses = update(state, rows, data)
        return losses

    return lambda repeats: jax.block_until_ready(repeated(train)(repeats))


def variants(workload, call, x, y):
    found = {"JAX step": partial(runner, workload, call, x, y, False)}
    if call == "fit" and workload.kind != "vae":  # inside a scan XLA's convolutions run many times slower
        found["JAX scan"] = partial(runner, workload, call, x, y, True)
    return found
