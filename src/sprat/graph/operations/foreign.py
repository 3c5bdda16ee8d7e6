"""Layers that bring their own backward pass: as kernels, or in NumPy while the program pauses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sprat.arrays import Array, as_numbers
from sprat.compiler import Shape, Tensor, wrap
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.layout import framed
from sprat.graph.node import Graph, Lowered, Node, Op, Tensors, Wanted
from sprat.graph.variable import Variable
from sprat.kernels.copy import copy


@dataclass(frozen=True)
class Foreign(Op):
    name: str
    lengths: Shape
    own: tuple[Variable, ...]
    ending: Op | None  # what it ends in, as far as its built-in side tells
    needs_batch = needs_whole_batch = True

    def shape(self, x: Node) -> Shape:
        return self.lengths

    @property
    def variables(self) -> Sequence[Variable]:
        return self.own


@dataclass(frozen=True)
class OwnKernels(Foreign):
    """A layer with a `lower` method of its own."""

    layer: Any

    def multiply_adds(self, node: Node) -> int:
        return int(self.layer.multiply_adds(node.shape))

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        y, backward = self.layer.lower(builder, inputs[0])
        if y.shape[1:-1] != node.shape:
            raise ValueError(
                f"{self.name}.lower gives {y.shape[1:-1]}, but its output_shape is {node.shape}."
            )

        def checked_backward(dy: Tensor) -> list[Tensor | None]:
            dx = backward(builder.sums.writable(dy), wanted[0])
            if wanted[0] and getattr(dx, "size", None) != inputs[0].size:
                raise ValueError(f"The backward function of {self.name} must return a tensor like its input.")
            return [dx.reshape(*inputs[0].shape) if wanted[0] else None]

        return y, checked_backward


class HostLayer(Protocol):
    def forward(self, x: Array, training: bool) -> Array: ...

    def backward(self, dy: Array) -> object:
        """Also fills its variables and their gradients."""

    def write_back(self, step: int) -> None:
        """Take over the variables' update."""


class _Handover:
    """A whole batch in NumPy's layout, on its way between the shards and Python."""

    def __init__(self, builder: Builder, shape: Shape, what: str) -> None:
        self.builder, self.what = builder, what
        self.rows = np.zeros((builder.layout.shards * builder.layout.shard_size, *shape), np.float32)

    def exchange(self, activation: Tensor, *, outward: bool) -> Tensor:
        layout, program = self.builder.layout, self.builder.program
        shards = wrap(self.rows).reshape(layout.shards, layout.groups, layout.width, *self.rows.shape[1:])
        for shard in range(layout.shards):
            rows = shards.at(shard).move(1, -1)
            with program.only(shard):
                program.call(copy, *((rows, activation) if outward else (activation, rows)))
        return activation

    def take(self, step: int) -> Array:
        return self.rows[: self.builder.samples_in(step)].copy()

    def put(self, step: int, values: object) -> None:
        array, count = as_numbers(values, f"What {self.what} returns"), self.builder.samples_in(step)
        if array.shape != self.rows[:count].shape:
            raise ValueError(
                f"{self.what} must return the shape {self.rows[:count].shape}, not {array.shape}."
            )
        self.rows[:count], self.rows[count:] = array, 0


@dataclass(frozen=True)
class InPython(Foreign):
    host: HostLayer

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        program, host, before, training = builder.program, self.host, node.inputs[0].shape, builder.training
        given, results = (
            _Handover(builder, before, self.name),
            _Handover(builder, node.shape, f"{self.name}.forward"),
        )
        given.exchange(inputs[0], outward=True)
        program.host(lambda step: results.put(step, host.forward(given.take(step), training)))

        def backward(dy: Tensor) -> list[Tensor | None]:
            incoming = _Handover(builder, node.shape, self.name)
            outgoing = _Handover(builder, before, f"{self.name}.backward")

            def differentiate(step: int) -> None:
                dx = host.backward(incoming.take(step))
                if wanted[0]:
                    outgoing.put(step, dx)

            incoming.exchange(dy, outward=True)
            program.host(differentiate)
            if learning := [variable for variable in self.own if variable in builder.learning]:
                builder.sums.add([(variable, framed(wrap(variable.grad))) for variable in learning])
                builder.after_update.append(host.write_back)
            return [outgoing.exchange(builder.like(inputs[0]), outward=False) if wanted[0] else None]

        return results.exchange(builder.empty(node.shape), outward=False), backward


def runs_python(graph: Graph) -> bool:
    return any(isinstance(node.op, InPython) for node in graph.nodes)
