"""Dropout. The mask is a hash of seed, step, layer, sample and element, so nothing is stored."""

from sprat.compiler import U32, U64, Tensor, Value, each, where
from sprat.kernels.batch import SEED, STEPS_BEFORE, Batch
from sprat.kernels.random import mix, uniform


def dropout(y: Tensor, x: Tensor, batch: Batch, layer: Value, p: float) -> None:
    """Its own backward pass too."""
    y, x = (t.reshape(t.shape[0], -1, t.shape[-1]) for t in (y, x))
    step = batch.control[STEPS_BEFORE] + batch.step
    key = mix(mix(batch.control[SEED].astype(U64), step.astype(U64)), layer.astype(U64))
    for g, element, lane in each(x.shape):
        sample = (g * x.shape[2] + lane + batch.first).astype(U32)
        kept = uniform(key, sample * x.shape[1] + element.astype(U32)) >= p
        y[g, element, lane] = where(kept, x[g, element, lane] * (1 / (1 - p) if p < 1 else 0.0), 0.0)
