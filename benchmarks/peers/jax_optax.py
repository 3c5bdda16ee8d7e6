"""JAX with Optax: a jitted step with donated buffers, and a scan over the whole epoch."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sprat import nn


def normalised(x, axes, w, b):
    return (x - x.mean(axes, keepdims=True)) * jax.lax.rsqrt(x.var(axes, keepdims=True) + 1e-5) * w + b


def chain(layers, x, weights):
    for layer in layers:
        x = apply(layer, x, weights)
    return x


def apply(layer, x, weights):
    if isinstance(layer, nn.Residual):
        return chain(layer.layers, x, weights) + chain(layer.shortcut, x, weights)
    w, b, *more = [next(weights) for _ in layer.collect_params()] + [0, 0]
    match layer:
        case nn.Dense():
            return x @ w + b
        case nn.Conv1D() | nn.Conv2D():
            axes, padding = "HW"[: layer.axes], "SAME" if layer.padding == "same" else "VALID"
            numbers, strides = (f"N{axes}C", f"{axes}IO", f"N{axes}C"), [layer.stride] * layer.axes
            return b + jax.lax.conv_general_dilated(x, w, strides, padding, None, None, numbers, layer.groups)
        case nn.MaxPool1D() | nn.MaxPool2D():  # a reshape trains several times as fast as reduce_window
            halves = [extent // 2 for extent in x.shape[1:-1]]
            x = x[:, *[slice(2 * half) for half in halves]]
            return x.reshape(len(x), *[n for half in halves for n in (half, 2)], -1).max((2, 4)[: layer.axes])
        case nn.BatchNorm():  # without running statistics, to JAX's benefit
            return normalised(x, tuple(range(x.ndim - 1)), w, b)
        case nn.LayerNorm():
            return normalised(x, -1, w, b)
        case nn.Attention():
            q, k, v = (x @ w + b).reshape(*x.shape[:2], 3, layer.num_heads, -1).transpose(2, 0, 3, 1, 4)
            mixed = jax.nn.softmax(q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5) @ v
            return mixed.swapaxes(1, 2).reshape(x.shape) @ more[0] + more[1]
        case nn.Positions():
            return x + w
        case nn.ClassToken():
            return jnp.concatenate([jnp.broadcast_to(w, x[:, :1].shape), x], 1)
        case nn.FirstToken():
            return x[:, 0]
        case nn.GlobalAvgPool():
            return x.mean(tuple(range(1, x.ndim - 1)))
        case nn.Flatten():
            return x.reshape(len(x), -1)
    return {nn.ReLU: jax.nn.relu, nn.GELU: jax.nn.gelu}[type(layer)](x)


def trainer(workload, x, y, scan):
    model, optimizer, rng = workload.model(), optax.adam(1e-3), np.random.default_rng(0)
    weights = [jnp.array(weight) for weight, _ in model.collect_params()]
    state, x, y = (weights, optimizer.init(weights)), jnp.asarray(x), jnp.asarray(y)

    def step(state, rows, x, y):
        def loss(weights):
            logits = chain(model, x[rows], iter(weights))
            return optax.softmax_cross_entropy_with_integer_labels(logits, y[rows]).mean()

        value, gradients = jax.value_and_grad(loss)(state[0])
        updates, moments = optimizer.update(gradients, state[1])
        return (optax.apply_updates(state[0], updates), moments), value

    def epoch(state, batches, x, y):
        return jax.lax.scan(partial(step, x=x, y=y), state, batches)

    compiled = jax.jit(epoch if scan else step, donate_argnums=0)

    def train(epochs):
        nonlocal state
        for _ in range(epochs):
            batches = rng.permutation(len(x)).reshape(-1, workload.batch).astype(np.int32)
            for rows in [batches] if scan else batches:
                state, losses = compiled(state, rows, x, y)
        losses.block_until_ready()

    return train


def variants(workload, x, y):
    found = {"JAX step": partial(trainer, workload, x, y, False)}
    # Inside a scan XLA's convolutions run many times slower, which takes minutes on the larger nets.
    if len(workload.shape) < 3 or workload.multiply_adds() < 1e6:
        found["JAX scan"] = partial(trainer, workload, x, y, True)
    return found
