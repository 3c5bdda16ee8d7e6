"""Data sets and the ways to read them."""

from sprat.data.dataset import Dataset, Subset, TensorDataset
from sprat.data.firmware import FirmwareDataset
from sprat.data.idx import read_idx
from sprat.data.loader import DataLoader
from sprat.kernels.augment_images import Cutout, RandomCrop, RandomFlip
from sprat.kernels.augment_values import Jitter, Normalize, RandomRotation, RandomScale

__all__ = [
    "Cutout",
    "DataLoader",
    "Dataset",
    "FirmwareDataset",
    "Jitter",
    "Normalize",
    "RandomCrop",
    "RandomFlip",
    "RandomRotation",
    "RandomScale",
    "Subset",
    "TensorDataset",
    "read_idx",
]
