"""Measures of how rows resemble each other, on which the rules rest."""

from typing import NamedTuple

import numpy as np

from sprat.arrays import Array

MOST_ROWS = 8192
MOST_COLUMNS = 48
SURE = 4.5
"""Standard deviations from chance. It is high because many columns are tried."""


def some_of(count: int, most: int) -> Array:
    """Up to `most` of `count` places, in order. They are drawn, since an even stride could meet a period."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def standardised(x: Array) -> Array:
    """Columns of mean 0 and variance 1, without their extremes. Gaps and constant columns become 0."""
    x = np.asarray(x[:, None] if x.ndim == 1 else x, np.float64)
    if not x.size:
        return x
    is_known = np.isfinite(x)
    ordered, counts = np.sort(np.where(is_known, x, np.nan), 0), is_known.sum(0)
    low, middle, high = (
        np.nan_to_num(ordered[rank, np.arange(x.shape[1])])
        for rank in (counts // 100, (counts - 1) // 2, counts - 1 - counts // 100)
    )
    x = np.where(is_known, x, middle).clip(low, high) - middle
    x -= x.mean(0)
    return np.asarray(x / np.where(high > low, x.std(0), np.inf))


def sampled(inputs: Array, rows: Array) -> Array:
    """Some of the values of these samples, standardised."""
    places = np.unravel_index(some_of(inputs[0].size, MOST_COLUMNS), inputs.shape[1:] or (1,))
    return standardised(inputs[(rows[:, None], *places)] if inputs.ndim > 1 else inputs[rows])


def numbered(values: Array) -> Array:
    """Codes from 0, in the order of the values."""
    return np.searchsorted(np.unique(values), values)  # faster than return_inverse where many are equal


def ranks(values: Array) -> Array:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[codes])


def means_by(x: Array, codes: Array) -> Array:
    sizes = np.bincount(codes)
    sums = np.array([np.bincount(codes, column) for column in x.T]).reshape(-1, len(sizes))
    return np.asarray((sums / np.maximum(sizes, 1)).T)


def within(x: Array, codes: Array | None) -> Array:
    """What is left of `x` once each code's mean is known."""
    return x if codes is None else x - means_by(x, codes)[codes]


class Likeness(NamedTuple):
    """How alike the rows with one code are, in each column that varies."""

    shares: Array
    """Of the variance, what the code explains: 0 by chance, and 1 if the rows are equal."""
    chance: float
    """The standard deviation of a share by chance."""
    leaps: Array
    """What is left of each share between one code and the next: near 0 for a quantity, and all for a name."""

    @property
    def mean(self) -> float:
        """The mean share, or 0 if it could be chance."""
        mean = float(self.shares.mean()) if len(self.shares) else 0.0
        return mean if mean * min(len(self.shares), 4) ** 0.5 > SURE * self.chance else 0.0

    @property
    def is_ordered(self) -> bool | None:
        """Whether neighbouring codes have like rows. None if the codes tell nothing."""
        telling = self.shares > SURE * self.chance
        return bool(self.leaps[telling].sum() < 0.4 * self.shares[telling].sum()) if telling.any() else None


def likeness(x: Array, codes: Array) -> Likeness:
    """`codes` count from 0 without a hole."""
    sizes, count = np.bincount(codes), len(codes)
    if not 1 < len(sizes) < count:
        return Likeness(np.zeros(0), 1.0, np.zeros(0))
    total = x.var(0, ddof=1)
    x, total = x[:, total > 1e-9], total[total > 1e-9]
    means = means_by(x, codes)
    noise = ((x - means[codes]) ** 2).sum(0) / (count - len(sizes))
    weights = 1 / (1 / sizes[1:] + 1 / sizes[:-1])
    leaps = (weights @ np.diff(means, axis=0) ** 2 - len(weights) * noise) / (2 * weights.sum())
    chance = (2 * (len(sizes) - 1) / ((count - len(sizes)) * (count - 1))) ** 0.5
    return Likeness(1 - noise / total, chance, leaps / total)


def roughness(x: Array, is_next: Array | None = None, lag: int = 1) -> Array:
    """How far each column moves from row to row: 0 if it is smooth, 1 for noise, and NaN if constant.

    `is_next` says which steps count.
    """
    steps = x[lag:] - x[:-lag]
    steps, total = steps if is_next is None else steps[is_next], x.var(0)
    if not len(steps):
        return np.full(x.shape[1], np.nan)
    return np.asarray((steps**2).mean(0) / np.where(total > 1e-9, 2 * total, np.nan))


def follows(codes: Array, of: Array) -> float:
    """The share of rows whose code is the commonest one for their value of `of`. It is 1 for a function."""
    width = int(codes.max()) + 1
    pairs, counts = np.unique(of.astype(np.int64) * width + codes, return_counts=True)
    firsts = np.flatnonzero(np.diff(pairs // width, prepend=-1))
    return float(np.maximum.reduceat(counts, firsts).sum() / len(codes))


def are_even(shares: Array, limit: float) -> bool:
    """Whether they lie evenly between 0 and 1. Kolmogorov's statistic passes 1.6 by chance once in 100."""
    wanted = (np.arange(len(shares)) + 0.5) / len(shares)
    return bool(np.abs(np.sort(shares) - wanted).max() * len(shares) ** 0.5 < limit)


def unevenness(sizes: Array) -> float:
    """The variance of counts over their mean: 0 if they were dealt out, and 1 if drawn with equal chances."""
    return float(sizes.var() / sizes.mean())
