"""A model as a straight list of kernel calls for one chip, which can be run here or printed as C."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, ParamSpec

import numpy as np

from sprat.compiler import (
    F32,
    Call,
    DType,
    Executable,
    Program,
    Shape,
    Target,
    Tensor,
    Value,
    wrap,
)
from sprat.compiler.alike import Alike, rebased
from sprat.compiler.ir import Function, Pointer
from sprat.compiler.memory import Buffer, External
from sprat.compiler.target import host_target

P = ParamSpec("P")


@dataclass(eq=False)
class Origin:
    """The layer that a call comes from."""

    label: str  # the stem of names in C, such as "conv2"
    parts: list[str] = field(default_factory=list)  # the layer, and those that are fused into it
    shapes: str = ""


class Pace(NamedTuple):
    """A step in a loop over rows. It takes its turn n at the tick `first + n * period`."""

    loop: object  # the same for all its steps
    first: int
    period: int
    turns: int

    @property
    def last(self) -> int:
        return self.first + (self.turns - 1) * self.period


class Fleeting(Buffer):
    """Rows in such a loop that are read in the tick that writes them."""


@dataclass(frozen=True, eq=False)
class Step:
    call: Call
    origin: Origin
    target: Target
    pace: Pace | None = None

    @property
    def repeats(self) -> int:
        return self.pace.turns if self.pace else 1

    @cached_property
    def function(self) -> Function:
        return _traced(Alike(self.call, self.target))

    def arguments(self) -> list[tuple[Any, Pointer | Value]]:
        """Each operand, with the parameter that takes it."""
        return list(zip(self.call.operands, self.function.parameters, strict=True))

    def tensors(self, written: bool | None = None) -> list[Tensor]:
        """All that it touches; or only those that it writes, or only those that it does not."""
        if written is None:  # which takes no tracing
            return [operand for operand in self.call.operands if isinstance(operand, Tensor)]
        return [x for x, p in self.arguments() if isinstance(p, Pointer) and p.written == written]

    def bases(self, written: bool | None = None) -> list[Any]:
        """The memory of those tensors."""
        return [tensor.base for tensor in self.tensors(written)]


@lru_cache(256)
def _traced(alike: Alike) -> Function:
    return alike.call.trace(alike.target)


class Recording(Program):
    """A program of one shard that keeps its calls as steps."""

    def __init__(self, target: Target) -> None:
        super().__init__(1, target)
        self.steps: list[Step] = []
        self.origin = Origin("input")
        self.pace: Pace | None = None
        self.sizes: dict[Buffer, int] = {}  # in elements

    def empty(self, shape: Shape, dtype: DType = F32) -> Tensor:
        tensor = super().empty(shape, dtype)
        self.sizes[tensor.base] = tensor.size
        return tensor

    def call(self, kernel: Callable[P, None], *args: P.args, **_: P.kwargs) -> None:
        self.steps.append(Step(Call(kernel, *args), self.origin, self.target, self.pace))

    def all_shards(self, tensor: Tensor) -> Tensor:
        return tensor.at(None)


def moved(steps: Sequence[Step], places: dict[Any, Any]) -> list[Step]:
    return [replace(step, call=rebased(step.call, lambda base: places.get(base, base))) for step in steps]


def is_constant(base: object) -> bool:
    return isinstance(base, External) and base.keep is not None


def executable(steps: Sequence[Step]) -> Executable:
    """The steps as machine code for this CPU, tiled as they are for the chip."""
    host = host_target()
    program = Program(1, replace(steps[0].target, triple=host.triple, cpu=host.cpu, features=host.features))
    buffers = {base: Buffer(base.size) for step in steps for base in step.bases() if isinstance(base, Buffer)}
    program.buffers += buffers.values()
    for step in moved(steps, buffers):
        program.call(step.call.kernel, *step.call.args)
    return Executable(program)


def with_constants_folded(steps: Sequence[Step]) -> list[Step]:
    """Run now the calls that read constants alone, so that their results lie in flash."""
    writers = Counter(base for step in steps for base in set(step.bases(written=True)))
    kept: list[Step] = []
    results: dict[Buffer, External] = {}
    for original in steps:
        (step,) = moved([original], results) if results.keys() & original.bases() else (original,)
        outputs = step.tensors(written=True)
        is_only_writer = all(isinstance(y.base, Buffer) and writers[y.base] == 1 for y in outputs)
        if outputs and is_only_writer and all(map(is_constant, step.bases(written=False))):
            results |= {y.base: wrap(np.zeros(extent(y) // y.dtype.itemsize, y.dtype)).base for y in outputs}
            executable(moved([step], results)).run()
        else:
            kept.append(step)
    return kept


def extent(tensor: Tensor) -> int:
    """The bytes from the start of a tensor's memory to the end of its last element."""
    last = sum(max(0, (n - 1) * stride) for n, stride in zip(tensor.shape, tensor.strides, strict=True))
    return (tensor.offset.fixed + last + 1) * tensor.dtype.itemsize
