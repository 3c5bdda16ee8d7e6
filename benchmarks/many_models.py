"""Models a second, with building them: sprat.fit_many against JAX's vmap over a scan.

    python -m benchmarks.many_models [--only WORKLOAD...] [--rounds N]

Each model has its own seed and learning rate. The rounds alternate, and each side's median counts. Neither
pays for compiling. JAX gets what suits it best: one order of the samples for all models, and the faster of
one device and a device a core, each in its own process.
"""

import argparse
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from benchmarks.report import at_least, row, table


class Workload(NamedTuple):
    models: int
    dims: tuple[int, ...]
    rows: int
    batch: int
    epochs: int
    target: float

    @property
    def rates(self):
        return np.geomspace(2e-3, 2e-2, self.models)

    def data(self):
        rng = np.random.default_rng(0)
        x = rng.standard_normal((self.rows, self.dims[0]), np.float32)
        return x, np.tanh(x @ rng.standard_normal((self.dims[0], self.dims[-1]))).argmax(1)


WORKLOADS = {
    "tiny": Workload(256, (4, 16, 8, 3), 144, 16, 50, target=4),
    "small": Workload(64, (30, 64, 32, 2), 512, 32, 20, target=2.5),
}


def with_sprat(work, x, y, *, in_a_loop=False):
    """Each model's loss in its last epoch."""
    import sprat

    trainers = [
        sprat.Trainer(sprat.nn.MLP(work.dims, seed=seed), sprat.Adam(rate), seed=seed)
        for seed, rate in enumerate(work.rates.tolist())
    ]
    if in_a_loop:
        return [own.fit((x, y), work.epochs, work.batch, progress=False).loss[-1] for own in trainers]
    return [own.loss[-1] for own in sprat.fit_many(trainers, (x, y), work.epochs, work.batch, progress=False)]


@cache
def compiled_by_jax(work, devices):
    os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    import jax
    import jax.numpy as jnp

    def loss_of(layers, x, y):
        for w, b in layers[:-1]:
            x = jax.nn.relu(x @ w + b)
        logits = x @ layers[-1][0] + layers[-1][1]
        return -(jax.nn.log_softmax(logits) * y).sum(1).mean()

    def train(seed, rate, x, y, order):
        def step(state, rows):
            layers, m, v, t = state
            loss, grads = jax.value_and_grad(loss_of)(layers, x[rows], y[rows])
            m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
            v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
            size = rate * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
            layers = jax.tree.map(lambda w, m, v: w - size * m / (jnp.sqrt(v) + 1e-8), layers, m, v)
            return (layers, m, v, t + 1), loss

        keys = jax.random.split(jax.random.key(seed), len(work.dims))
        draw = jax.nn.initializers.glorot_uniform()
        layers = [(draw(keys[k], shape), jnp.zeros(shape[1])) for k, shape in enumerate(pairwise(work.dims))]
        zeros = jax.tree.map(jnp.zeros_like, layers)
        (layers, *_), losses = jax.lax.scan(step, (layers, zeros, zeros, 1.0), order)
        return layers, losses.reshape(work.epochs, -1).mean(1)

    axes = 0, 0, None, None, None
    return jax.pmap(jax.vmap(train, axes), in_axes=axes) if devices > 1 else jax.jit(jax.vmap(train, axes))


def with_jax(work, x, y, *, devices):
    rng, shape = np.random.default_rng(0), (devices, -1) if devices > 1 else (-1,)
    order = np.stack([rng.permutation(work.rows) for _ in range(work.epochs)]).reshape(-1, work.batch)
    seeds, rates = np.arange(work.models).reshape(shape), work.rates.reshape(shape)
    _, losses = compiled_by_jax(work, devices)(
        seeds, rates, x, np.eye(work.dims[-1], dtype=x.dtype)[y], order
    )
    return np.asarray(losses)[..., -1]


def timed(run, work):
    x, y = work.data()
    began = time.perf_counter()
    losses = run(work, x, y)
    return time.perf_counter() - began, float(np.median(losses))


def compare(name, work, rounds):
    from sprat.compiler.cpus import usable_cpus

    devices = 1 << usable_cpus().bit_length() - 1  # which divides the models evenly
    runs = {
        "sprat.fit_many": with_sprat,
        "Sprat, in a loop": partial(with_sprat, in_a_loop=True),
        **{f"JAX, {n} device{'s' * (n > 1)}": partial(with_jax, devices=n) for n in sorted({1, devices})},
    }
    with ExitStack() as stack:
        spawning = multiprocessing.get_context("spawn")
        pools = {title: stack.enter_context(ProcessPoolExecutor(1, spawning)) for title in runs}
        found = [
            {title: pools[title].submit(timed, run, work).result() for title, run in runs.items()}
            for _ in range(1 + rounds)
        ]
    speeds = {title: work.models / statistics.median(each[title][0] for each in found[1:]) for title in runs}
    for title, speed in speeds.items():
        first, loss = found[0][title]
        print(f"  {title:18}{speed:7,.0f} models a second   first call {first:5.2f} s   loss {loss:.4f}")
    own, looped, *peers = speeds.values()
    title = f"{work.models} of {'-'.join(map(str, work.dims))}; {work.rows} rows, {work.epochs} epochs"
    row(title, round(own), round(looped), round(max(peers)), own / max(peers), str(work.target))
    at_least(work.target, own / max(peers), f"the ratio on {name}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with table("many-models", "Models", "`fit_many`", "`fit` in a loop", "JAX", "Ratio", "Target"):
        for name in options.only:
            compare(name, WORKLOADS[name], options.rounds)


if __name__ == "__main__":
    main()
