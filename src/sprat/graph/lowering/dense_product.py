"""Lowering x @ w + b, in the way that moves the least memory between cores."""

from collections.abc import Iterator

from sprat.compiler import Program, Tensor
from sprat.kernels import dense as kernels
from sprat.kernels.activation import Activation

_OWNED_SIZE = 1 << 14  # a smaller weight crosses between cores in less time than two more barriers take


def is_better_owned(program: Program, w: Tensor, y: Tensor) -> bool:
    """Owning makes the outputs cross between cores instead of the weight, and sooner pays for a large one."""
    outgrows_cache = w.size * w.dtype.itemsize > program.target.cache_bytes
    crossing = (3 if outgrows_cache else 6) * y.size * program.shards
    return program.shards > 1 and w.size >= max(_OWNED_SIZE, crossing)


class Shared:
    """Each shard reads the whole weight for its own rows. Given `ahead`, it may be packed there."""

    def __init__(self, program: Program, w: Tensor, ahead: Program | None = None) -> None:
        self.program, self.w, self.ahead = program, w, ahead

    def forward(self, y: Tensor, x: Tensor, b: Tensor | None, activation: Activation) -> None:
        panels: dict[int | None, Tensor] = {}  # by their first column, since helpers may share them
        for rows, columns in self._helped(y, x):
            own, w, bias = y.at(rows, columns), self.w.at(..., columns), b and b.at(columns)
            if not (self.ahead and (shape := kernels.panels_for(own, w, self.program.target))):
                self.program.call(kernels.dense, own, x.at(rows), w, bias, activation)
                continue
            if columns.start not in panels:
                panels[columns.start] = self.ahead.empty(shape)
                self.ahead.call(kernels.pack, panels[columns.start], w)
            self.program.call(kernels.dense_packed, own, x.at(rows), panels[columns.start], bias, activation)

    def backward(self, dx: Tensor, dy: Tensor) -> None:
        for rows, columns in self._helped(dx, dy):
            self.program.call(
                kernels.dense_input_gradient, dx.at(rows, columns), dy.at(rows), self.w.at(columns)
            )

    def _helped(self, result: Tensor, factor: Tensor) -> Iterator[tuple[slice, slice]]:
        """Each helper's rows and features of a result. With few rows, reading the weight takes longest."""
        rows, features, _ = result.shape
        if rows > max(self.program.helpers, factor.shape[1] // 8):
            return ((part, slice(None)) for part in self.program.helped(rows))
        return ((slice(None), part) for part in self.program.helped(features, 32))


class Owned:
    """Each shard applies its part of the weight's inputs to the rows of all shards."""

    def __init__(self, program: Program, w: Tensor) -> None:
        self.program, self.w = program, w

    def forward(self, y: Tensor, x: Tensor, b: Tensor | None, activation: Activation) -> None:
        program, owners = self.program, 0
        partial = program.empty((program.shards, *y.shape))
        for own, w in self._parts(x):
            program.call(kernels.dense_part, partial, own, w)
            owners += 1
        for shard in range(program.shards):
            with program.only(shard):
                partials = program.all_shards(partial).at(slice(owners), shard)
                program.call(kernels.dense_from_parts, y, partials, b, activation)

    def backward(self, dx: Tensor, dy: Tensor) -> None:
        for own, w in self._parts(dx):
            self.program.call(kernels.dense_part_gradient, own, self.program.all_shards(dy), w)

    def _parts(self, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        self.program.barrier()
        for part in self.program.parts(self.w.shape[0]):
            yield self.program.all_shards(x).at(..., part, slice(None)), self.w.at(part)
        self.program.barrier()
