"""Cutting sound files into clips of one length and rate."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array, real_number
from sprat.compiler.cpus import usable_cpus
from sprat.data.audio.files import Header, blocks
from sprat.data.loading.prefetch import prefetched
from sprat.data.tables.meaning.schema import HIGHEST_RATE, MOST_READINGS
from sprat.data.tables.reading.spool import Spool

USUAL_RATE = 16_000
LONGEST_CLIP_SECONDS = 10.0
_FITTING_SHARE = 0.95
_READINGS_A_JOB, _MOST_THREADS, _MOST_OPEN_FILES = 1 << 18, 16, 48

Clip = tuple[int, Array]
"""Its first reading in the file, or -1 if it stands for the whole file, and its readings."""


class Cutting(NamedTuple):
    rate: float
    window: int
    longest: int
    """A file with more readings is cut into windows, one after the other. Any other gives one clip."""


def cutting_for(headers: Sequence[Header], seconds: float | None, rate: float | None) -> Cutting:
    """By default, a rate that nearly all files reach, so that bandwidth gives no class away."""
    if rate is None:
        rate = min(np.quantile([h.rate for h in headers], 1 - _FITTING_SHARE, method="lower"), USUAL_RATE)
    rate, lengths = real_number(rate, "rate", 1, HIGHEST_RATE), np.array([h.seconds for h in headers])
    usual = float(np.median(lengths))
    if seconds is None and usual > LONGEST_CLIP_SECONDS:
        seconds = 1.0
    elif seconds is None:
        fitting = np.quantile(lengths[lengths <= LONGEST_CLIP_SECONDS], _FITTING_SHARE, method="lower")
        seconds = max(math.ceil(10 * fitting - 0.15), 1) / 10  # a clip of 5.01 s is one of 5
    window = round(real_number(seconds, "seconds", 0, MOST_READINGS) * rate)
    if not 1 <= window <= MOST_READINGS:
        raise ValueError(
            f"seconds={seconds:g} at {rate:g} Hz gives {window:,} readings, not 1 to {MOST_READINGS:,}."
        )
    longest = 2 * window - 1
    if usual * rate <= longest:  # most files are one clip, so a somewhat longer one is too
        longest = max(longest, round(LONGEST_CLIP_SECONDS * rate))
    return Cutting(rate, window, longest)


def _fitted(readings: Array, window: int) -> Array:
    """In the middle of silence, or else the loudest stretch."""
    if len(readings) == window:
        return readings
    if (spare := window - len(readings)) > 0:
        has_offset = 0 < readings.std() < 4 * abs(readings.mean())  # which zeros would turn into two clicks
        clip = np.full(window, readings.mean() if has_offset else 0, np.float32)
        clip[spare // 2 : spare // 2 + len(readings)] = readings
        return clip
    energy = np.append(0, np.square(readings - readings.mean(), dtype=np.float64).cumsum())
    sums = energy[window:] - energy[:-window]
    best = np.flatnonzero(sums >= 0.99 * sums.max())  # the middle one has a short sound in its middle
    return readings[best[len(best) // 2] :][:window]


def _in_range(clip: Array) -> Array:
    """Files of floats, and resampled ones, can pass full scale. Scaling does not distort them."""
    return clip / peak if (peak := np.abs(clip).max()) > 1 else clip


def clips_of(path: str, cutting: Cutting) -> Iterator[Clip]:
    """The end of a long file is left out where it does not fill a window."""
    rate, window, longest = cutting
    waiting, start, end = [], 0, 0  # the blocks of the readings from `start` to `end`
    for block in blocks(path, rate):
        waiting.append(block)
        end += len(block)
        if end > longest and end - start >= window:
            readings = np.concatenate(waiting)
            while len(readings) >= window:
                yield start, _in_range(readings[:window])
                readings, start = readings[window:], start + window
            waiting = [readings]
    if not start:
        yield -1, _in_range(_fitted(np.concatenate(waiting), window))


def cut(paths: Sequence[str], cutting: Cutting) -> tuple[Array, Array, Array]:
    """All clips as `(clip, time, 1)`, on disk if they are many, with each one's file and start."""
    spool, files, starts = Spool(np.float32, cutting.window, 1), [], []
    for file, clips in enumerate(_decoded(paths, cutting)):
        for start, clip in clips:
            spool.append(clip[None])
            files.append(file)
            starts.append(start)
    return spool.finish(), np.array(files), np.array(starts)


def _decoded(paths: Sequence[str], cutting: Cutting) -> Iterator[Iterator[Clip]]:
    """Threads decode the start of the next few files. The rest of a long one waits for its turn."""
    threads = min(usable_cpus(), _MOST_THREADS)
    count = min(_READINGS_A_JOB // cutting.window + 1, _MOST_OPEN_FILES // (2 * threads + 2))

    def begun(first: int) -> list[Iterator[Clip]]:
        readers = [clips_of(path, cutting) for path in paths[first : first + count]]
        return [itertools.chain(list(itertools.islice(clips, 2)), clips) for clips in readers]

    for readers in prefetched(begun, range(0, len(paths), count), threads, helping=True):
        yield from readers
