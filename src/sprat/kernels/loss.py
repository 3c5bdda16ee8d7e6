"""Losses with their gradients, on outputs seen as `[group, position, class, lane]`.

Each adds the shard's summed loss and summed weight to `totals`, in float64, and writes the
gradient of the batch's mean loss if `dz` is given.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from sprat.compiler import (
    F32,
    F64,
    I32,
    Index,
    Tensor,
    Value,
    Var,
    constant,
    grid,
    lanes,
    loop,
    scratch,
    when,
    where,
)
from sprat.kernels.batch import Batch
from sprat.kernels.channels import by_channel
from sprat.kernels.maths import exp, log
from sprat.kernels.reduce import across_lanes, greatest, total

Store = Callable[[Index, Value], None]  # takes a class and the unscaled gradient for it
Smoothing = tuple[Value, Value] | None  # the factor on each class's share, and what is then added to it


@dataclass(frozen=True)
class Loss(ABC):
    @abstractmethod
    def of_vector(
        self, z: Tensor, target: Tensor, weights: Tensor | None, smoothing: Smoothing, store: Store
    ) -> Value:
        """The loss of one output vector."""

    def weight(self, target: Tensor, weights: Tensor | None) -> Value:
        """How much that vector counts in the mean."""
        return constant(1.0)


@dataclass(frozen=True)
class CrossEntropy(Loss):
    """The target is a label or, with `soft`, a probability for each class."""

    soft: bool = False

    def of_vector(
        self, z: Tensor, target: Tensor, weights: Tensor | None, smoothing: Smoothing, store: Store
    ) -> Value:
        def wanted(c: Index) -> Value:
            share = target[c] if self.soft else _is_label(target, c)
            share = share * smoothing[0] + smoothing[1] if smoothing else share
            return share * weights[c] if weights else share

        top = greatest(z.size, z.__getitem__)
        powers = scratch(z.size, top.width).at(..., Index().spread(top.width))
        for c in lanes(z.size):
            powers[c] = exp(z[c] - top)
        norm = total(z.size, powers.__getitem__)
        mass = total(z.size, wanted) if self.soft or weights else constant(1.0)
        share = mass / norm
        for c in lanes(z.size):
            store(c, powers[c] * share - wanted(c))
        loss = mass * log(norm) + total(z.size, lambda c: wanted(c) * (top - z[c]))
        if self.soft:
            return total(z.size, lambda c: _nan_outside(target[c], 1.0)) + loss
        label = target[0]
        return where(label.equals(label + 2.0**23 - 2.0**23), loss, math.nan) + _nan_outside(
            label, z.size - 1
        )

    def weight(self, target: Tensor, weights: Tensor | None) -> Value:
        if weights is None or self.soft:
            return constant(1.0)
        return total(weights.size, lambda c: _is_label(target, c) * weights[c])


def _nan_outside(target: Value, top: float) -> Value:
    """A target that is out of range spoils the loss, which halts the step."""
    return where((target >= 0.0) & (target <= top), 0.0, math.nan)


def _is_label(target: Tensor, c: Index) -> Value:
    return where(target[0].equals(c.astype(I32).astype(F32)), 1.0, 0.0)


@dataclass(frozen=True)
class Given(Loss):
    """z is the loss itself, as a formula has computed it."""

    def of_vector(
        self, z: Tensor, target: Tensor, weights: Tensor | None, smoothing: Smoothing, store: Store
    ) -> Value:
        store(Index(), constant(1.0))
        return z[0]


def _shard_sum(
    shape: tuple[int, ...], batch: Batch, term: Callable[[Index, Index, Index, Value], Value]
) -> Value:
    """Add up term(group, position, lane, whether the sample is real) over the real samples."""
    groups, positions, _, width = shape
    result = Var(constant(0.0, width=width))
    for g, p in grid(groups, positions):
        for lane in lanes(width):
            real = batch.holds(g * width + lane)
            result.value += where(real, term(g, p, lane, real), 0.0)
    return across_lanes(result.value)


def shard_weight(mass: Tensor, target: Tensor, weights: Tensor | None, batch: Batch, loss: Loss) -> None:
    target = by_channel(target)
    mass.value = _shard_sum(
        target.shape, batch, lambda g, p, lane, _: loss.weight(target.at(g, p, ..., lane), weights)
    )


def apply_loss(
    totals: Tensor,
    halt: Tensor,
    dz: Tensor | None,
    z: Tensor,
    target: Tensor,
    weights: Tensor | None,
    masses: Tensor | None,
    batch: Batch,
    loss: Loss,
    factors: Tensor | None = None,
    smoothing: Tensor | None = None,
) -> None:
    """With class weights, `masses` holds every shard's `shard_weight`.

    `factors[group, lane]` are the samples' own weights.
    """
    z, target = by_channel(z), by_channel(target)
    count = batch.size().astype(F32) * z.shape[1]
    whole = Var(count if masses is None else constant(0.0))
    if masses:
        for shard in loop(masses.size):
            whole.value += masses[shard]
    scale = where(whole.value > 0.0, 1.0 / whole.value, 0.0)
    shares = (1.0 - smoothing.value, smoothing.value / z.shape[2]) if smoothing else None

    def term(g: Index, p: Index, lane: Index, real: Value) -> Value:
        def weighed(value: Value) -> Value:
            return value * factors[g, lane] if factors else value

        def store(c: Index, slope: Value) -> None:
            if dz:
                by_channel(dz)[g, p, c, lane] = where(real, slope * weighed(scale), 0.0)

        at = g, p, ..., lane
        return weighed(loss.of_vector(z.at(*at), target.at(*at), weights, shares, store))

    summed = _shard_sum(z.shape, batch, term)
    totals[0] += summed.astype(F64)
    totals[1] += where(batch.first.equals(0), whole.value, 0.0).astype(F64)
    with when((summed - summed).differs(0.0)):
        halt.value = 1
