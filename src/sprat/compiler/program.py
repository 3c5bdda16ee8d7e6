"""A list of kernel calls over planned memory.

Work is cut into a fixed number of shards. Within a phase each shard runs its calls in order, on
any thread. A phase starts when all shards have finished the one before it.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ParamSpec, TypeAlias

from numpy.typing import NDArray

from sprat.compiler.ir import F32, I64, DType
from sprat.compiler.kernel import Call
from sprat.compiler.memory import AllShards, Buffer, External
from sprat.compiler.target import Target, host_target
from sprat.compiler.tensor import ALIGNMENT, Shape, Tensor, dense_strides, round_up

P = ParamSpec("P")
Phase: TypeAlias = list[tuple[Call, int | None]]  # each call with its shard; None means all
Stage: TypeAlias = list[Phase] | Callable[[int], None]  # native phases, or Python given the step

HALT = Tensor(External(), I64, (), ())
"""A kernel that stores a number other than zero here stops the run at the end of the phase."""


def wrap(array: NDArray[Any]) -> Tensor:
    """An existing array, which the program keeps alive."""
    strides = tuple([stride // array.itemsize for stride in array.strides])
    return Tensor(External(array.ctypes.data, array), array.dtype, array.shape, strides)


def slot(shape: Shape, dtype: DType = F32, strides: Shape | None = None) -> Tensor:
    """A place for an array that `Executable.bind` supplies later."""
    return Tensor(External(), dtype, shape, dense_strides(shape) if strides is None else strides)


class Program:
    """A program of one shard may have `helpers`. They share its memory, and run only calls for `parts`."""

    def __init__(self, shards: int = 1, target: Target | None = None, helpers: int = 0) -> None:
        self.shards, self.helpers = shards, helpers
        self.target = target or host_target()
        self.sections: list[list[Stage]] = [[]]
        self.buffers: list[Buffer] = []
        self.repeated: dict[int, Tensor] = {}  # the counters of `repeat_while`, by their phases' id
        self._calls = 0
        self._last_pause = 0
        self._shard: int | None = None

    def empty(self, shape: Shape, dtype: DType = F32) -> Tensor:
        """Memory of each shard. It holds its contents from their first use in a step to their last."""
        self.buffers.append(Buffer(round_up(math.prod(shape) * dtype.itemsize, ALIGNMENT)))
        return Tensor(self.buffers[-1], dtype, shape, dense_strides(shape))

    def lasting(self, shape: Shape, dtype: DType = F32) -> Tensor:
        """Memory of each shard that is zero at first, and keeps its contents from round to round."""
        tensor = self.empty(shape, dtype)
        tensor.base.shared = True
        return tensor

    def all_shards(self, tensor: Tensor) -> Tensor:
        """Every shard's copy of a tensor, along a new first axis. Read it after a barrier."""
        buffer = tensor.base
        buffer.shared = True
        strides = buffer.size // tensor.dtype.itemsize, *tensor.strides
        return replace(tensor, base=AllShards(buffer), shape=(self.shards, *tensor.shape), strides=strides)

    def call(self, kernel: Callable[P, None], *args: P.args, **_: P.kwargs) -> None:
        call = Call(kernel, *args)
        for operand in call.operands:
            if isinstance(operand, Tensor) and isinstance(buffer := operand.base, Buffer):
                if buffer.first_use < 0:
                    buffer.first_use = self._calls
                # A later section may run twice, so what it inherits must outlive it.
                buffer.last_use = self._calls if buffer.first_use >= self._last_pause else 1 << 62
        self._calls += 1
        is_left_to_the_first = self.helpers and self._shard is None
        self._phases()[-1].append((call, 0 if is_left_to_the_first else self._shard))

    @contextmanager
    def only(self, shard: int) -> Iterator[None]:
        """Calls made inside are run by one shard alone."""
        self._shard = shard
        yield
        self._shard = None

    def parts(self, count: int, multiple: int = 1) -> Iterator[slice]:
        """Share `count` items out. Calls made for a part are run by its shard alone."""
        size = round_up(-(-count // (self.shards + self.helpers)), multiple)
        if self.helpers:
            self.barrier()
        for shard, start in enumerate(range(0, count, size)):
            with self.only(shard):
                yield slice(start, min(start + size, count))
        if self.helpers:
            self.barrier()

    def helped(self, count: int, multiple: int = 1) -> Iterator[slice]:
        """Share one shard's items out among its helpers. Without any, this is all of them."""
        return self.parts(count, multiple) if self.helpers else iter([slice(0, count)])

    def barrier(self) -> None:
        if self._phases()[-1]:
            self._phases().append([])

    def repeat_while(self, counter: Tensor) -> None:
        """End the phase. Each shard runs it again until its counter is 0."""
        self.repeated[id(self._phases()[-1])] = counter
        self.barrier()

    def host(self, function: Callable[[int], None]) -> None:
        """Run Python at this point of each step, when all shards have got here."""
        self.sections[-1].append(function)

    def pause(self) -> None:
        """Begin a section that is run, and compiled, apart from the one before."""
        self.sections.append([])
        self._last_pause = self._calls

    def _phases(self) -> list[Phase]:
        stages = self.sections[-1]
        phases = stages[-1] if stages else None
        if not isinstance(phases, list):
            phases = [[]]
            stages.append(phases)
        return phases
