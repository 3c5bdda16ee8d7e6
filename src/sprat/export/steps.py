"""A model as a straight list of kernel calls for one chip, which can be run here or printed as C."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property, lru_cache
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
from sprat.compiler.alike import Alike, rebased
from sprat.compiler.ir import Function, Pointer
from sprat.compiler.memory import Buffer, External, place_tightly
from sprat.compiler.side_by_side import answer_interrupt, cores_at_hand, side_by_side
from sprat.compiler.target import host_target
from sprat.compiler.tensor import round_up
from sprat.graph.node import Graph
from sprat.kernels.int8 import SLACK

P = ParamSpec("P")
ARENA_ALIGNMENT = 16
_SAMPLES_A_CORE = 16
_HEAVY_VALUES = 50_000  # that a prediction touches, from which threads gain more than Python's lock costs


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
    loops: dict[object, list[int]] = defaultdict(list)  # the numbers of their steps
    for number, step in enumerate(steps):
        if step.pace:
            loops[step.pace.loop].append(number)

    def reserve(owner: Buffer | Step, size: int, uses: list[int]) -> None:
        need = needs.setdefault(owner, Buffer(0, first_use=uses[0]))
        need.size, need.last_use = max(need.size, round_up(size, 4)), uses[-1]

    for number, step in enumerate(steps):
        if step.function.workspace_bytes:
            reserve(step, step.function.workspace_bytes, [number])
        for x in step.tensors():
            if isinstance(x.base, Buffer):
                lasts = not isinstance(x.base, Fleeting)  # through all ticks of a loop
                reserve(x.base, _extent(x), loops[step.pace.loop] if step.pace and lasts else [number])
    offsets, span = place_tightly(list(needs.values()))
    if any(step.target.chip.thumb for step in steps):
        span += SLACK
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

    @property
    def _is_heavy(self) -> bool:
        return sum(x.size for step in self.steps for x in step.tensors()) >= _HEAVY_VALUES

    def run(self, samples: Array) -> Array:
        """The outputs for samples of the right shape and type."""
        if self.twin:
            return self.twin.run(samples)
        samples = np.require(samples, None, ["C", "A"])
        outputs = np.empty((len(samples), *self.output.shape[1:-1]), np.float32)
        cores = min(cores_at_hand(), 1 + len(samples) // _SAMPLES_A_CORE) if self._is_heavy else 1
        programs = [executable(self.steps) for _ in range(cores)]

        def run_share(core: int) -> None:
            program = programs[core]
            program.bind(self.label, np.zeros(1, np.int32))
            for k in range(core, len(samples), cores):
                answer_interrupt()
                program.bind(self.input, samples[k : k + 1])
                program.bind(self.output, outputs[k : k + 1])
                if program.run():
                    raise IndexError("A sample has an index that is out of the model's range.")

        side_by_side(run_share, cores)
        return outputs
