"""Knowing a training clip again anywhere in a long recording, by the readings that follow its peak."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sprat.arrays import Array
from sprat.data import Dataset, Subset
from sprat.data.tables.meaning.evidence import some_of
from sprat.tasks.sources.echoes import MOST_CLIPS, SIGNS, SPAN, echoes_of, heard_in, peaks_in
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


class Listener:
    """Looks for the clips of a record in the sound that passes through it."""

    def __init__(self, record: Any) -> None:
        with reading_record():
            self._peaks, self._clips = from_text(record.get("peaks", ""), "<u8"), int(record.get("clips", 0))
            self._echoes = np.unpackbits(from_text(record.get("echoes", ""), "u1")).reshape(-1, SIGNS)
        self._is_exact, self._is_echoed = np.zeros(len(self._peaks), bool), np.zeros(len(self._echoes), bool)
        self._is_ending = np.zeros(2**16, bool)  # of a known hash, which rules out most others at once
        self._is_ending[self._peaks.astype(np.uint16)] = True

    def passed(self, blocks: Iterable[Array]) -> Iterator[Array]:
        """The blocks of one recording, unchanged."""
        readings = np.empty(0, np.float32)
        for block in blocks:
            readings = np.concatenate([readings[1 - SPAN :], block.ravel()])
            if len(starts := peaks_in(readings, _READINGS)):
                found = hashes(sliding_window_view(readings, _READINGS)[starts])
                found = found[self._is_ending[found.astype(np.uint16)]]
                self._is_exact |= np.isin(self._peaks, found, kind="sort")  # NumPy 2.0's table overflows
            self._is_echoed |= heard_in(readings, self._echoes)
            yield block

    @property
    def clips(self) -> int:
        """About how many training clips have passed."""
        shares = [float(own.mean()) for own in (self._is_exact, self._is_echoed) if len(own)]
        return round(self._clips * max(shares, default=0))
