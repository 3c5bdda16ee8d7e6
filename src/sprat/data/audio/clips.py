"""Clips of sound with their labels, and what must stay together in a split."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.audio.cutting import Cutting
from sprat.data.dataset import Subset, TensorDataset, class_counts
from sprat.data.split import check_split
from sprat.data.tables.meaning import sessions
from sprat.data.tables.meaning.evidence import numbered
from sprat.data.tables.meaning.schema import Schema
from sprat.data.tables.reading.spool import sweep
from sprat.data.tables.samples import splits

_STRETCHES = 5
_SILENT, _FULL_SCALE, _CLIPPED_SHARE = 1e-4, 0.999, 0.01


class Origins(NamedTuple):
    """One entry a clip."""

    paths: Array
    starts: Array
    """In seconds, or NaN where a clip stands for its whole file."""
    parts: Array
    """0 for train, 1 for val and 2 for test."""


class Clips(TensorDataset):
    """Samples are `(clip, label)`, or `(clip,)` where the files have no labels. A clip is `(time, 1)`."""

    def __init__(
        self, arrays: list[Array], origins: Origins, groups: Array | None, schema: Schema, notes: list[str]
    ) -> None:
        super().__init__(*arrays, classes=schema["classes"] if len(arrays) > 1 else None, groups=groups)
        self.origins, self.schema = origins, schema
        self.notes = notes
        """What a user should be told about this reading, a sentence each."""

    @property
    def rate(self) -> float:
        return float(self.schema["sample_rate"])

    @property
    def paths(self) -> list[str]:
        return list(self.origins.paths.tolist())

    def part(self, number: int) -> "Clips":
        """The clips of one part follow each other."""
        own = slice(*np.searchsorted(self.origins.parts, [number, number + 1]))
        groups = None if self.groups is None else self.groups[own]
        origins = Origins(*[column[own] for column in self.origins])
        return Clips([field.array[own] for field in self.fields], origins, groups, self.schema, self.notes)

    def split(self, *, test_ratio: float = 0.2, seed: int = 0) -> tuple[Subset, Subset]:
        """By the user's folders, else by speaker or recording, or by time where a class is one recording."""
        check_split(len(self), test_ratio, seed)
        division = splits.by_folder(np.arange(len(self)), self.origins.parts)
        if division is None and self.schema.get("continuous"):
            classes = splits.each_class(self.class_labels(), len(self))
            division = splits.joined([splits.by_time(own, own, 1, 1, test_ratio) for own in classes], "")
        if division is None:
            return super().split(test_ratio=test_ratio, seed=seed)
        return Subset(self, division.train), Subset(self, division.test)

    def __repr__(self) -> str:
        seconds = self.schema["sample_shape"][0] / self.rate
        size = f"{len(self):,} clips of {seconds:g} s at {self.rate:g} Hz"
        return "\n".join([size, *class_counts(self), *self.notes])


def cutting_of(schema: Schema) -> Cutting:
    return Cutting(schema["sample_rate"], schema["sample_shape"][0], schema["longest"])


def units_of(groups: Array, labels: list[Any], files: Array, is_cut: Array) -> Array | None:
    """Each clip's group. A class that is one long file gets a few stretches, and None says that all are."""
    files_a_class = Counter(label for label, _ in set(zip(labels, files.tolist(), strict=True)))
    is_alone = is_cut & np.array([files_a_class[label] == 1 for label in labels])
    if is_alone.all():
        return None
    places = np.arange(len(files)) - np.searchsorted(files, files)
    stretches = places * _STRETCHES // np.bincount(files)[files]
    return np.where(is_alone, groups + np.char.mod(", stretch %d", stretches + 1), groups)


def stretches_of(names: list[str], labels: list[Any], traits: Array) -> list[str] | None:
    """Each file's stretch of its class, if files sound like the next by name, as cuts of one session do."""
    kinds = numbered(np.array(labels, str))
    order = np.lexsort([np.array(list(map(sessions.natural, names))), kinds])
    if len(names) < sessions.FEWEST_FILES or not sessions.drift(traits[order], kinds[order]):
        return None
    places = np.argsort(order) - np.searchsorted(kinds[order], kinds)
    numbers = places * _STRETCHES // np.bincount(kinds)[kinds]
    return [f"{label}, stretch {number + 1}" for label, number in zip(labels, numbers.tolist(), strict=True)]


def measures(x: Array) -> tuple[Array, Array, Array]:
    """For each clip: its peak, its share at full scale, and traits of a voice and a microphone."""
    peaks, shares, traits = [], [], []
    for some in sweep(x):
        clips = x[some, :, 0]
        sizes, steps = np.abs(clips), np.diff(clips, prepend=clips[:, :1])
        peaks.append(sizes.max(1))
        shares.append(np.count_nonzero((sizes >= _FULL_SCALE) & (steps == 0), 1) / x.shape[1])
        power, slope = (np.log(np.einsum("nt,nt->n", v, v) + 1e-12) for v in (clips, steps))
        traits.append(np.column_stack([power, slope - power, clips.mean(1)]))
    return np.concatenate(peaks), np.concatenate(shares), np.concatenate(traits)


def doubts(paths: Array, peaks: Array, shares: Array, cut_off: list[str]) -> list[str]:
    """Notes on files that are read as they are, but may not be what the user believes."""
    loud = set(paths[peaks >= _SILENT].tolist())
    found = {
        "silent, or below -80 dB": [path for path in dict.fromkeys(paths.tolist()) if path not in loud],
        "clipped": list(dict.fromkeys(paths[shares > _CLIPPED_SHARE].tolist())),
        "cut off, and read as far as it goes": cut_off,
    }
    return [f"The sound of {_some(files)} is {what}." for what, files in found.items() if files]


def _some(files: list[str]) -> str:
    first = "/".join(Path(files[0]).parts[-2:])
    return first if len(files) == 1 else f"{first} and {len(files) - 1:,} more"
