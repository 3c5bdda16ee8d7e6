"""Data sets and the ways to read them."""

import importlib
from typing import TYPE_CHECKING

from sprat.data.dataset import Dataset, Subset, TensorDataset
from sprat.data.loading.loader import DataLoader
from sprat.data.transforms.images import Cutout, RandomCrop, RandomFlip
from sprat.data.transforms.signals import TimeWarp
from sprat.data.transforms.values import Jitter, Normalize, RandomRotation, RandomScale

if TYPE_CHECKING:
    from sprat.data.audio.folder import read_audio
    from sprat.data.downloads.cifar import read_cifar
    from sprat.data.downloads.download import (
        download_cifar10,
        download_cifar100,
        download_fashion_mnist,
        download_mnist,
    )
    from sprat.data.downloads.idx import read_idx
    from sprat.data.firmware import FirmwareDataset
    from sprat.data.images.folder import ImageFolder
    from sprat.data.images.patches import write_patch_records
    from sprat.data.images.records import PatchRecords, read_image, read_label
    from sprat.data.loading.profiling import Profile, profile
    from sprat.data.tables import read_recordings, read_table
else:
    _ON_FIRST_USE = {
        "audio.folder": ["read_audio"],
        "downloads.cifar": ["read_cifar"],
        "downloads.download": [
            "download_cifar10",
            "download_cifar100",
            "download_fashion_mnist",
            "download_mnist",
        ],
        "firmware": ["FirmwareDataset"],
        "downloads.idx": ["read_idx"],
        "images.folder": ["ImageFolder"],
        "images.patches": ["write_patch_records"],
        "loading.profiling": ["Profile", "profile"],
        "images.records": ["PatchRecords", "read_image", "read_label"],
        "tables": ["read_recordings", "read_table"],
    }

    def __getattr__(name: str) -> object:
        """The readers load on first use, which keeps `import sprat` quick."""
        for module, names in _ON_FIRST_USE.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Cutout",
    "DataLoader",
    "Dataset",
    "FirmwareDataset",
    "ImageFolder",
    "Jitter",
    "Normalize",
    "PatchRecords",
    "Profile",
    "RandomCrop",
    "RandomFlip",
    "RandomRotation",
    "RandomScale",
    "Subset",
    "TensorDataset",
    "TimeWarp",
    "download_cifar10",
    "download_cifar100",
    "download_fashion_mnist",
    "download_mnist",
    "profile",
    "read_audio",
    "read_cifar",
    "read_idx",
    "read_image",
    "read_label",
    "read_recordings",
    "read_table",
    "write_patch_records",
]
