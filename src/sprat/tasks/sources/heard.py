"""Knowing a training clip again anywhere in a long recording, by the readings that follow its peak."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sprat.arrays import Array
from sprat.data import Dataset, Subset
from sprat.data.tables.meaning.evidence import some_of
from sprat.tasks.sources.echoes import MOST_CLIPS, SIGNS, SPAN, echoes_of, greatest_ahead, heard_in
from sprat.tasks.sources.hashes import as_text, from_text, hashes, least_of, reading_record
from sprat.tasks.sources.portions import batches

_READINGS = 32  # a power of two
_FEWEST_VALUES = 8  # among them. Silence and clipped sound are alike in all recordings


def record_of_sound(train: Dataset) -> dict[str, Any]:
    """For `model.metadata["seen"]`."""
    peaks = least_of(_peaks_of(x.reshape(len(x), -1)) for x, *_ in batches(train))
    some = Subset(train, some_of(len(train), MOST_CLIPS))
    echoes = echoes_of(x.reshape(len(x), -1) for x, *_ in batches(some))
    return {"peaks": as_text(peaks), "echoes": as_text(echoes), "clips": len(train)}


def _peaks_of(clips: Array) -> Array:
    if clips.shape[1] < _READINGS:
        return np.empty(0, np.uint64)
    runs = sliding_window_view(clips, _READINGS, 1)
    peaks = runs[np.arange(len(clips)), abs(clips[:, : runs.shape[1]]).argmax(1)]
    is_telling = np.count_nonzero(np.diff(np.sort(peaks)), 1) + 1 >= _FEWEST_VALUES
    return np.asarray(hashes(peaks)[is_telling])


def clips_heard(record: Any, recordings: Iterable[Iterable[Array]]) -> int:
    """About how many training clips lie in these recordings, each of which comes a block at a time."""
    with reading_record():
        peaks, clips = from_text(record.get("peaks", ""), "<u8"), int(record.get("clips", 0))
        echoes = np.unpackbits(from_text(record.get("echoes", ""), "u1")).reshape(-1, SIGNS)
    if not len(peaks):
        return 0
    is_exact, is_echoed = np.zeros(len(peaks), bool), np.zeros(len(echoes), bool)
    for blocks in recordings:
        readings = np.empty(0, np.float32)
        for block in blocks:
            readings = np.concatenate([readings[1 - SPAN :], block.ravel()])
            found = _possible_peaks(readings)
            places = np.searchsorted(peaks, found).clip(max=len(peaks) - 1)
            is_exact[places[peaks[places] == found]] = True
            is_echoed |= heard_in(readings, echoes)
    return round(clips * max(float(own.mean()) for own in (is_exact, is_echoed) if len(own)))


def _possible_peaks(readings: Array) -> Array:
    """The hashes of all runs of readings that start with their greatest."""
    greatest = greatest_ahead(sizes := abs(readings), _READINGS)
    starts = np.flatnonzero((sizes[: len(greatest)] == greatest) & (greatest > 0))
    return hashes(sliding_window_view(readings, _READINGS)[starts]) if len(starts) else np.empty(0, np.uint64)
