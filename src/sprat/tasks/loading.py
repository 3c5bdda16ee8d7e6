"""The jobs behind `sprat pack` and `sprat profile`."""

import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from sprat import data
from sprat.data.cifar import unpacked_cifars
from sprat.data.idx import read_idx_pair
from sprat.data.records import IMAGES
from sprat.nn.model_file import load
from sprat.train.optimizers import Adam
from sprat.train.trainer import Trainer

_LOSSES = {"classes": "cross_entropy", "binary": "binary_cross_entropy", "values": "mse"}


def pack_images(folder: Path, size: int, patch: int, out: Path) -> data.PatchRecords:
    """JPEGs are decoded in full, so that the records equal those of the format's first writer."""
    return data.write_patch_records(
        data.ImageFolder(folder, size, cache=False, scaled_decode=False), out, patch
    )


def profile_dataset(dataset: data.Dataset, batch_sizes: Sequence[int], model: Path | None) -> data.Profile:
    """A shuffled loader at the first batch size. The model is trained in memory only."""
    loader = data.DataLoader(dataset, batch_sizes[0], shuffle=True)
    step = None if model is None else _training_step(model)
    return data.profile(loader, step, batch_sizes=batch_sizes if len(batch_sizes) > 1 else None)


def _training_step(path: Path) -> Callable[..., float]:
    model = load(path)
    return Trainer(model, Adam(), _LOSSES[model.task]).step


def open_dataset(path: Path, size: int, label: str | None, window: int | None) -> data.Dataset:
    """The training samples of any kind of data that Sprat reads."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    name = path.name.lower()
    if window is not None:
        return data.read_recordings(path, window=window, label=label)
    if label is not None:
        return data.read_table(path, label)
    if path.is_dir():
        return _open_folder(path, size)
    if name.endswith((".tar", ".tar.gz", ".tgz", ".tar.xz")):
        return data.read_cifar(path)[0]
    if name.endswith((".npy", ".npz")):
        return _open_arrays(path)
    if "idx" in name:
        return data.TensorDataset(data.read_idx(path))
    raise ValueError(f"If {path} is a table, give --label. If it is a sensor log, give --window.")


def _open_folder(path: Path, size: int) -> data.Dataset:
    if (path / IMAGES).exists():
        return data.PatchRecords(path)
    if unpacked_cifars(path):
        return data.read_cifar(path)[0]
    images, labels = (sorted(path.glob(f"train-{part}?idx?-ubyte*")) for part in ("images", "labels"))
    if images and labels:
        return read_idx_pair(images[0], labels[0])
    return _open_folder(path / "train", size) if (path / "train").is_dir() else data.ImageFolder(path, size)


def _open_arrays(path: Path) -> data.Dataset:
    try:
        stored = np.load(path, mmap_mode="r")
        if isinstance(stored, np.ndarray):
            return data.TensorDataset(stored)
        with stored:
            names = [name for name in stored if "train" in name.lower()] or list(stored)
            return data.TensorDataset(*[stored[name] for name in names])
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as arrays of samples: {error}") from None
