"""Knowing a training clip again in sound that was resampled, compressed with loss or made louder.

All of those keep the signs of most readings. A clip's echo is the signs of some readings after its peak.
"""

import functools
from collections.abc import Iterable

import numpy as np

from sprat.arrays import Array
from sprat.compiler import ANY, I64, U8, U32, Routine, integer, round_up, slot
from sprat.data.tables.meaning.evidence import some_of
from sprat.kernels.peaks import TILE, WORD_BITS, least_differences, mark_peaks
from sprat.tasks.sources.hashes import mixed

SPAN, SIGNS = 2048, 256
_OFFSETS = np.argsort(mixed(np.arange(1, SPAN + 1, dtype=np.uint64)))[:SIGNS]
MOST_CLIPS, _MOST_ECHOES = 1024, 384
_NEAR, _LOUD = 512, 0.8  # a peak keeps this share of the greatest among so many readings from it
_SAME, _SIMILAR = 0.7, 0.45  # correlations of signs
_MOST_CHANCE = 0.11  # the standard deviation of that with other sound of the same spectrum
_FIRST_SIGNS, _MOST_WRONG = 64, 14  # a rough test, which rules out nearly all peaks
_AT_ONCE = 4096


@functools.cache
def _mark_peaks(span: int, share: float) -> Routine:
    return Routine(mark_peaks, slot((ANY,), U8), slot((ANY,)), integer(0), span, share)


def peaks_in(readings: Array, span: int, share: float = 1.0) -> Array:
    """The places whose size tops their neighbours', and has `share` of the greatest of `span` from there."""
    tiles = -(-len(readings) // TILE)
    padded, is_peak = np.empty(1 + tiles * TILE + span, np.float32), np.empty(tiles * TILE, bool)
    padded[0], padded[1 : 1 + len(readings)], padded[1 + len(readings) :] = 0, readings, 0
    _mark_peaks(span, share)(is_peak, padded, tiles)
    return np.flatnonzero(is_peak[: max(len(readings) - span + 1, 0)])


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


@functools.lru_cache(4)
def _least_differences(count: int) -> Routine:
    least, signs, starts = (slot((ANY,), dtype) for dtype in (U32, U8, I64))
    patterns, offsets = slot((_FIRST_SIGNS // WORD_BITS, count), U32), _OFFSETS[:_FIRST_SIGNS].tolist()
    return Routine(least_differences, least, signs, starts, integer(0), patterns, tuple(offsets))


def heard_in(readings: Array, echoes: Array) -> Array:
    """For each row of `echoes`, which are bits, whether it lies within the readings."""
    is_heard = np.zeros(len(echoes), bool)
    if not len(echoes):
        return is_heard
    peaks, bits = peaks_in(readings, _NEAR, _LOUD), readings > 0
    peaks = peaks[peaks <= len(readings) - SPAN]
    # Repeats fill whole vectors, and let models share the compiled code.
    firsts = np.resize(echoes[:, :_FIRST_SIGNS], (round_up(len(echoes), 64), _FIRST_SIGNS))
    patterns = np.packbits(firsts, 1, "little").view("<u4").T.copy()
    _least_differences(len(firsts))(least := np.empty(len(peaks), U32), bits, peaks, len(peaks), patterns)
    peaks = peaks[least <= _MOST_WRONG]
    for first in range(0, len(peaks), _AT_ONCE):
        signs = _signs(bits[peaks[first : first + _AT_ONCE, None] + _OFFSETS])
        is_heard |= (signs @ _signs(echoes).T > _SAME * SIGNS).any(0)
    return is_heard


def _signs(bits: Array) -> Array:
    return 2 * bits.astype(np.float32) - 1
