"""Cutting sound files into clips of one length and rate."""

import collections
import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array, real_number
from sprat.compiler.cpus import usable_cpus
from sprat.data.audio.files import Header, blocks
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
    are_clips = usual * rate <= longest
    return Cutting(rate, window, max(longest, round(LONGEST_CLIP_SECONDS * rate) * are_clips))


def _fitted(readings: Array, window: int) -> Array:
    """In the middle of silence, or else the loudest stretch."""
    if (spare := window - len(readings)) >= 0:
        has_offset = 0 < readings.std() < 4 * abs(readings.mean())  # which zeros would turn into two clicks
        clip = np.full(window, readings.mean() * has_offset, np.float32)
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
    (rate, window, longest), waiting, start = cutting, np.empty(0, np.float32), 0
    for block in blocks(path, rate):
        waiting = np.concatenate([waiting, block])
        while len(waiting) >= window and start + len(waiting) > longest:
            yield start, _in_range(waiting[:window])
            waiting, start = waiting[window:], start + window
    if not start:
        yield -1, _in_range(_fitted(waiting, window))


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
    count = min(_READINGS_A_JOB // cutting.window + 1, _MOST_OPEN_FILES // (threads + 1))

    def begun(some: Sequence[str]) -> list[Iterator[Clip]]:
        readers = [clips_of(path, cutting) for path in some]
        return [itertools.chain(list(itertools.islice(clips, 2)), clips) for clips in readers]

    with ThreadPoolExecutor(threads) as pool:
        jobs = (pool.submit(begun, paths[k : k + count]) for k in range(0, len(paths), count))
        running = collections.deque(itertools.islice(jobs, threads))
        while running:
            running.extend(itertools.islice(jobs, 1))
            yield from running.popleft().result()
