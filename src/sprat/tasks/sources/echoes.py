"""Knowing a training clip again in sound that was resampled, compressed with loss or made louder.

All of those keep the signs of most readings. A clip's echo is the signs of some readings after its peak.
"""

from collections.abc import Iterable

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning.evidence import some_of
from sprat.tasks.sources.hashes import mixed

SPAN, SIGNS = 2048, 256
_OFFSETS = np.argsort(mixed(np.arange(1, SPAN + 1, dtype=np.uint64)))[:SIGNS]
MOST_CLIPS, _MOST_ECHOES = 1024, 384
_NEAR, _LOUD = 512, 0.8  # a peak keeps this share of the greatest among so many readings from it
_SAME, _SIMILAR = 0.7, 0.45  # correlations of signs
_MOST_CHANCE = 0.11  # the standard deviation of that with other sound of the same spectrum
_FIRST_SIGNS, _AT_ONCE = 64, 4096


def greatest_ahead(sizes: Array, count: int) -> Array:
    """Of each run of `count`, which is a power of two."""
    for step in 2 ** np.arange(count.bit_length() - 1):
        sizes = np.maximum(sizes[:-step], sizes[step:])
    return sizes


def echoes_of(batches: Iterable[Array]) -> Array:
    """As bytes, and without those that other sound could resemble."""
    runs = []
    for clips in batches:
        for clip in clips if clips.shape[1] >= SPAN else ():
            peak = abs(clip[: len(clip) - SPAN + 1]).argmax()
            run = clip[peak : peak + SPAN]
            if abs(run[0]) == abs(run[:_NEAR]).max() and np.count_nonzero(run) > 0.85 * SPAN:
                runs.append(run > 0)
    signs = _signs(np.array(runs, bool).reshape(-1, SPAN))
    power = abs(np.fft.rfft(signs)) ** 2  # a hum or a rumble has it in a few bins, and recurs anywhere
    chance = np.sqrt(1 / SIGNS + 2 * (power**2).sum(1) / float(SPAN) ** 4)
    echoes = signs[:, _OFFSETS]
    is_alone = (abs(echoes @ echoes.T) > _SIMILAR * SIGNS).sum(1) == 1  # unlike a machine's chirp
    echoes = echoes[is_alone & (chance < _MOST_CHANCE)]
    return np.packbits(echoes[some_of(len(echoes), _MOST_ECHOES)] > 0)


def heard_in(readings: Array, echoes: Array) -> Array:
    """For each row of `echoes`, which are bits, whether it lies within the readings."""
    is_heard, echoes = np.zeros(len(echoes), bool), _signs(echoes)
    if not len(echoes) or (count := len(readings) - SPAN + 1) < 1:
        return is_heard
    sizes, signs = abs(readings), _signs(readings > 0)
    peaks = np.flatnonzero(sizes[:count] > _LOUD * greatest_ahead(sizes, _NEAR)[:count])
    peaks = peaks[(sizes[peaks] >= sizes[peaks + 1]) & (sizes[peaks] >= sizes[np.maximum(peaks - 1, 0)])]
    for first in range(0, len(peaks), _AT_ONCE):
        some = peaks[first : first + _AT_ONCE, None]
        rough = echoes[:, :_FIRST_SIGNS] @ signs[some + _OFFSETS[:_FIRST_SIGNS]].T
        some = some[rough.max(0) > 0.55 * _FIRST_SIGNS]
        is_heard |= (signs[some + _OFFSETS] @ echoes.T > _SAME * SIGNS).any(0)
    return is_heard


def _signs(bits: Array) -> Array:
    return 2 * bits.astype(np.float32) - 1
