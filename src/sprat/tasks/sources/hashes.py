"""Hashes of samples, of which a model keeps the least: a fair draw that other data can be searched for."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from sprat.arrays import Array

DRAWN = 512


def mixed(z: Array) -> Array:
    """SplitMix64's last step."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(z ^ (z >> np.uint64(31)))


def hashes(x: Array) -> Array:
    """One a sample."""
    x = x.reshape(len(x), -1)
    if x.dtype != np.uint8:
        x = np.add(x, 0, dtype=np.float32, casting="unsafe")  # which also makes -0 into 0
    words = np.ascontiguousarray(x).view("<u4" if x[0].nbytes % 4 == 0 else np.uint8)
    weights = mixed(np.arange(1, words.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    return mixed(np.einsum("nw,w->n", words, weights) + weights[0])


def least_of(batches: Iterable[Array]) -> Array:
    """The `DRAWN` least different hashes, in order."""
    least = np.empty(0, np.uint64)
    for batch in batches:
        least = np.sort(np.append(least, batch[batch < least[-1]] if len(least) == DRAWN else batch))
        is_repeated = np.zeros(len(least), bool)
        is_repeated[1:] = least[1:] == least[:-1]
        least = least[~is_repeated][:DRAWN]
    return least


def as_text(array: Array) -> str:
    return base64.b64encode(array.astype(array.dtype.newbyteorder("<")).tobytes()).decode()


def from_text(text: str, dtype: str) -> Array:
    return np.frombuffer(base64.b64decode(text), dtype)


@contextmanager
def reading_record() -> Iterator[None]:
    """Anyone may have edited a model's file."""
    try:
        yield
    except (TypeError, KeyError, ValueError, AttributeError):
        raise ValueError(
            'The model\'s metadata["seen"] is damaged. Give --all to score without it.'
        ) from None
