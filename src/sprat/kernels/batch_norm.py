"""Batch norm. Each shard sums its own samples, and after a barrier every shard joins the sums.

A batch with one value a channel has no variance, so it is normalised with the running statistics
and leaves them as they are.
"""

from typing import NamedTuple

from sprat.compiler import (
    F32,
    I32,
    Index,
    Tensor,
    Value,
    each,
    fma,
    lanes,
    maximum,
    minimum,
    sqrt,
    where,
)
from sprat.kernels.activation import Activation
from sprat.kernels.batch import Batch
from sprat.kernels.channels import At, by_channel, channel_sums

MEAN, VARIANCE, SCALE, GAIN = range(4)  # rows of `statistics`: SCALE is 1 / std, GAIN is weight / std


class Running(NamedTuple):
    mean: Tensor
    var: Tensor


class Norm(NamedTuple):
    """What turns x into y, once the batch has been measured."""

    statistics: Tensor
    b: Tensor
    activation: Activation


def shard_moments(moments: Tensor, x: Tensor, batch: Batch) -> None:
    """Rows of `moments`: the mean, and the summed squared deviation from it."""
    x = by_channel(x)

    def terms(at: At) -> list[Value]:
        # Measuring from one of the values keeps the squares small, so one pass is accurate.
        deviation = x[at] - x[0, 0, at[2], 0]
        return [deviation, deviation * deviation]

    channel_sums([moments.at(0), moments.at(1)], x.shape, terms, batch)
    count = maximum(_held(batch.size() - batch.first, x.shape[0] * x.shape[3]) * x.shape[1], 1.0)
    for c in lanes(x.shape[2]):
        offset = moments[0, c] / count
        moments[1, c] = maximum(moments[1, c] - offset * moments[0, c], 0.0)
        moments[0, c] = offset + x[0, 0, c, 0]


def _held(left: Value, capacity: int) -> Value:
    return minimum(maximum(left, 0), capacity).astype(F32)


def batch_statistics(
    statistics: Tensor,
    moments: Tensor,
    running: Running,
    w: Tensor,
    batch: Batch,
    capacity: int,
    positions: int,
    eps: float,
) -> None:
    """Joins the `moments` of all shards, each of which holds up to `capacity` samples."""
    counts = [
        _held(batch.size() - shard * capacity, capacity) * positions for shard in range(moments.shape[0])
    ]
    count = batch.size().astype(F32) * positions
    for c in lanes(w.size):
        mean = _sum([moments[s, 0, c] * (n / count) for s, n in enumerate(counts)])
        gaps = [moments[s, 0, c] - mean for s in range(len(counts))]
        variance = _sum([fma(gaps[s] * gaps[s], n, moments[s, 1, c]) for s, n in enumerate(counts)]) / count
        mean, variance = (
            where(count > 1.0, mean, running.mean[c]),
            where(count > 1.0, variance, running.var[c]),
        )
        _record(statistics, c, mean, variance, w, eps)


def running_statistics(statistics: Tensor, running: Running, w: Tensor, eps: float) -> None:
    for c in lanes(w.size):
        _record(statistics, c, running.mean[c], running.var[c], w, eps)


def _record(statistics: Tensor, c: Index, mean: Value, variance: Value, w: Tensor, eps: float) -> None:
    scale = 1.0 / sqrt(variance + eps)
    for row, value in {MEAN: mean, VARIANCE: variance, SCALE: scale, GAIN: scale * w[c]}.items():
        statistics[row, c] = value


def _sum(values: list[Value]) -> Value:
    return sum(values[1:], values[0])


def track_statistics(
    running: Running, statistics: Tensor, batch: Batch, positions: int, momentum: float
) -> None:
    count = batch.size().astype(F32) * positions
    for c in lanes(running.mean.size):
        unbiased = statistics[VARIANCE, c] * count / (count - 1.0)
        for kept, new in ((running.mean, statistics[MEAN, c]), (running.var, unbiased)):
            # Not finite after a single value or a diverged step.
            kept[c] = where((unbiased - unbiased).equals(0.0), fma(new - kept[c], momentum, kept[c]), kept[c])


def _output(x: Value, c: Index, norm: Norm) -> Value:
    return fma(x - norm.statistics[MEAN, c], norm.statistics[GAIN, c], norm.b[c])


def batch_norm(y: Tensor, x: Tensor, norm: Norm) -> None:
    """On views of any strides, whose last axes are the channel and the lane."""
    for at in each(x.shape):
        y[at] = norm.activation.apply(_output(x[at], at[-2], norm))


def _before_activation(dy: Value, x: Value, c: Index, norm: Norm) -> Value:
    z = _output(x, c, norm)  # cheaper than loading y
    return norm.activation.chain(dy, z, z)


def batch_norm_parameters(dw: Tensor, db: Tensor, dy: Tensor, x: Tensor, norm: Norm) -> None:
    dy, x, statistics = by_channel(dy), by_channel(x), norm.statistics

    def terms(at: At) -> list[Value]:
        dz = _before_activation(dy[at], x[at], at[2], norm)
        return [dz * (x[at] - statistics[MEAN, at[2]]), dz]

    channel_sums([dw, db], x.shape, terms)
    for c in lanes(dw.size):
        dw[c] *= statistics[SCALE, c]


def batch_norm_means(
    means: Tensor, dw: Tensor, db: Tensor, statistics: Tensor, batch: Batch, positions: int
) -> None:
    """What the batch's own statistics add to dx, from the gradients of all shards."""
    count = batch.size().astype(F32) * positions
    share = where(count > 1.0, 1.0 / count, 0.0)
    for c in lanes(means.shape[1]):
        means[0, c] = _sum([db[s, c] for s in range(db.shape[0])]) * share
        means[1, c] = _sum([dw[s, c] for s in range(dw.shape[0])]) * share * statistics[SCALE, c]


def batch_norm_backward(dy: Tensor, x: Tensor, norm: Norm, means: Tensor | None, batch: Batch) -> None:
    """Turns dy into dx in place. `means` is None where the running statistics were used."""
    dy, x, statistics = by_channel(dy), by_channel(x), norm.statistics
    held = (batch.size() - batch.first).astype(I32)
    for at in each(x.shape):
        g, _, c, lane = at
        dz = _before_activation(dy[at], x[at], c, norm)
        if means:
            dz = dz - fma(x[at] - statistics[MEAN, c], means[1, c], means[0, c])
            dz = where((g * x.shape[3] + lane).astype(I32) < held, dz, 0.0)
        dy[at] = dz * statistics[GAIN, c]
