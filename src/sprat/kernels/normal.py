"""Learning what is normal, one sample at a time and in fixed memory. Training and chips run the same kernels.

Normal is a few modes, each with a mean and a spread for every trait. A sample joins the nearest one, unless
two modes are nearer to each other by Ward's measure. Then those merge, and the sample starts a new one.
"""

import math
from typing import NamedTuple

from sprat.compiler import (
    F32,
    I32,
    Index,
    Tensor,
    Value,
    Var,
    constant,
    grid,
    lanes,
    loop,
    maximum,
    minimum,
    scratch,
    sqrt,
    when,
    where,
)
from sprat.kernels.maths import exp, log
from sprat.kernels.reduce import greatest, total

FEWEST = 32  # samples, before a normal is of use
BINS = 240
_LOWEST, _BIN = 0.25, math.log(2) / 24  # the histogram's first distance, and its step in logarithms
_BORROWED = 12.0  # samples' worth of the usual spread, so that a young mode has one
_LEAST_SHARE = 0.32  # of an equal part of the samples. A smaller mode is taken for anomalies that slipped in
_ABSENT = 1e30


class State(NamedTuple):
    """The first four are what scoring reads."""

    mean: Tensor  # [mode, trait]
    scale: Tensor  # one over the spread
    absent: Tensor  # [mode], added to its squared distance: 0, or huge for a mode that does not count
    threshold: Tensor
    squares: Tensor  # [mode, trait], the summed squared deviations
    counts: Tensor  # [mode]
    histogram: Tensor  # of held-out distances
    last: Tensor  # the mode of the latest sample


def shapes(modes: int, traits: int) -> dict[str, tuple[int, ...]]:
    """Of each array of a state, in their order."""
    table = modes, traits
    return dict(
        zip(State._fields, (table, table, (modes,), (1,), table, (modes,), (BINS,), (1,)), strict=True)
    )


def learn(state: State, x: Tensor, count: Value, usual: Tensor, least: Tensor, pooled: Tensor) -> None:
    """From `count` rows of traits. `usual` is a first guess of their variances, and `least` their floor.

    Each sample is scored before it is learned, so the histogram is of held-out distances. `pooled` ends as
    the variances within the modes.
    """
    for row in loop(count):
        _learn_one(state, x.at(row), usual, least, pooled)


def learn_one(state: State, x: Tensor, usual: Tensor, least: Tensor) -> None:
    _learn_one(state, x, usual, least, scratch(x.size))


def _learn_one(state: State, x: Tensor, usual: Tensor, least: Tensor, pooled: Tensor) -> None:
    seen = total(state.counts.size, state.counts.__getitem__)
    youth = minimum(seen / FEWEST, 1.0)  # the first samples are far from modes that are still rough
    _note(state.histogram, _distance(state, x), youth * youth)
    _pool(pooled, state, usual, least)
    weights = scratch(x.size)
    for t in lanes(x.size):
        weights[t] = 1.0 / pooled[t]
    home = _home(state, x, weights)
    count = state.counts[home] = state.counts[home] + 1.0
    for t in lanes(x.size):
        step = x[t] - state.mean[home, t]
        mean = state.mean[home, t] = state.mean[home, t] + step / count
        state.squares[home, t] += step * (x[t] - mean)
    state.last[0] = home.astype(F32)
    _settle(state, pooled, least, seen + 1.0)


def _distance(state: State, x: Tensor) -> Value:
    """The latest mode counts however small it is, or a change of speed would look like a run of outliers."""
    nearest = Var(constant(_ABSENT))
    for k in loop(state.counts.size):
        mean, scale = state.mean.at(k), state.scale.at(k)
        absent = where(k.astype(F32).equals(state.last[0]), 0.0, state.absent[k])
        nearest.value = minimum(nearest.value, _squared(x, mean, scale) / x.size + absent)
    return sqrt(nearest.value)


def _squared(x: Tensor, mean: Tensor, scale: Tensor) -> Value:
    def term(t: Index) -> Value:
        deviation = (x[t] - mean[t]) * scale[t]
        return deviation * deviation

    return total(x.size, term)


def _apart(a: Tensor, b: Tensor, weights: Tensor) -> Value:
    def term(t: Index) -> Value:
        step = a[t] - b[t]
        return step * step * weights[t]

    return total(a.size, term)


def _pool(pooled: Tensor, state: State, usual: Tensor, least: Tensor) -> None:
    modes = state.counts.size
    freedom = total(modes, lambda k: maximum(state.counts[k] - 1.0, 0.0)) + _BORROWED
    for t in lanes(pooled.size):
        squares = Var(usual[t] * _BORROWED)
        for k in loop(modes):
            squares.value += state.squares[k, t]
        pooled[t] = squares.value / freedom + least[t]


def _home(state: State, x: Tensor, weights: Tensor) -> Value:
    """The mode that takes a sample. If that is to be a new one, two others have merged to make room."""
    counts, modes = state.counts, state.counts.size
    cheapest, home, other = Var(constant(math.inf)), Var(constant(0, I32)), Var(constant(-1, I32))

    def consider(cost: Value, mode: Index, partner: Value) -> None:
        with when(cost < cheapest.value):
            cheapest.value, home.value, other.value = cost, mode.astype(I32), partner

    for k in loop(modes):
        consider(counts[k] / (counts[k] + 1.0) * _apart(x, state.mean.at(k), weights), k, constant(-1, I32))
    for k, j in grid(modes, modes):
        with when(j.astype(I32) < k.astype(I32)):
            size = counts[k] * counts[j] / maximum(counts[k] + counts[j], 1.0)
            consider(size * _apart(state.mean.at(j), state.mean.at(k), weights), k, j.astype(I32))
    with when(other.value >= 0):
        _merge(state, other.value, home.value)
    return home.value


def _merge(state: State, kept: Value, freed: Value) -> None:
    first, second = state.counts[kept], state.counts[freed]
    share = second / maximum(first + second, 1.0)
    for t in lanes(state.mean.shape[1]):
        step = state.mean[freed, t] - state.mean[kept, t]
        state.squares[kept, t] += state.squares[freed, t] + step * step * first * share
        state.mean[kept, t] += step * share
        state.mean[freed, t] = state.squares[freed, t] = 0.0
    state.counts[kept], state.counts[freed] = first + second, 0.0


def _settle(state: State, pooled: Tensor, least: Tensor, seen: Value) -> None:
    """What scoring reads. A mean of few samples is unsure itself, which widens the spread."""
    counts = state.counts
    needed = minimum(
        maximum(seen * (_LEAST_SHARE / counts.size), 2.0), greatest(counts.size, counts.__getitem__)
    )
    for k in loop(counts.size):
        count = maximum(counts[k], 1.0)
        factor = (1.0 + 1.0 / count) / (count - 1.0 + _BORROWED)
        for t in lanes(pooled.size):
            state.scale[k, t] = 1.0 / sqrt((state.squares[k, t] + pooled[t] * _BORROWED) * factor + least[t])
        state.absent[k] = where(counts[k] < needed, _ABSENT, 0.0)


def _within(place: Value, last: float) -> Value:
    """NaN becomes 0, so that not even a damaged state gives an index out of range."""
    return where(place > 0.0, minimum(place, last), 0.0)


def _note(histogram: Tensor, distance: Value, weight: Value) -> None:
    """Two bins share the weight, so that rounding never moves a threshold by a whole bin."""
    place = _within(log(maximum(distance, _LOWEST) / _LOWEST) / _BIN, BINS - 1.001)
    low = place.astype(I32)
    rest = place - low.astype(F32)
    histogram[low] += weight * (1.0 - rest)
    histogram[low + 1] += weight * rest


def note(histogram: Tensor, distances: Tensor, count: Value) -> None:
    for row in loop(count):
        _note(histogram, distances[row], constant(1.0))


def set_threshold(threshold: Tensor, histogram: Tensor, false_alarms: Tensor, trims: bool = True) -> None:
    """The distance that this share of normal samples passes. A second place gets where outliers begin.

    Outliers are the few that lie beyond a valley of the histogram. If it `trims`, they do not count.
    Where there are too few distances to show so rare a one, the tail is taken to go on exponentially.
    """
    below, running = scratch(BINS), Var(constant(0.0))
    for b in loop(BINS):
        below[b] = running.value = running.value + histogram[b]
    everything = below[BINS - 1]
    middle, high = (_place(below, everything * share) for share in (0.5, 0.9))
    width = _within(maximum(high - middle, 6.0), BINS).astype(I32)
    end = Var(constant(BINS - 1, I32))
    for b in loop(BINS):
        far = minimum(b.astype(I32) + width, BINS - 1)
        with when(b.astype(F32) >= high), when(everything - below[far] > (below[far] - below[b]) * 3.0):
            end.value = minimum(end.value, far)
    count = below[end.value] if trims else everything
    shown = minimum(maximum(false_alarms[0], 2.0 / maximum(count, 1.0)), 0.5)
    slope = (_distance_at(high) - _distance_at(middle)) / math.log(5)
    quantile = _distance_at(_place(below, count * (1.0 - shown)))
    threshold[0] = quantile + slope * log(shown / false_alarms[0])
    if threshold.size > 1:
        threshold[1] = _distance_at(end.value.astype(F32))


def _place(below: Tensor, weight: Value) -> Value:
    """In bins, where the sum of the histogram reaches a weight."""
    place, before = Var(constant(0.0)), Var(constant(0.0))
    for b in loop(BINS):
        with when(before.value < weight):
            own = maximum(below[b] - before.value, 1e-9)
            place.value = b.astype(F32) + minimum((weight - before.value) / own, 1.0) - 0.5
        before.value = below[b]
    return place.value


def _distance_at(place: Value) -> Value:
    return exp(place * _BIN) * _LOWEST


def alarm(labels: Tensor, scores: Tensor) -> None:
    """1 for a score above 1, and for one that is no number."""
    labels, scores = labels.reshape(-1), scores.reshape(-1)
    for at in lanes(labels.size):
        labels[at] = 1 - (scores[at] <= 1.0).astype(I32)
