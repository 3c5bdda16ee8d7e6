"""JAX on models of Sprat's layers."""

from functools import partial

import jax
import jax.numpy as jnp
import optax

from benchmarks.own_layers import Formula, channels_last, functions_of, in_peer
from benchmarks.peers.jax_training import first_weights, training_variants, waited_for
from sprat import nn

FUNCTIONS = functions_of(jnp, jax.nn)
ACTIVATIONS = {
    nn.ReLU: jax.nn.relu,
    nn.LeakyReLU: jax.nn.leaky_relu,
    nn.Sigmoid: jax.nn.sigmoid,
    nn.Tanh: jnp.tanh,
    nn.GELU: jax.nn.gelu,
    nn.SiLU: jax.nn.silu,
    nn.Softmax: jax.nn.softmax,
}


def normalised(x, axes, w, b):
    return (x - x.mean(axes, keepdims=True)) * jax.lax.rsqrt(x.var(axes, keepdims=True) + 1e-5) * w + b


def pooled(layer, x):
    size, stride, axes = layer.size, layer.stride or layer.size, layer.axes
    is_max = isinstance(layer, nn.MaxPool1D | nn.MaxPool2D)
    if size == stride:  # a reshape trains several times as fast as reduce_window
        counts = [extent // size for extent in x.shape[1:-1]]
        x = x[:, *[slice(size * count) for count in counts]]
        x = x.reshape(len(x), *[n for count in counts for n in (count, size)], -1)
        return (x.max if is_max else x.mean)((2, 4)[:axes])
    window = (1, *[size] * axes, 1), (1, *[stride] * axes, 1), "VALID"
    if is_max:
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, *window)
    return jax.lax.reduce_window(x, 0.0, jax.lax.add, *window) / size**axes


def gru(h, x, r):
    (x0, x1, x2), (r0, r1, r2) = jnp.split(x, 3, -1), jnp.split(r, 3, -1)
    new = jnp.tanh(x2 + jax.nn.sigmoid(x0 + r0) * r2)
    return [new + jax.nn.sigmoid(x1 + r1) * (h[0] - new)]


def lstm(states, x, r):
    enter, forget, new, leave = jnp.split(x + r, 4, -1)
    c = jax.nn.sigmoid(forget) * states[1] + jax.nn.sigmoid(enter) * jnp.tanh(new)
    return [jax.nn.sigmoid(leave) * jnp.tanh(c), c]


def recurrent(cell, weights, x, sequence=False, reverse=False):
    """The inputs of all steps are projected at once, before the scan."""
    w, u, w_bias, u_bias = (next(weights) for _ in range(4))

    def step(states, x):
        states = cell(states, x, states[0] @ u + u_bias)
        return states, states[0] if sequence else None

    zeros = [jnp.zeros((len(x), len(u)))] * (1 + (cell is lstm))
    last, steps = jax.lax.scan(step, zeros, x.swapaxes(0, 1) @ w + w_bias, reverse=reverse)
    return steps.swapaxes(0, 1) if sequence else last[0]


def part_of_formula(part, weights, key):
    if isinstance(part, nn.Parameter):
        return next(weights)
    own = [next(weights) for _ in part.collect_params()]
    return lambda x: apply(part, x, iter(own), key)


def chain(layers, x, weights, key):
    """`key` is None in inference."""
    for number, layer in enumerate(layers):
        x = apply(layer, x, weights, None if key is None else jax.random.fold_in(key, number))
    return x


def apply(layer, x, weights, key):
    match layer:
        case Formula():
            parts = [part_of_formula(part, weights, key) for part in layer.parts]
            return layer.function(channels_last(FUNCTIONS, x), x, *parts)
        case nn.Sequential():
            return chain(layer, x, weights, key)
        case nn.Residual():
            return chain(layer.layers, x, weights, key) + chain(layer.shortcut, x, weights, key)
        case nn.GRU() | nn.LSTM():
            cell, ways = gru if isinstance(layer, nn.GRU) else lstm, (False, True)[: 1 + layer.bidirectional]
            return jnp.concatenate([recurrent(cell, weights, x, layer.sequence, way) for way in ways], -1)
    w, b, *more = [next(weights) for _ in layer.collect_params()] + [0, 0]
    match layer:
        case nn.Dense():
            return x @ w + b
        case nn.Conv1D() | nn.Conv2D():
            axes, padding = "HW"[: layer.axes], "SAME" if layer.padding == "same" else "VALID"
            numbers = f"N{axes}C", f"{axes}IO", f"N{axes}C"
            strides, dilation = [layer.stride] * layer.axes, [layer.dilation] * layer.axes
            return b + jax.lax.conv_general_dilated(
                x, w, strides, padding, None, dilation, numbers, layer.groups
            )
        case nn.MaxPool1D() | nn.MaxPool2D() | nn.AvgPool1D() | nn.AvgPool2D():
            return pooled(layer, x)
        case nn.BatchNorm():  # without running statistics, to JAX's benefit
            return x * w + b if key is None else normalised(x, tuple(range(x.ndim - 1)), w, b)
        case nn.RMSNorm():
            return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-7) * w
        case nn.LayerNorm():
            return normalised(x, -1, w, b)
        case nn.Dropout():
            return x if key is None else x * jax.random.bernoulli(key, 1 - layer.p, x.shape) / (1 - layer.p)
        case nn.Standardize():
            return (x - layer.mean) / layer.std
        case nn.Attention():
            q, k, v = (x @ w + b).reshape(*x.shape[:2], 3, layer.num_heads, -1).transpose(2, 0, 3, 1, 4)
            mixed = jax.nn.softmax(q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5) @ v
            return mixed.swapaxes(1, 2).reshape(x.shape) @ more[0] + more[1]
        case nn.Patches():
            squares = x.reshape(len(x), x.shape[1] // layer.size, layer.size, x.shape[2] // layer.size, -1)
            return squares.swapaxes(2, 3).reshape(len(x), *layer.output_shape(x.shape[1:]))
        case nn.Positions():
            return x + w
        case nn.ClassToken():
            return jnp.concatenate([jnp.broadcast_to(w, x[:, :1].shape), x], 1)
        case nn.FirstToken():
            return x[:, 0]
        case nn.GlobalAvgPool():
            return x.mean(tuple(range(1, x.ndim - 1)))
        case nn.Flatten() | nn.Reshape():
            return x.reshape(len(x), *layer.output_shape(x.shape[1:]))
    return ACTIVATIONS[type(layer)](x)


def without_softmax(model):
    return model[:-1] if isinstance(model[-1], nn.Softmax) else list(model)


def backward(workload, x):
    model = workload.model()

    @jax.jit
    def both_passes(weights, x, dy, seed):
        z, pull = jax.vjp(lambda weights, x: chain(model, x, iter(weights), jax.random.key(seed)), weights, x)
        return z, pull(dy)

    dy = jnp.ones((len(x), workload.classes))
    return waited_for(partial(both_passes, first_weights(model), jnp.asarray(x), dy, jnp.array(0)))


def predictor(workload, x):
    model = workload.model()
    predict = jax.jit(lambda weights, x: chain(without_softmax(model), x, iter(weights), None).argmax(1))
    return waited_for(partial(predict, first_weights(model), jnp.asarray(x)))


def variants(workload, call, x, y):
    if call in ("backward", "predict"):
        return {"JAX": partial(backward if call == "backward" else predictor, workload, x)}
    layers, loss = without_softmax(workload.model()), optax.softmax_cross_entropy_with_integer_labels
    if callable(workload.loss):
        loss = in_peer(workload.loss, FUNCTIONS)

    def losses(weights, key, x, y):
        return loss(chain(layers, x, weights, key), y)

    # Inside a scan XLA's convolutions run many times slower, and a long step has no overhead to save.
    may_scan = not workload.has_convolutions and workload.batch * workload.multiply_adds() < 3e9
    return training_variants(losses, workload, call, x, y, may_scan)
