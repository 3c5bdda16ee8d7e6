"""A model as a table."""

import math
from collections.abc import Sequence

import numpy as np

from sprat.compiler import Shape
from sprat.nn.layer import Layer
from sprat.nn.shapes import chain_shapes


def count_parameters(layer: Layer) -> tuple[int, int]:
    """The learned numbers, frozen ones included, and the bytes of all that is stored."""
    if layer.is_users:
        weights = [np.asarray(weight) for weight, _ in layer.collect_params()]
        return sum(weight.size for weight in weights), sum(weight.nbytes for weight in weights)
    own = [(math.prod(p.shape) * p.learned, 4 * math.prod(p.shape)) for p in layer._declared.values()]
    counts = own + [count_parameters(child) for child in layer.children()]
    return sum(count for count, _ in counts), sum(size for _, size in counts)


def summarise(layers: Sequence[Layer], shape: Shape | None) -> str:
    shapes = list(map(str, chain_shapes(layers, shape)[1:])) if shape else ["?"] * len(layers)
    counts = [count_parameters(layer) for layer in layers]
    rows = [("#", "Layer", "Output shape", "Parameters", "Bytes")]
    for index, (layer, output, (count, size)) in enumerate(zip(layers, shapes, counts, strict=True)):
        name = type(layer).__name__ + ("" if layer.trainable else " (frozen)")
        rows.append((str(index), name, output, f"{count:,}", f"{size:,}"))
    rows.append(("", "Total", "", f"{sum(c for c, _ in counts):,}", f"{sum(s for _, s in counts):,}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "><<>>", widths, strict=True))
        for row in rows
    )
