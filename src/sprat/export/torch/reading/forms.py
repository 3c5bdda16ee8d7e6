"""How a module's inputs and outputs differ from the model's, which are float32 with the batch first."""

from dataclasses import dataclass
from typing import Any

import torch

from sprat.arrays import Array
from sprat.compiler import Shape
from sprat.export.reading.steps import Order


@dataclass(frozen=True)
class Form:
    shape: Shape  # of a sample in Sprat
    positions: int = 0  # the axes after the channels, if those come first
    time_first: bool = False
    dtype: torch.dtype | None = None  # unless it is that of the weights

    @property
    def lengths(self) -> Shape:
        """Input with one channel may lack its axis in Sprat."""
        return (*self.shape, 1) if 0 < self.positions == len(self.shape) else self.shape

    @property
    def order(self) -> Order:
        later = range(2, len(self.lengths) + 1)
        if self.positions:
            return 0, *later, 1
        return (1, 0, *later) if self.time_first else tuple(range(len(self.lengths) + 1))

    def tensor(self, x: Array, like: torch.Tensor) -> torch.Tensor:
        values = torch.tensor(x).reshape(len(x), *self.lengths).movedim(tuple(sorted(self.order)), self.order)
        return values.to(like.device, self.dtype or like.dtype).clone(memory_format=torch.contiguous_format)


class OtherForm(Exception):
    """A call has shown that one of the module's inputs has another form than was assumed."""

    def __init__(self, number: int, **changes: Any) -> None:
        self.number, self.changes = number, changes
