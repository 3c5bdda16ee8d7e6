"""A model as a straight list of kernel calls for one chip, which can be run here or printed as C."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple, ParamSpec

import numpy as np

from sprat.arrays import Array
from sprat.compiler import (
    F32,
    I32,
    Call,
    DType,
    Executable,
    Program,
    Shape,
    Target,
    Tensor,
    Value,
    slot,
    wrap,
)
from sprat.compiler.ir import Function, Pointer
from sprat.compiler.memory import Buffer, External, place_tightly
from sprat.compiler.target import host_target
from sprat.compiler.tensor import round_up
from sprat.graph.node import Graph
from sprat.kernels.int8 import SLACK

P = ParamSpec("P")
ARENA_ALIGNMENT = 16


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
        return self.call.trace(self.target)

    def arguments(self) -> list[tuple[Any, Pointer | Value]]:
        """Each operand, with the parameter that takes it."""
        return list(zip(self.call.operands, self.function.parameters, strict=True))

    def bases(self, written: bool | None = None) -> list[Any]:
        """The memory that it touches; or only that which it writes, or only that which it does not."""
        pointers = [(tensor, p) for tensor, p in self.arguments() if isinstance(p, Pointer)]
        return [tensor.base for tensor, pointer in pointers if written in (None, pointer.written)]

    def rebased(self, change: Callable[[Any], Any]) -> "Step":
        """The same call on other memory."""

        def visit(argument: Any) -> Any:
            if isinstance(argument, Tensor):
                return replace(argument, base=change(argument.base))
            if isinstance(argument, tuple):
                return getattr(argument, "_make", tuple)(map(visit, argument))
            return argument

        return replace(self, call=Call(self.call.kernel, *visit(self.call.args)))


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
    return [step.rebased(lambda base: places.get(base, base)) for step in steps]


def is_constant(base: object) -> bool:
    return isinstance(base, External) and base.keep is not None


def executable(steps: Sequence[Step]) -> Executable:
    """The steps as machine code for this CPU, tiled as they are for the chip."""
    program = Program(1, replace(steps[0].target, triple=host_target().triple))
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
        outputs = [tensor for tensor, p in step.arguments() if isinstance(p, Pointer) and p.written]
        is_only_writer = all(isinstance(y.base, Buffer) and writers[y.base] == 1 for y in outputs)
        if outputs and is_only_writer and all(map(is_constant, step.bases(written=False))):
            results |= {y.base: wrap(np.zeros(_extent(y) // y.dtype.itemsize, y.dtype)).base for y in outputs}
            executable(moved([step], results)).run()
        else:
            kept.append(step)
    return kept


def _extent(tensor: Tensor) -> int:
    """The bytes from the start of a tensor's memory to the end of its last element."""
    last = sum(max(0, (n - 1) * stride) for n, stride in zip(tensor.shape, tensor.strides, strict=True))
    return (tensor.offset.fixed + last + 1) * tensor.dtype.itemsize


def plan_arena(steps: Sequence[Step]) -> tuple[dict[Buffer | Step, int], int]:
    """The offset of each buffer and of each step's workspace, and the bytes that they span."""
    needs: dict[Buffer | Step, Buffer] = {}
    loops: dict[object, list[int]] = defaultdict(list)
    for number, step in enumerate(steps):
        loops[step.pace.loop if step.pace else step].append(number)
    for number, step in enumerate(steps):
        sizes: list[tuple[Buffer | Step, int]] = [(step, step.function.workspace_bytes)]
        sizes += [
            (t.base, _extent(t)) for t, _ in step.arguments() if isinstance(getattr(t, "base", None), Buffer)
        ]
        for owner, size in filter(lambda item: item[1], sizes):
            lasts = step.pace and not isinstance(owner, Step | Fleeting)
            uses = loops[step.pace.loop] if step.pace and lasts else [number]
            need = needs.setdefault(owner, Buffer(0, first_use=uses[0]))
            need.size, need.last_use = max(need.size, round_up(size, 4)), uses[-1]
    offsets, span = place_tightly(list(needs.values()))
    span += SLACK * any(step.target.chip.thumb for step in steps)
    return {owner: offsets[need] for owner, need in needs.items()}, round_up(max(span, 1), ARENA_ALIGNMENT)


class Form(StrEnum):
    FLOAT = "float"
    INT8 = "int8"
    INT8_WEIGHTS = "int8 weights"  # and float activations

    @property
    def phrase(self) -> str:
        return f"with {self}" if self is Form.INT8_WEIGHTS else f"in {self}"


@dataclass
class Prediction:
    """The steps that take one sample from `input` to `output` and `label`."""

    steps: list[Step]
    input: Tensor
    output: Tensor
    label: Tensor = field(default_factory=lambda: slot((1, 1, 1), I32))
    form: Form = Form.FLOAT
    limits: tuple[Array, Array] | None = None  # in int8, to which each channel of a single input is clipped
    obstacle: str = ""  # the layer that keeps the activations in float, where the weights are int8
    graph: Graph | None = None  # in integers, where it has any
    twin: "Prediction | None" = None  # that runs here, if these steps are for one chip only
    is_exact: bool = False  # whether every chip gives the same bits

    def run(self, samples: Array) -> Array:
        """The outputs for samples of the right shape and type."""
        if self.twin:
            return self.twin.run(samples)
        outputs = np.empty((len(samples), *self.output.shape[1:-1]), np.float32)
        program = executable(self.steps)
        program.bind(self.label, np.zeros(1, np.int32))
        for sample, output in zip(np.require(samples, None, ["C", "A"]), outputs, strict=True):
            program.bind(self.input, sample)
            program.bind(self.output, output)
            if program.run():
                raise IndexError("A sample has an index that is out of the model's range.")
        return outputs
