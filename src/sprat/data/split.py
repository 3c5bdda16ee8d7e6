"""Choosing the test part of a data set."""

import numpy as np
from numpy.typing import NDArray

from sprat.arrays import Array, real_number
from sprat.randomness import Stream, check_seed, derive, permutation

Indices = NDArray[np.int64]


def check_split(count: int, test_ratio: float, seed: int) -> None:
    check_seed(seed)
    if not 0 < real_number(test_ratio, "test_ratio") < 1:
        raise ValueError(f"test_ratio must lie between 0 and 1, not {test_ratio}.")
    if count < 2:
        raise ValueError(f"A split needs at least two samples, not {count}.")


def split_indices(
    count: int, test_ratio: float, seed: int, labels: Array | None = None, groups: Array | None = None
) -> tuple[Indices, Indices]:
    """The samples of the training and the test part, each shuffled. Neither is empty."""
    check_split(count, test_ratio, seed)
    order = permutation(count, derive(int(seed), Stream.SPLIT))
    classes = np.zeros_like(order) if labels is None else np.unique(labels[order], return_inverse=True)[1]
    if groups is None:
        tested = _stratified(classes, test_ratio)
    else:
        tested = _grouped(classes, groups[order], test_ratio, derive(int(seed), Stream.SPLIT, 0))
    return order[~tested], order[tested]


def _stratified(classes: Indices, ratio: float) -> NDArray[np.bool_]:
    """Test each class's first samples, in numbers that add up to the ratio of the whole."""
    sizes = np.bincount(classes)
    starts = np.cumsum(sizes) - sizes
    ranks = np.empty_like(classes)
    by_class = np.argsort(classes.astype(np.min_scalar_type(len(sizes))), kind="stable")  # a radix sort
    ranks[by_class] = np.arange(len(classes)) - np.repeat(starts, sizes)
    # Samples queue by their place within their class. Each class's last one queues behind all
    # others, so that every class is trained on.
    places = (ranks + 0.5) / sizes[classes] + (ranks == sizes[classes] - 1)
    n_test = min(max(int(len(classes) * ratio + 0.5), 1), len(classes) - 1)
    last = np.partition(places, n_test - 1)[n_test - 1]
    tested: NDArray[np.bool_] = places < last
    tested[np.flatnonzero(places == last)[: n_test - np.count_nonzero(tested)]] = True
    return tested


def _grouped(classes: Indices, groups: Array, ratio: float, key: int) -> NDArray[np.bool_]:
    """Take groups in random order, each one that brings the classes nearer to their shares."""
    try:
        names, members = np.unique(groups, return_inverse=True)
    except TypeError:
        raise TypeError("groups must be all names or all numbers, with none missing.") from None
    if len(names) < 2:
        raise ValueError("All samples are in one group, so no split can keep groups apart. Give more groups.")
    sizes = np.bincount(classes)
    pairs, amounts = np.unique(members * len(sizes) + classes, return_counts=True)
    # Lists, since a table may have a million groups of a few rows each.
    bounds = np.searchsorted(pairs, np.arange(len(names) + 1) * len(sizes)).tolist()
    shares = list(zip((pairs % len(sizes)).tolist(), amounts.tolist(), strict=True))
    totals, taken = sizes.tolist(), [0] * len(sizes)
    harms = np.empty(len(names))
    for group in permutation(len(names), key).tolist():
        own = shares[bounds[group] : bounds[group + 1]]
        harm, takes_a_whole_class = 0.0, False
        for label, added in own:
            missing = ratio * totals[label] - taken[label]
            harm += ((missing - added) ** 2 - missing**2) / totals[label]
            takes_a_whole_class |= taken[label] + added == totals[label]
        harms[group] = harm = abs(harm) + len(classes) if takes_a_whole_class else harm
        if harm < 0:
            for label, added in own:
                taken[label] += added
    chosen: NDArray[np.bool_] = harms < 0
    chosen[harms.argmin()] = True  # even if all do harm
    return chosen[members]
