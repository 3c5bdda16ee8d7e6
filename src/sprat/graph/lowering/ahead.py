"""The work on weights alone, which need not be done again in each step."""

from sprat.arrays import Array
from sprat.compiler import F32, DType, Program, Shape, Tensor, aligned_zeros, wrap


class Ahead(Program):
    """A program that is run before another. What it computes lasts, and all shards of the other read it."""

    def __init__(self, later: Program) -> None:
        super().__init__(target=later.target)
        self._arrays: list[Array] = []

    def empty(self, shape: Shape, dtype: DType = F32) -> Tensor:
        self._arrays.append(aligned_zeros(shape, dtype))
        return wrap(self._arrays[-1])

    def take_arrays(self) -> list[Array]:
        """All that it writes. Its copies have others, so it does not keep these alive."""
        arrays, self._arrays = self._arrays, []
        return arrays
