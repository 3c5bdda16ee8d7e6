"""Dropout and noise. A draw is a hash of seed, step, operation, sample and element, so nothing is stored."""

from collections.abc import Iterator

from sprat.compiler import U32, U64, Index, Tensor, Value, constant, each, where
from sprat.kernels.batch import SEED, STEPS_BEFORE, Batch
from sprat.kernels.random import mix, normal, uniform


def _key(batch: Batch, draw: Value) -> Value:
    step = batch.control[STEPS_BEFORE] + batch.step
    return mix(mix(batch.control[SEED].astype(U64), step.astype(U64)), draw.astype(U64))


def _flat(x: Tensor) -> Tensor:
    return x.reshape(x.shape[0], -1, x.shape[-1])


def _counted(x: Tensor, first: Value | int) -> Iterator[tuple[tuple[Index, ...], Value]]:
    """Each place, with its number among the elements of the whole batch."""
    for g, element, lane in each(x.shape):
        sample = (g * x.shape[2] + lane + first).astype(U32)
        yield (g, element, lane), sample * x.shape[1] + element.astype(U32)


def dropout(y: Tensor, x: Tensor, batch: Batch, draw: Value, rate: Tensor) -> None:
    """Its own backward pass too."""
    y, x, key = _flat(y), _flat(x), _key(batch, draw)
    p = rate.value
    gain = where(p < 1.0, 1.0 / (1.0 - p), 0.0)
    for at, number in _counted(x, batch.first):
        y[at] = where(uniform(key, number) >= p, x[at] * gain, 0.0)


def noise(y: Tensor, batch: Batch, draw: Value, batched: bool) -> None:
    """Without a batch, all shards draw the same."""
    y, key = _flat(y), _key(batch, draw)
    keys = key, mix(key, constant(0, U64))
    for at, number in _counted(y, batch.first if batched else 0):
        y[at] = normal(keys, number)
