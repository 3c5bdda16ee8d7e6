"""The graph: nodes, what an operation must say of itself, and which layer each node comes from."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from sprat.compiler import Shape, Tensor
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.sums import Gradient
from sprat.graph.variable import Variable, made_once

MOST_VALUES = 1 << 27  # in one sample, at any node
MOST_AXES = 32

Backward = Callable[[Tensor], Sequence[Gradient | None]]
"""Given dy, adds the backward kernels and returns the gradient of each input that is wanted."""
Lowered = tuple[Tensor, Backward]
Tensors = Sequence[Tensor]
Wanted = Sequence[bool]


class ShapeError(ValueError):
    """An operation cannot take its input. The message follows a layer's name: "takes 4 features..."."""

    layer = ""  # the innermost one's class
    has_subject = False

    def name(self, subject: str, *, again: bool = False) -> ShapeError:
        """Start the message with a subject if it has none or, given `again`, with one more."""
        if again or not self.has_subject:
            self.args = (f"{subject}: {self}" if self.has_subject else f"{subject} {self}",)
            self.has_subject = True
        return self


def check_size(shape: Shape, what: str, most: int = MOST_VALUES) -> None:
    """For a node's value, and for anything larger that its kernels make on the way."""
    if len(shape) > MOST_AXES or math.prod(shape) > most:
        raise ShapeError(f"{what} of shape {shape}, past {most:,} values or {MOST_AXES} axes.")


class Op:
    """What a node computes. Subclasses are frozen dataclasses of settings, with `lower` or `formula`."""

    takes_views: ClassVar[bool] = False
    """Whether `lower` takes inputs and dy of any strides. Otherwise they arrive dense."""
    needs_batch: ClassVar[bool] = False
    """Whether the first input must differ from sample to sample."""
    is_shared: ClassVar[bool] = False
    """Whether helper threads take a part of its multiply-adds."""
    needs_whole_batch: ClassVar[bool] = False
    """Whether, in training, it must see all samples of a batch at once."""
    stays_in_float: ClassVar[bool] = False
    """Whether an int8 model computes it, and all before it, in float."""
    stored: ClassVar[tuple[str, ...] | None] = None
    """The settings that a model file holds. None if only a built-in layer can make the operation."""

    def shape(self, *inputs: Any) -> Shape:
        """Checks all that the kernels rely on, and raises ShapeError."""
        shape: Shape = inputs[0].shape
        return shape

    def is_batched(self, *inputs: Node) -> bool:
        return any(node.batched for node in inputs)

    def multiply_adds(self, node: Node) -> int:
        return 0

    def kept_values(self, node: Node) -> int:
        """About how many a sample keeps for the backward pass. A product counts for the layers around it."""
        return 2 * node.inputs[0].size if self.multiply_adds(node) else 0

    def weights_reread(self, node: Node) -> int:
        """How many a call reads over and over, however few samples it has."""
        return 0

    @property
    def passes_gradients(self) -> bool:
        return True

    @property
    def variables(self) -> Sequence[Variable]:
        """Those that it reads by itself."""
        return ()

    def formula(self, *inputs: Any) -> Any:
        """The same in NumPy's terms, which gives an operation its kernels, gradient and exports."""
        raise NotImplementedError

    @property
    def has_formula(self) -> bool:
        return type(self).formula is not Op.formula

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        """Add the forward kernels. Tensors are `[group, *shape, lane]`, also without a batch."""
        raise NotImplementedError


@dataclass(eq=False)
class Use:
    """One call of a layer."""

    layer: Any
    parent: Use | None
    inputs: tuple[Node, ...]
    keywords: tuple[str, ...] | None  # that name the last inputs; None if a file cannot hold it as a call
    outputs: tuple[Node, ...] = ()
    is_tuple: bool = False

    @made_once
    def chain(self) -> tuple[Use, ...]:
        """From the outermost call to this one."""
        return (*self.parent.chain, self) if self.parent else (self,)


_numbers = itertools.count()


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """A batched node has a value of `shape` for each sample. Any other has one, as a weight does."""

    op: Op
    inputs: tuple[Node, ...]
    shape: Shape
    batched: bool
    uses: tuple[Use, ...] = ()  # the layer that made it, and those that have been fused into it
    line: str = ""  # of the user's code
    number: int = field(default_factory=_numbers.__next__)

    @staticmethod
    def of(op: Op, inputs: Sequence[Node], uses: tuple[Use, ...] = (), line: str = "") -> Node:
        if op.needs_batch and not inputs[0].batched:
            raise ShapeError("takes a batch, but receives an array that is the same for every sample.")
        node = Node(op, tuple(inputs), op.shape(*inputs), op.is_batched(*inputs), uses, line)
        if 0 in node.shape:
            raise ShapeError(f"gives the empty shape {node.shape}.")
        if node.inputs:
            check_size(node.shape, "gives samples", MOST_VALUES if node.batched else 8 * MOST_VALUES)
        return node

    def remade(self, inputs: Sequence[Node], op: Op | None = None) -> Node:
        return Node.of(op or self.op, inputs, self.uses, self.line)

    def moved(self, inputs: Sequence[Node]) -> Node:
        """As `remade`, onto inputs of the same shapes, which need no check."""
        return Node(self.op, tuple(inputs), self.shape, self.batched, self.uses, self.line)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"{type(self.op).__name__}{('batch', *self.shape) if self.batched else self.shape}"


def ancestry(nodes: Iterable[Node]) -> list[Node]:
    """The nodes and all that they are computed from, in the order in which they were made."""
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += node.inputs
    return sorted(found, key=lambda node: node.number)


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]
    is_tuple: bool = False  # whether callers get a tuple of outputs
    learning: frozenset[Variable] = frozenset()  # the variables that get a gradient
    uses: tuple[Use, ...] = ()
    has_users_code: bool = False

    @made_once
    def nodes(self) -> list[Node]:
        return ancestry([*self.inputs, *self.outputs])

    @made_once
    def readers(self) -> dict[Node, list[Node | None]]:
        """Who reads each node. None stands for the caller."""
        readers: dict[Node, list[Node | None]] = defaultdict(list)
        for node in self.nodes:
            for source in node.inputs:
                readers[source].append(node)
        for node in self.outputs:
            readers[node].append(None)
        return readers

    @property
    def multiply_adds(self) -> int:
        """For one sample's forward pass."""
        return sum(node.op.multiply_adds(node) for node in self.nodes)

    def variables_behind(self, output: Node) -> set[Variable]:
        """Those that learn, and that the gradient of this output reaches."""
        reached, found = {output}, set[Variable]()
        for node in reversed(self.nodes):
            if node in reached:
                found.update(node.op.variables)
                reached.update(node.inputs if node.op.passes_gradients else ())
        return found & self.learning

    def differentiated(self, *, from_inputs: bool) -> set[Node]:
        """The nodes that a gradient passes through on its way to the variables, and perhaps the inputs."""
        found = set(self.inputs if from_inputs else ())
        for node in self.nodes:
            learns = not self.learning.isdisjoint(node.op.variables)
            if learns or (node.op.passes_gradients and not found.isdisjoint(node.inputs)):
                found.add(node)
        return found
