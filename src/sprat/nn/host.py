"""Users' NumPy layers inside a compiled program: the program pauses while Python runs them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sprat.arrays import Array, as_numbers
from sprat.compiler import Shape, Tensor, wrap
from sprat.kernels.copy import copy
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter, zeros
from sprat.nn.shapes import call_forward, shape_after

if TYPE_CHECKING:
    from sprat.nn.graph import Backward, Graph


def stand_ins(layer: Layer) -> list[Parameter]:
    """Parameters that optimizers update in place of the user's arrays, which may have any type."""
    known: list[Parameter] = vars(layer).setdefault("_stand_ins", [])
    shapes = [np.shape(weight) for weight, _ in layer.collect_params()]
    if shapes and shapes != [parameter.shape for parameter in known]:
        known[:] = [Parameter(shape, zeros) for shape in shapes]
    return known if shapes else []


class _Handover:
    """A whole batch in NumPy's layout, on its way between the shards and Python."""

    def __init__(self, graph: Graph, shape: Shape, what: str) -> None:
        self.graph, self.what = graph, what
        self.rows = np.zeros((graph.layout.shards * graph.layout.shard_size, *shape), np.float32)

    def exchange(self, activation: Tensor, *, outward: bool) -> Tensor:
        layout, program = self.graph.layout, self.graph.program
        shards = wrap(self.rows).reshape(layout.shards, layout.groups, layout.width, *self.rows.shape[1:])
        for shard in range(layout.shards):
            rows = shards.at(shard).move(1, -1)
            with program.only(shard):
                program.call(copy, *((rows, activation) if outward else (activation, rows)))
        return activation

    def take(self, step: int) -> Array:
        return self.rows[: self.graph.samples_in(step)].copy()

    def put(self, step: int, values: object) -> None:
        array, count = as_numbers(values, f"What {self.what} returns"), self.graph.samples_in(step)
        if array.shape != self.rows[:count].shape:
            raise ValueError(
                f"{self.what} must return the shape {self.rows[:count].shape}, not {array.shape}."
            )
        self.rows[:count], self.rows[count:] = array, 0


def lower_users_layer(layer: Layer, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
    name, before = type(layer).__name__, x.shape[1:-1]
    after = shape_after(layer, before)
    inputs, outputs = _Handover(graph, before, name), _Handover(graph, after, f"{name}.forward")
    inputs.exchange(x, outward=True)
    training = graph.training
    graph.program.host(lambda step: outputs.put(step, call_forward(layer, inputs.take(step), training)))

    def backward(dy: Tensor, wants_dx: bool) -> Tensor | None:
        parameters = [] if graph.frozen else stand_ins(layer)
        if not (wants_dx or parameters):
            return None
        incoming, outgoing = _Handover(graph, after, name), _Handover(graph, before, f"{name}.backward")

        olds: list[Array] = []

        def differentiate(step: int) -> None:
            if type(layer).backward is Layer.backward and type(layer).lower is Layer.lower:
                raise TypeError(f"{name} needs a backward method for gradients to pass through it.")
            dx = layer.backward(incoming.take(step))
            if wants_dx:
                outgoing.put(step, dx)
            for parameter, (weight, gradient) in zip(parameters, layer.collect_params(), strict=False):
                if np.shape(gradient) != parameter.shape:
                    raise ValueError(
                        f"{name} has a gradient of {np.shape(gradient)} for a weight of {parameter.shape}."
                    )
                parameter.value[...], parameter.grad[...] = weight, gradient

            olds[:] = [parameter.value.copy() for parameter in parameters]

        def write_back(step: int) -> None:
            for parameter, old, (weight, _) in zip(parameters, olds, layer.collect_params(), strict=False):
                weight += (
                    parameter.value - old
                )  # a weight that is tied to another layer keeps that update too

        incoming.exchange(dy, outward=True)
        graph.program.host(differentiate)
        graph.gradients |= {parameter: wrap(parameter.grad) for parameter in parameters}
        graph.after_update += [write_back] * bool(parameters)
        return outgoing.exchange(graph.like(x), outward=False) if wants_dx else None

    return outputs.exchange(graph.empty(after), outward=False), backward
