"""Samples that are linked, directly or through others."""

import numpy as np

from sprat.arrays import Array


def components(count: int, these: Array, those: Array) -> Array:
    """For each of `count` things, the first one that it is joined to by the given pairs."""
    firsts = np.arange(count)
    while (firsts[these] != firsts[those]).any():
        ends = firsts[these], firsts[those]
        np.minimum.at(firsts, np.maximum(*ends), np.minimum(*ends))
        while (firsts != firsts[firsts]).any():
            firsts = firsts[firsts]
    return firsts
