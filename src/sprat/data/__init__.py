"""Data sets and the ways to read them."""

from sprat.data.dataset import Dataset, Subset, TensorDataset
from sprat.data.idx import read_idx

__all__ = ["Dataset", "Subset", "TensorDataset", "read_idx"]
