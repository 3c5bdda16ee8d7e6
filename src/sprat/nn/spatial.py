"""What convolution and pooling share. Signals are treated as images with one column."""

from collections.abc import Sequence
from typing import Any

from sprat.arrays import whole_number
from sprat.compiler import Shape, Tensor
from sprat.kernels.pool import Pair
from sprat.nn.layer import ShapeError
from sprat.nn.shapes import MOST_VALUES

Size = int | Sequence[int]
AXES = {1: "(time, channels)", 2: "(height, width, channels)"}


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


def image_shape(shape: Shape, axes: int, *, one_channel: bool = False) -> tuple[int, int, int]:
    """A sample as (rows, columns, channels)."""
    if one_channel and len(shape) == axes:
        shape = (*shape, 1)
    if len(shape) != axes + 1:
        raise ShapeError(f"takes samples of {AXES[axes]} but receives the shape {shape}.")
    return shape[0], shape[1] if axes == 2 else 1, shape[-1]


def as_image(x: Tensor, axes: int) -> Tensor:
    return x.reshape(x.shape[0], *image_shape(x.shape[1:-1], axes, one_channel=True), x.shape[-1])
