"""Writing patch records."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array, as_numbers, whole_number
from sprat.compiler import Shape
from sprat.data.dataset import MOST_CLASSES
from sprat.data.images.records import IMAGES, LABEL, LABELS, META, PREVIOUS, VALUE, PatchRecords
from sprat.data.loading.loader import DataLoader
from sprat.files import PathLike, as_path, replacing, settle, system

_BATCH_VALUES = 1 << 18


def write_patch_records(dataset: Any, folder: PathLike, patch_size: int) -> PatchRecords:
    """Cut square images, as uint8 or as floats in [0, 1], into patches. Memory use stays small.

    Records that are already in the folder stay as they are until the new ones are complete.
    """
    patch, folder = whole_number(patch_size, "patch_size"), as_path(folder)
    shape = _image_shape(next(iter(DataLoader(dataset, 1, threads=1))), patch)
    side, channels = shape[0], (*shape, 1)[2]
    classes = getattr(dataset, "classes", None)
    folder.mkdir(parents=True, exist_ok=True)
    with (  # labels.bin arrives last
        replacing(folder / LABELS) as labels_file,
        replacing(folder / META) as meta_file,
        replacing(folder / IMAGES) as images_file,
    ):
        n_classes = 0
        for images, labels in _checked_batches(
            dataset, shape, MOST_CLASSES if classes is None else len(classes)
        ):
            rows = images.reshape(-1, side // patch, patch, side // patch, patch * channels).swapaxes(2, 3)
            pixels = rows.astype(VALUE, order="C")
            if images.dtype.kind == "f":
                pixels *= 255  # exact for every byte / 255
            pixels /= 127.5
            pixels -= 1
            images_file.write(pixels.data)
            labels_file.write(labels.astype(LABEL).tobytes())
            n_classes = max(n_classes, int(labels.max()) + 1)
        names = list(range(n_classes)) if classes is None else np.asarray(classes).tolist()
        meta = {
            "n_images": len(dataset),
            "image_size": side,
            "patch_size": patch,
            "num_channels": channels,
            "num_classes": len(names),
            "n_patches": (side // patch) ** 2,
            "patch_flat": patch * patch * channels,
            "mode": "real",
            "classes": names,
        }
        meta_file.write(json.dumps(meta, indent=2).encode() + b"\n")
        settle(images_file, meta_file, labels_file)
        _set_aside(folder)
    _drop_previous(folder)
    return PatchRecords(folder)


def _set_aside(folder: Path) -> None:
    """Three files cannot be replaced at once. Until labels.bin is back, readers find the old ones linked."""
    if (folder / LABELS).exists():
        _drop_previous(folder)
        with contextlib.suppress(OSError):  # not every file system has links
            (folder / PREVIOUS).mkdir(exist_ok=True)
            for name in filter(lambda name: (folder / name).exists(), (IMAGES, META, LABELS)):
                (folder / PREVIOUS / name).hardlink_to(folder / name)
        (folder / LABELS).unlink()


def _drop_previous(folder: Path) -> None:
    for name in LABELS, META, IMAGES:
        with contextlib.suppress(OSError):
            system.remove(folder / PREVIOUS / name)
    with contextlib.suppress(OSError):  # Windows keeps it while the old records are open
        (folder / PREVIOUS).rmdir()


def _image_shape(batch: Any, patch: int) -> Shape:
    if not isinstance(batch, tuple) or len(batch) != 2:
        raise TypeError("Patch records are written from a data set of (image, label) pairs.")
    shape: Shape = as_numbers(batch[0], "An image").shape[1:]
    if len(shape) not in (2, 3) or shape[0] != shape[1] or 0 in shape:
        raise ValueError(f"Images must be square, (side, side) or (side, side, channels), not {shape}.")
    if shape[0] % patch:
        raise ValueError(f"The images' side ({shape[0]}) must be a multiple of patch_size ({patch}).")
    return shape


def _checked_batches(dataset: Any, shape: Shape, n_classes: int) -> Iterator[tuple[Array, Array]]:
    size = max(1, _BATCH_VALUES // int(np.prod(shape)))
    for number, (x, y) in enumerate(DataLoader(dataset, size)):
        images, labels, first = as_numbers(x, "An image"), as_numbers(y, "A label"), number * size
        if images.shape[1:] != shape:
            raise ValueError(f"Image {first} has the shape {images.shape[1:]}, but image 0 has {shape}.")
        if labels.ndim != 1 or labels.dtype.kind == "f":
            raise TypeError(f"A label must be one integer, not {labels.dtype} of shape {labels.shape[1:]}.")
        white = 1 if images.dtype.kind == "f" else 255
        for values, most, name in (images, white, "pixels"), (labels, n_classes - 1, "a label"):
            if not 0 <= values.min() <= values.max() <= most:
                stray = first + int(np.argwhere(~((values >= 0) & (values <= most)))[0, 0])
                raise ValueError(
                    f"Sample {stray} has {name} outside 0 to {most}. Images must be uint8 or floats in "
                    "[0, 1], and labels class numbers."
                )
        yield images.astype(np.float32) if images.dtype == bool else images, labels
