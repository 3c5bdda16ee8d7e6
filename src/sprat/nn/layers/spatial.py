"""What convolution and pooling share. Signals are treated as images with one column."""

from collections.abc import Sequence
from typing import Any

from sprat.arrays import whole_number
from sprat.compiler import Shape
from sprat.graph.node import MOST_VALUES
from sprat.kernels.pool import Pair

Size = int | Sequence[int]


def checked_size(size: Any, axes: int, name: str, least: int = 1) -> int | Shape:
    """One number for all axes, or a tuple where they differ."""
    sizes = tuple(size) if isinstance(size, tuple | list) else (size,) * axes
    if len(sizes) != axes:
        raise ValueError(f"{name} must be one number or {axes}, not {size!r}.")
    sizes = tuple(whole_number(item, name, least) for item in sizes)
    if max(sizes) > MOST_VALUES:
        raise ValueError(f"{name} must be at most {MOST_VALUES:,}, not {size!r}.")
    return sizes[0] if len(set(sizes)) == 1 else sizes


def pair(size: int | Shape, axes: int, otherwise: int = 1) -> Pair:
    """Along rows and columns."""
    return (size, size if axes == 2 else otherwise) if isinstance(size, int) else (size[0], size[1])
