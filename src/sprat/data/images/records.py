"""Reading patch records: `images.bin`, `labels.bin` and `meta.json`. docs/formats.md has the layout."""

import json
import math
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array, Storage, stored_classes, whole_number
from sprat.data.dataset import MOST_CLASSES, TensorDataset
from sprat.files import PathLike, as_path, system

VERSION = 1
MOST_META_BYTES = 16 << 20  # 160 bytes for each of the most classes
IMAGES, LABELS, META = "images.bin", "labels.bin", "meta.json"
PREVIOUS = ".previous"  # holds the old records while a writer puts its three files in place
VALUE, LABEL = np.dtype("<f4"), np.dtype("<i4")


class PatchRecords(TensorDataset):
    """Samples of `(n_patches, patch_flat)` in [-1, 1], mapped from a file that may be larger than memory.

    `shape` is that of a sample, for a folder without `meta.json`.
    """

    def __init__(self, folder: PathLike, *, shape: Sequence[int] | None = None) -> None:
        self.folder = as_path(folder).resolve()
        was_cut_short = not (self.folder / LABELS).exists() and (self.folder / PREVIOUS / LABELS).exists()
        home = self.folder / PREVIOUS if was_cut_short else self.folder
        images, labels_path = home / IMAGES, home / LABELS
        for path in images, labels_path:
            if not path.is_file():
                raise FileNotFoundError(f"{path} is missing: these are not patch records, or not whole ones.")
        self.meta = _read_meta(home / META)
        self.shape = self._sample_shape(shape)
        count = self.meta.get("n_images", labels_path.stat().st_size // LABEL.itemsize)
        _check_size(labels_path, count * LABEL.itemsize, f"{count:,} labels")
        _check_size(
            images, count * math.prod(self.shape) * VALUE.itemsize, f"{count:,} records of {self.shape}"
        )
        if not count:
            raise ValueError(f"{self.folder} holds no records.")
        labels = np.fromfile(labels_path, LABEL).astype(np.int64)
        classes = stored_classes(self.meta.get("classes"))  # other writers often get num_classes wrong
        limit = MOST_CLASSES if classes is None else len(classes)
        if (strays := np.flatnonzero((labels < 0) | (labels >= limit))).size:
            raise ValueError(
                f"Record {strays[0]} of {labels_path} has the label {labels[strays[0]]}, "
                f"which is not from 0 to {limit - 1}."
            )
        with system.open_shared(images) as file:
            patches = np.memmap(file, VALUE, "r", shape=(count, *self.shape))
        super().__init__(patches, labels, classes=classes)

    def _sample_shape(self, given: Sequence[int] | None) -> tuple[int, ...]:
        stored = (self.meta["n_patches"], self.meta["patch_flat"]) if self.meta else None
        if given is None:
            if stored is None:
                raise ValueError(f"{self.folder} has no {META}. Give shape=(n_patches, patch_flat).")
            return stored
        if np.shape(given) != (2,):
            raise ValueError(f"shape must be (n_patches, patch_flat), not {given!r}.")
        shape = tuple([whole_number(extent, "Each number in shape") for extent in given])
        if stored not in (None, shape):
            raise ValueError(f"shape is {shape}, but {self.folder / META} says {stored}. Leave shape out.")
        return shape

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        patches, label = super().__getitem__(index)
        return patches.copy(), label

    def storage(self) -> Storage:
        return Storage(self.fields)

    def __getstate__(self) -> dict[str, Any]:
        """A copy maps the files again, and does not carry their content."""
        return {name: value for name, value in vars(self).items() if name != "fields"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, fields=PatchRecords(state["folder"], shape=state["shape"]).fields)


def read_image(images_path: PathLike, image_idx: int, record_floats: int) -> Array:
    """One record, as a flat float32 array."""
    return _read_record(images_path, image_idx, VALUE, whole_number(record_floats, "record_floats"))


def read_label(labels_path: PathLike, image_idx: int) -> int:
    """The class number of one record."""
    return int(_read_record(labels_path, image_idx, LABEL, 1)[0])


def _read_record(path: PathLike, index: int, dtype: np.dtype[Any], count: int) -> Array:
    path = as_path(path)
    size, found = count * dtype.itemsize, path.stat().st_size
    if not 0 <= operator.index(index) < found // size:
        raise IndexError(
            f"Record {index} is not in {path}: its {found:,} bytes hold {found // size:,} whole records "
            f"of {size:,} bytes, numbered from 0."
        )
    return np.fromfile(path, dtype, count, offset=int(index) * size)


def _check_size(path: Path, expected: int, content: str) -> None:
    if (found := path.stat().st_size) != expected:
        raise ValueError(
            f"{path} should have {expected} bytes for {content}, but has {found}. "
            "It is cut off, or belongs to other records: write them again."
        )


def _read_meta(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        if path.stat().st_size > MOST_META_BYTES:
            raise ValueError(f"it is larger than {MOST_META_BYTES >> 20} MiB")
        meta = json.loads(path.read_bytes())
        if not isinstance(meta, dict):
            raise TypeError("it is not a JSON object")
        if meta.get("version", VERSION) != VERSION:
            raise ValueError(f"its format version {meta['version']!r} needs a newer Sprat")
        for name in "n_images", "n_patches", "patch_flat":
            if whole_number(meta.get(name), name) >= 1 << 63:
                raise ValueError(f"{name} is larger than any file")
        if not isinstance(meta.get("classes"), list | None):
            raise TypeError("classes must be a list of names")
        stored_classes(meta.get("classes"))  # here, an error names the file
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} cannot be used: {error!s:.300}") from None
    return meta
