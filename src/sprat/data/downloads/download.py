"""MNIST, Fashion-MNIST, CIFAR-10 and CIFAR-100: found on the disk, or else downloaded.

Each function returns `(train, test)`, with samples as float32 in [0, 1] and int64 labels.
`data_dir` defaults to the user's cache. `mirror` is a base address that replaces the usual ones.
"""

import contextlib
import hashlib
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np

from sprat.arrays import Array, Field
from sprat.compiler.cache import cache_folder
from sprat.data.dataset import TensorDataset
from sprat.data.downloads import catalog
from sprat.data.downloads.catalog import File, Source
from sprat.data.downloads.cifar import read_cifar, unpacked_cifars
from sprat.data.downloads.idx import read_idx
from sprat.files import PathLike, as_path

Parts: TypeAlias = tuple[TensorDataset, TensorDataset]
Content = TypeVar("Content")


def download_mnist(data_dir: PathLike | None = None, *, mirror: str | None = None) -> Parts:
    """60,000 and 10,000 handwritten digits of shape `(28, 28)`."""
    return _idx_set(catalog.MNIST, data_dir, mirror)


def download_fashion_mnist(data_dir: PathLike | None = None, *, mirror: str | None = None) -> Parts:
    """60,000 and 10,000 pictures of clothes of shape `(28, 28)`, in 10 classes."""
    return _idx_set(catalog.FASHION_MNIST, data_dir, mirror)


def download_cifar10(data_dir: PathLike | None = None, *, mirror: str | None = None) -> Parts:
    """50,000 and 10,000 photos of shape `(32, 32, 3)`, in 10 classes."""
    return _cifar(10, data_dir, mirror)


def download_cifar100(data_dir: PathLike | None = None, *, mirror: str | None = None) -> Parts:
    """50,000 and 10,000 photos of shape `(32, 32, 3)`, in 100 classes."""
    return _cifar(100, data_dir, mirror)


class _Shelf:
    """The folder of one data set, and what has been found wrong in it."""

    def __init__(self, source: Source, data_dir: PathLike | None, mirror: str | None) -> None:
        if mirror is not None and not str(mirror).startswith(("http://", "https://")):
            raise ValueError(
                f"mirror must be an http or https address, not {mirror!r}. A folder is data_dir."
            )
        self.source, self.addresses = source, source.addresses if mirror is None else (mirror,)
        name, self.is_cache = source.title.lower(), data_dir is None
        self.folder = cache_folder() / "datasets" / name if data_dir is None else as_path(data_dir)
        self.annex = self.folder / name  # for files whose names another data set has taken
        self.problems: list[str] = []

    def download(self, file: File, folder: Path, read: Callable[[Path], Content]) -> Content | None:
        from sprat.data.downloads.transfer import transfer

        try:
            folder.mkdir(parents=True, exist_ok=True)
            transfer(self.addresses, file.sha256, folder / file.name)
        except ConnectionError as error:
            self.problems.append(str(error))
            return None
        except OSError as error:
            if not (self.is_cache and folder.is_relative_to(self.folder)):
                raise
            warnings.warn(f"{file.name} is not kept, as the cache cannot be written: {error}", stacklevel=2)
            with tempfile.TemporaryDirectory() as spare:
                return self.download(file, Path(spare), read)
        return read(folder / file.name)

    def failure(self, conjunction: str, folder: Path) -> OSError:
        names = f" {conjunction} ".join(file.name for file in self.source.files)
        return ConnectionError(
            f"{self.source.title} could not be downloaded. Get {names} from {self.source.addresses[0]} "
            f"into {folder}, or pass a mirror=.\n" + "\n".join(self.problems)
        )


def _idx_set(source: Source, data_dir: PathLike | None, mirror: str | None) -> Parts:
    shelf = _Shelf(source, data_dir, mirror)
    x, y, test_x, test_y = (_idx_array(shelf, file) for file in source.files)
    train, test = (
        TensorDataset(Field(images, 255.0), labels.astype(np.int64), classes=source.classes or None)
        for images, labels in ((x, y), (test_x, test_y))
    )
    return train, test


def _idx_array(shelf: _Shelf, file: File) -> Array:
    plain, destination = file.name.removesuffix(".gz"), shelf.folder
    torchvision = shelf.folder / shelf.source.title.replace("-", "") / "raw"
    for folder in shelf.annex, shelf.folder, torchvision:
        for path in (folder / name for name in (plain, plain.replace("-idx", ".idx"), file.name)):
            try:
                array = read_idx(path)
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                continue
            except (ValueError, PermissionError) as error:
                shelf.problems.append(str(error))
                continue
            if hashlib.sha256(array.data).hexdigest().startswith(file.content):
                return array
            shelf.problems.append(f"{path} is not {shelf.source.title}'s: its checksum differs.")
            destination = shelf.annex
    if (content := shelf.download(file, destination, read_idx)) is not None:
        return content
    with contextlib.suppress(OSError):
        shelf.annex.rmdir()
    raise shelf.failure("and", destination)


def _cifar(n_classes: int, data_dir: PathLike | None, mirror: str | None) -> Parts:
    shelf = _Shelf(catalog.CIFAR[n_classes], data_dir, mirror)
    unpacked = [
        path for layout, path in unpacked_cifars(shelf.folder).items() if layout.n_classes == n_classes
    ]
    archives = [path for file in shelf.source.files if (path := shelf.folder / file.name).is_file()]
    for path in *unpacked, *archives:
        try:
            train, test = read_cifar(path)
        except (ValueError, OSError) as error:
            shelf.problems.append(str(error))
            continue
        if len(train.classes or ()) != n_classes:
            raise ValueError(f"{path} is not {shelf.source.title}. Move it away, or choose another data_dir.")
        return train, test
    for file in shelf.source.files:
        if content := shelf.download(file, shelf.folder, read_cifar):
            return content
    raise shelf.failure("or", shelf.folder)
