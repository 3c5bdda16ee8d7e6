"""Finding the variants of one picture by their pixels: mirrored, moved, saved again, or frames of a clip.

Small thumbnails propose each picture's likeliest twins in its class. Each pair is then aligned, and is
linked if its fine detail agrees far better than that of other pairs. A few pictures are tried first, so
a set without variants costs little.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from sprat.arrays import Array
from sprat.data.components import components
from sprat.data.dataset import Dataset
from sprat.data.images.alignment import SIDE, distances, posed, thumbnails
from sprat.data.tables.samples.splits import each_class
from sprat.samples import storage_of

_PROPOSED = 10
_TRIED = 200
_LEAST_SHARE = 0.05
# Shares of the distance to a picture's other proposals, and to any picture of its class.
_PROOF = 0.4, 0.2
_LINK = 0.7, 0.45
_LEAF, _TREES = 1024, 3
_AT_ONCE, _PAIRS_AT_ONCE = 256, 1 << 18


def sources_of(dataset: Dataset) -> Array | None:
    """For each picture, the first of its variants. None if hardly any has one."""
    classes = [own for own in each_class(dataset.class_labels(), len(dataset)) if len(own) > 3]
    if not classes:
        return None
    small, random = _all_thumbnails(dataset), np.random.default_rng(0)
    tried = np.isin(np.arange(len(dataset)), random.permutation(len(dataset))[:_TRIED])
    proofs = 0
    for own in classes:
        if len(asked := np.flatnonzero(tried[own])):
            pictures = small[own]
            found = _compared(pictures, asked, *_proposals(pictures, asked)[1:])
            proofs += int(_are_close(*found, *_PROOF).any(1).sum())
    if proofs < max(_LEAST_SHARE * tried.sum(), 3):
        return None
    sources = np.arange(len(dataset))
    for own in classes:
        sources[own] = own[_linked(small[own], random)]
    return sources if (sources != np.arange(len(sources))).mean() > _LEAST_SHARE / 2 else None


def _all_thumbnails(dataset: Dataset) -> Array:
    storage, small = storage_of(dataset), np.empty((len(dataset), SIDE, SIDE), np.float16)
    for start in range(0, len(dataset), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        small[some] = thumbnails(
            storage.fields[0].array[storage.locate(some)]
            if storage
            else np.stack([dataset[k][0] for k in range(len(dataset))[some]])
        )
    return small


def _proposals(pictures: Array, asked: Array) -> tuple[Array, Array, Array]:
    """For those asked: how alike their likeliest twins look, which those are, and in which pose."""
    everyone, count, found = posed(pictures, 1)[0], min(_PROPOSED, len(pictures) - 1), []
    for some in np.array_split(asked, min(len(asked) * len(pictures) // _PAIRS_AT_ONCE + 1, len(asked))):
        poses = posed(pictures[some])
        likeness = poses[0] @ everyone.T
        for pose in poses[1:]:
            np.maximum(likeness, pose @ everyone.T, out=likeness)
        likeness[np.arange(len(some)), some] = -np.inf
        twins = np.argpartition(likeness, -count)[:, -count:]
        best = (everyone[twins] @ poses.transpose(1, 2, 0)).argmax(2)
        found.append((np.take_along_axis(likeness, twins, 1), twins, best))
    likeness, twins, best = map(np.concatenate, zip(*found, strict=True))
    return likeness, twins, best


def _compared(pictures: Array, asked: Array, twins: Array, poses: Array) -> tuple[Array, float]:
    """The distance to each twin, and the usual one between two pictures of the class."""
    found = [
        distances(pictures[asked[k : k + 32]], pictures[twins[k : k + 32]], poses[k : k + 32])
        for k in range(0, len(asked), 32)
    ]
    random = np.random.default_rng(0)
    some = random.integers(0, len(pictures), 48)
    others = (some + random.integers(1, len(pictures), 48)) % len(pictures)
    usual = distances(pictures[some], pictures[others, None], np.zeros((48, 1), np.int64))
    return np.concatenate(found), float(np.median(usual))


def _are_close(found: Array, usual: float, of_proposals: float, of_class: float) -> Array:
    chance = np.minimum(np.quantile(found, 0.75, 1, keepdims=True), usual)
    return np.asarray(found < np.maximum(of_proposals * chance, of_class * usual))


def _linked(pictures: Array, random: np.random.Generator) -> Array:
    """For each picture of a class, the first that a chain of links leads to."""
    everyone = np.arange(len(pictures))
    twins, poses = _proposals_for_all(pictures, random)
    found, usual = _compared(pictures, everyone, twins, poses)

    def joined(strictness: float) -> Array:
        close = _are_close(found, strictness * usual, strictness * _LINK[0], _LINK[1])
        return components(len(pictures), np.nonzero(close)[0], twins[close])

    for step, (firsts, finer) in enumerate(itertools.pairwise(joined(0.75**k) for k in range(10))):
        sizes = np.bincount(firsts)[firsts]
        if sizes.max() > 0.6 * len(sizes):  # the links are what makes the class
            continue
        is_tangled = sizes.max() > max(8 * np.median(sizes), 0.05 * len(sizes))
        # Where a whole class is alike, variants still stand apart, so stricter links change little.
        is_steady = np.count_nonzero(finer == everyone) <= 1.2 * np.count_nonzero(firsts == everyone)
        if is_steady or (step < 2 and not is_tangled):
            return firsts
    return everyone


def _proposals_for_all(pictures: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """A large class is cut several times into leaves of similar pictures, which keeps the work linear."""
    everyone = np.arange(len(pictures))
    if len(pictures) <= _TREES * _LEAF:
        return _proposals(pictures, everyone)[1:]
    traits = np.sort(posed(pictures, 8), 0)[[1, 4, 6]].transpose(1, 0, 2).reshape(len(pictures), -1)
    likeness: Array = np.empty((len(pictures), _TREES, _PROPOSED))
    twins, poses = np.empty((2, *likeness.shape), np.int64)
    for tree in range(_TREES):
        for leaf in _leaves(traits, everyone, random):
            likeness[leaf, tree], found, poses[leaf, tree] = _proposals(pictures[leaf], np.arange(len(leaf)))
            twins[leaf, tree] = leaf[found]
    likeness, twins, poses = (array.reshape(len(pictures), -1) for array in (likeness, twins, poses))
    likeness[np.tril(twins[:, :, None] == twins[:, None], -1).any(2)] = -np.inf  # found in an earlier tree
    best = np.argpartition(likeness, -_PROPOSED)[:, -_PROPOSED:]
    return np.take_along_axis(twins, best, 1), np.take_along_axis(poses, best, 1)


def _leaves(traits: Array, members: Array, random: np.random.Generator) -> Iterator[Array]:
    if len(members) <= _LEAF:
        yield members
        return
    first, second = traits[random.choice(members, 2, replace=False)]
    for half in np.array_split(members[np.argsort(traits[members] @ (first - second))], 2):
        yield from _leaves(traits, half, random)
