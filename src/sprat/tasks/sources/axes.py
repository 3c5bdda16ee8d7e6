"""What the axes of an array's samples are, and which of them holds the channels."""

import numpy as np

from sprat.arrays import Array, Field
from sprat.data import Dataset, Subset, TensorDataset
from sprat.samples import storage_of

_SAMPLES, _STEPS = 128, 512
_SMOOTH = 0.6  # the squared step to a neighbour, as a share of that to any other place


def is_channels_first(dataset: Dataset, where: object) -> bool:
    """Along time, neighbours are alike. Where that does not tell, a far shorter axis is the channels."""
    shape: tuple[int, ...] = np.shape(dataset[0][0])
    if len(shape) == 3:
        return shape[2] > 4 and (shape[0] <= 4 or shape[0] < shape[1] == shape[2])
    if len(shape) != 2 or 1 in shape:
        return len(shape) == 2 and shape[1] > 1
    if kind_of(dataset, where) == "images":
        return False
    x = np.array(
        [dataset[k][0][:_STEPS, :_STEPS] for k in range(0, len(dataset), len(dataset) // _SAMPLES + 1)]
    )
    down, across = _roughness(x), _roughness(x.swapaxes(1, 2))
    if shape[0] > shape[1]:
        return across < _SMOOTH / 2 and down > 1.5 * _SMOOTH
    if min(down, across) < _SMOOTH and not 0.5 < across / down < 2:
        return across < down
    if shape[1] >= 4 * shape[0] and shape[0] <= 16:
        return True
    raise ValueError(
        f"The samples of {where} have the shape {shape}, and their values do not tell which axis is time. "
        f"Give channels_first=True for {shape[0]} channels of {shape[1]} steps, or channels_first=False "
        f"for {shape[1]} channels."
    )


def _roughness(x: Array) -> float:
    """Along axis 1: about 1 where its order means nothing. By ranks, which no glitch or unit sways."""
    if x.shape[1] < 4:
        return 1.0
    ordered = np.sort(x, 1)
    middle = ordered[:, x.shape[1] // 2, None]
    varies = ordered[:, 0] < ordered[:, -1]
    ranks = np.sign(x.astype(np.float64) - middle) + sum(
        np.sign(x.astype(np.float64) - ordered[:, x.shape[1] * k // 4, None]) for k in (1, 3)
    )
    steps = (np.diff(ranks, axis=1) ** 2).mean(1)[varies].sum()
    spread = 2 * ranks.var(1, ddof=1)[varies].sum()
    return float((steps + 1e-9) / (spread + 1e-9))


def channels_last(dataset: Dataset) -> Dataset:
    """Of samples that have them first."""
    storage = storage_of(dataset)
    assert storage is not None
    (x, divisor), *labels = storage.fields
    moved = Field(np.ascontiguousarray(np.moveaxis(x, 1, -1)), divisor)
    whole = TensorDataset(moved, *labels, classes=dataset.classes)
    result = whole if storage.rows is None else Subset(whole, storage.rows)
    result.groups = dataset.groups
    return result


def kind_of(dataset: Dataset, where: object) -> str:
    """Of channels-last arrays. Two long axes are a grey image if they are equal, or hold bytes."""
    x = np.asarray(dataset[0][0])
    if x.ndim > 3:
        raise ValueError(
            f"The samples of {where} have the shape {x.shape}. They need to be (features,), (time, channels) "
            "or (height, width, channels)."
        )
    if x.ndim == 2:
        is_square, are_pixels = x.shape[0] == x.shape[1] >= 8, x.dtype == np.uint8 and min(x.shape) >= 24
        return "images" if is_square or are_pixels else "signals"
    return "images" if x.ndim == 3 else "vectors"
