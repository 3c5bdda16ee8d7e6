"""A model's inputs, or its outputs, as one array a sample: several lie side by side, each flattened."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array, as_numbers
from sprat.compiler import Shape, Tensor


def is_same_sample(found: Shape, wanted: Shape) -> bool:
    """Axes of length 1 may be added or left out."""
    return [n for n in found if n != 1] == [n for n in wanted if n != 1]


class Ports(NamedTuple):
    shapes: tuple[Shape, ...]
    is_tuple: bool = False  # also where there is only one

    @property
    def are_several(self) -> bool:
        return self.is_tuple or len(self.shapes) > 1

    @property
    def shape(self) -> Shape:
        return (self.spans[-1].stop,) if self.are_several else self.shapes[0]

    @property
    def spans(self) -> list[slice]:
        ends = itertools.accumulate(map(math.prod, self.shapes), initial=0)
        return [slice(*pair) for pair in itertools.pairwise(ends)]

    def join(self, batch: Any) -> Array:
        arrays = [
            as_numbers(part) for part in (batch if self.are_several and isinstance(batch, tuple) else [batch])
        ]
        found = [array.shape[1:] for array in arrays]
        fits = len(found) == len(self.shapes) and all(map(is_same_sample, found, self.shapes))
        if not fits or not arrays[0].ndim or len({len(array) for array in arrays}) > 1:
            wanted, given = (
                " and ".join(map(str, each)) for each in (self.shapes, [a.shape for a in arrays])
            )
            raise ValueError(f"Expected a batch of samples of shape {wanted}, not {given}.")
        if not self.are_several:
            return arrays[0].reshape(len(arrays[0]), *self.shape)
        return np.hstack(
            [array.reshape(len(array), math.prod(shape)) for array, shape in zip(arrays, found, strict=True)]
        )

    def split(self, samples: Array) -> Any:
        if not self.are_several:
            return samples
        parts = zip(self.spans, self.shapes, strict=True)
        return tuple(samples[:, span].reshape(len(samples), *shape) for span, shape in parts)

    def views(self, whole: Tensor) -> list[Tensor]:
        """Each one's part of a batch in a chip's memory, with its lane."""
        rows, parts = whole.reshape(whole.shape[0], -1), zip(self.spans, self.shapes, strict=True)
        return [rows.at(slice(None), span).reshape(rows.shape[0], *shape, 1) for span, shape in parts]
