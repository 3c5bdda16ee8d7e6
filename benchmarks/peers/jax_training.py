"""JAX's training loop, with Optax: a jitted step with donated buffers, or a scan over the whole epoch."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.peers import repeated


def first_weights(model):
    return [jnp.array(weight) for weight, _ in model.collect_params()]


def waited_for(function):
    """Only the last result of a turn is waited for."""
    return lambda repeats: jax.block_until_ready(repeated(function)(repeats))


def trainer(losses, workload, call, x, y, scan):
    """`losses` takes an iterator over the weights, a key, inputs and targets."""
    optimizer, rng = optax.adam(1e-3), np.random.default_rng(0)
    weights = first_weights(workload.model())
    state, data = (weights, optimizer.init(weights)), jax.tree.map(jnp.asarray, (x, y))

    def step(state, rows, data):
        weights, moments = state
        batch = data if rows is None else jax.tree.map(lambda part: part[rows], data)
        key = jax.random.key(moments[0].count)
        loss, gradients = jax.value_and_grad(lambda w: losses(iter(w), key, *batch).mean())(weights)
        updates, moments = optimizer.update(gradients, moments)
        return (optax.apply_updates(weights, updates), moments), loss

    def epoch(state, batches, data):
        return jax.lax.scan(partial(step, data=data), state, batches)

    def shuffled():
        """The rows for each call of `update`. A short last batch has a call of its own."""
        order = rng.permutation(workload.samples).astype(np.int32)
        end = len(order) - len(order) % workload.batch
        whole, short = order[:end].reshape(-1, workload.batch), order[end:]
        if scan:
            return [whole, short[None]] if len(short) else [whole]
        return [*whole, short] if len(short) else whole

    update = jax.jit(epoch if scan else step, donate_argnums=0)

    def train():
        nonlocal state
        for rows in shuffled() if call == "fit" else [None]:
            state, loss = update(state, rows, data)
        return loss

    return waited_for(train)


def training_variants(losses, workload, call, x, y, may_scan):
    scans = {"JAX step": False, "JAX scan": True} if call == "fit" and may_scan else {"JAX step": False}
    return {name: partial(trainer, losses, workload, call, x, y, scan) for name, scan in scans.items()}
