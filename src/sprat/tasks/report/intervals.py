"""How sure a score is. Whole blocks, such as groups or stretches of time, are left out in turn."""

import math

import numpy as np

from sprat.arrays import Array

_Z = 1.959963984540054  # the normal distribution at 97.5%
_STUDENT = 12.706, 4.303, 3.182, 2.776  # Student's t at 97.5%, for 1 to 4 degrees of freedom
_STRETCHES = 10


def _student(count: int) -> float:
    """For so many blocks. Past the table, by the first terms of its series."""
    freedom = max(count - 1, 1)
    if freedom <= len(_STUDENT):
        return _STUDENT[freedom - 1]
    return _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)


def _without_each(values: Array, blocks: Array) -> Array:
    """The sum of all but each block."""
    sums = np.bincount(blocks, values)
    return np.asarray(sums.sum() - sums)


def _jackknife(estimates: Array) -> float:
    """The variance of a figure, from its value without each block."""
    return float(estimates.var()) * (len(estimates) - 1)


def of_accuracy(right: Array, blocks: Array | None) -> list[float]:
    """Wilson's interval, for as many independent samples as the blocks are worth. They are numbered from 0.

    Few mistakes cannot show how much they bunch. Until there are more, a block is taken to fail as a whole.
    """
    share, worth = float(right.mean()), float(len(right))
    if blocks is not None:
        sizes = np.bincount(blocks)
        fewest, rarer = worth**2 / float(sizes @ sizes), min(share, 1 - share) * worth
        bunching = most = worth / fewest
        if len(sizes) > 1 and rarer:
            variance = _jackknife(_without_each(right, blocks) / (worth - sizes))
            bunching = max(variance * worth / (share * (1 - share)), 1) * (_student(len(sizes)) / _Z) ** 2
        worth = max(worth * (rarer + 1) / (rarer * bunching + most), fewest)
    middle = share + _Z**2 / (2 * worth)
    reach = _Z * math.sqrt(share * (1 - share) / worth + (_Z / worth) ** 2 / 4)
    low, high = ((middle + sign * reach) / (1 + _Z**2 / worth) for sign in (-1, 1))
    return [min(max(low, 0), share), max(min(high, 1), share)]


def of_r2(r2: float, targets: Array, predictions: Array, blocks: Array | None) -> list[float] | None:
    """Even about the logarithm of 1 - R², so that it stays below 1. None if the targets hardly differ."""
    blocks = np.arange(len(targets)) if blocks is None else blocks
    student = _student(int(blocks.max()) + 1)
    if not blocks.any():  # one block can only be cut into stretches
        blocks = np.arange(len(targets)) * min(_STRETCHES, len(targets)) // len(targets)
    left, ratios = _without_each(np.ones(len(blocks)), blocks), []
    targets, predictions = (own.reshape(len(own), -1).astype(np.float64) for own in (targets, predictions))
    for true, said in zip(targets.T, predictions.T, strict=True):
        centred = true - true.mean()
        spread = _without_each(centred**2, blocks) - _without_each(centred, blocks) ** 2 / left.clip(1)
        if not true.var():
            continue
        spread = np.where(spread > 1e-9 * true.var(), spread, left * true.var())
        ratios.append(_without_each((said - true) ** 2, blocks) / spread)
    if not ratios or len(targets) < 3:
        return None
    reach = min(student * math.sqrt(_jackknife(np.log(np.mean(ratios, 0).clip(1e-30)))), 20)
    return [1 - (1 - r2) * math.exp(sign * reach) for sign in (1, -1)]
