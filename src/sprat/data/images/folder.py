"""Images in one folder a class."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array, Field, Storage, whole_number
from sprat.data.dataset import Dataset, Subset
from sprat.data.images.cache import cached_images
from sprat.data.images.files import decode_image
from sprat.data.tables.meaning.hints import part_of
from sprat.data.walking import entries, paths_under, walk
from sprat.files import PathLike, as_path
from sprat.samples import checked_index

MOST_SIZE = 8192
CACHE_BYTES = 8 << 30

# A photo in a format that cannot be decoded is still listed, so that it is reported and not lost.
_SUFFIXES = tuple(
    f".{suffix}"
    for suffix in "jpg jpeg jpe jfif png bmp gif ppm pgm pbm webp tif tiff avif heic heif jxl".split()  # noqa: SIM905
)


class ImageFiles(Dataset):
    """Listed images with any labels. `name` tells the cache several lists under one `root` apart."""

    def __init__(
        self,
        root: Path,
        paths: list[str],
        labels: Array | None,
        size: int,
        classes: list[Any] | None,
        *,
        name: str = "",
        cache_bytes: int = CACHE_BYTES,
        scaled_decode: bool = True,
    ) -> None:
        self.root, self.paths, self.size, self.classes = root, paths, whole_number(size, "size"), classes
        if size > MOST_SIZE:
            raise ValueError(f"size must be at most {MOST_SIZE}, not {size}.")
        self.scaled_decode, self._labels, self._name = scaled_decode, labels, name
        self._cache_bytes = whole_number(cache_bytes, "cache_bytes", 0)
        self._cached: Array | None = None

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        index = checked_index(index, len(self))
        pixels = self._decode(index) if self._cached is None else self._cached[index]
        x = np.divide(pixels, 255, dtype=np.float32, order="C")
        return (x,) if self._labels is None else (x, self._labels[index])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_cached": None}

    def split(self, *, test_ratio: float = 0.2, seed: int = 0) -> tuple[Subset, Subset]:
        """`(train, test)`. Without `groups`, the variants of one picture are found and stay on one side."""
        from sprat.data.images.near_copies import sources_of  # which loads the readers of tables

        if self.groups is None and type(self).__getitem__ is ImageFiles.__getitem__:  # else no pixels
            self.groups = sources_of(self)
        return super().split(test_ratio=test_ratio, seed=seed)

    def class_labels(self) -> Array | None:
        return None if self._labels is None or self.classes is None else self._labels.copy()

    def storage(self) -> Storage | None:
        if self._cached is None and self._cache_bytes:
            identity, shape = f"{self.root}{self._name} {self.scaled_decode}", (self.size, self.size, 3)
            self._cached = cached_images(identity, self.paths, shape, self._decode, self._cache_bytes)
        if self._cached is None:
            self._cache_bytes = 0  # no second try
            return None
        return Storage((Field(self._cached, 255.0), *([] if self._labels is None else [Field(self._labels)])))

    @property
    def _is_slow(self) -> bool:
        """Whether a loader gains by threads. A thumbnail spends its time in Python, not in the decoder."""
        return self._cached is None and (self.size >= 64 or Path(self.paths[0]).stat().st_size >= 8 << 10)

    def _decode(self, index: int) -> Array:
        return decode_image(self.paths[index], self.size, self.scaled_decode)


class ImageFolder(ImageFiles):
    """`root/CLASS/**/IMAGE` as float32 in [0, 1], upright and stretched to `(size, size, 3)`.

    Classes are the sorted folder names. Give a test folder `classes=train.classes`, and they are
    matched by name. A loader's first pass decodes all images on threads into a cache on disk, of
    at most `cache_bytes` for all folders together. A larger set is decoded in every epoch.
    `scaled_decode=False` decodes large JPEGs in full, for the exact pixels of Pillow's `resize`.
    """

    def __init__(
        self,
        root: PathLike,
        size: int,
        *,
        classes: Sequence[Any] | None = None,
        cache: bool = True,
        cache_bytes: int = CACHE_BYTES,
        scaled_decode: bool = True,
    ) -> None:
        folder = as_path(root).resolve()
        found = _class_folders(folder)
        if classes is None:
            _refuse_a_wrapper(folder, found)
        names = list(found if classes is None else classes)
        labels = {str(name): label for label, name in enumerate(names)}
        if isinstance(classes, str) or len(labels) < len(names):
            raise ValueError(f"classes must be a list of distinct folder names, not {classes!r}.")
        if unknown := [name for name, paths in found.items() if paths and name not in labels]:
            raise ValueError(f"{root} has images of {unknown}, which are not among the classes {names}.")
        super().__init__(
            folder,
            [path for paths in found.values() for path in paths],
            np.array([labels[name] for name, paths in found.items() for _ in paths], np.int64),
            size,
            names,
            cache_bytes=cache_bytes if cache else 0,
            scaled_decode=scaled_decode,
        )


def image_paths(path: Path) -> Iterator[str]:
    """The images anywhere in a folder, in order, or the one that the path names."""
    return paths_under(path, _SUFFIXES)


def _class_folders(root: Path) -> dict[str, list[str]]:
    found = {
        entry.name: list(walk(entry.path, _SUFFIXES, {str(root)}))
        for entry in entries(root)
        if entry.is_dir()
    }
    used = [name for name, paths in found.items() if paths]
    if not used:
        raise ValueError(f"{root} has no folder with images in it. It needs one folder a class.")
    if all(part_of(name) and Path(found[name][0]).parent != root / name for name in used):
        raise ValueError(f"{root} holds the parts {used}, not classes. Open one of them: {root / used[0]}")
    return found


def _refuse_a_wrapper(root: Path, found: dict[str, list[str]]) -> None:
    """Unpacking an archive often puts one more folder around the classes."""
    name, *others = [name for name, paths in found.items() if paths]
    if not others and len({Path(path).parent for path in found[name]} - {root / name}) > 1:
        raise ValueError(
            f"All images lie in folders inside {name}, so it would be the only class. Open {root / name}"
        )
