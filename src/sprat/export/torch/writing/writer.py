"""What the rules write to: steps, each with the channels first or last, and one tensor for each weight."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from sprat.export.reading.steps import Order, Step, unchanged
from sprat.export.torch import modules as own
from sprat.graph.node import Graph, Node
from sprat.graph.operations.sources import Constant, Weight
from sprat.graph.variable import Variable


class Writer:
    """`orders` say how each weight is kept, and `names` are the paths of layers and weights by their id."""

    def __init__(self, graph: Graph, orders: Mapping[Variable, Order], names: Mapping[int, str]) -> None:
        self.graph, self.orders, self.names = graph, orders, names
        self.steps: dict[Node, Step] = {}
        self.channels_first: set[Step] = set()
        self._made: dict[Any, Any] = {}

    def add(self, module: Any, *inputs: Step, first: bool = False, name: str = "") -> Step:
        step = Step(module, inputs, name or getattr(module, "function", type(module).__name__.lower()))
        if first:
            self.channels_first.add(step)
        return step

    def call(self, function: str, *inputs: Node, **settings: Any) -> Step:
        return self.add(own.Call(function, **settings), *map(self.last, inputs))

    def last(self, node: Node) -> Step:
        """A node's value as Sprat has it."""
        if isinstance(node.op, Constant):
            return self.add(torch.tensor(node.op.array), name="constant")
        if isinstance(node.op, Weight):
            step = self.add(self.tensor(node.op.variable), name=self.name(node.op.variable))
            order = self.order(node.op.variable)
            return step if order == unchanged(len(order)) else self.add(own.Call("permute", dims=order), step)
        step = self.steps[node]
        return self.add(own.ChannelsLast(), step) if step in self.channels_first else step

    def first(self, node: Node) -> Step:
        if (step := self.steps[node]) in self.channels_first or len(node.shape) < 2:
            return step
        return self.add(own.ChannelsFirst(), step, first=True)

    def elementwise(self, module: Any, node: Node) -> Step:
        """It leaves the channels where they are, if they are in the same place in all inputs."""
        stays_first = node.batched and all(
            self.steps[x] in self.channels_first if x.batched else not x.shape for x in node.inputs
        )
        inputs = [self.steps[x] if stays_first and x.batched else self.last(x) for x in node.inputs]
        return self.add(module, *inputs, first=stays_first)

    def name(self, member: Any) -> str:
        return self.names.get(id(member), "").replace(".", "_")

    def order(self, variable: Variable) -> Order:
        return self.orders.get(variable, unchanged(len(variable.shape)))

    def tensor(self, variable: Variable) -> torch.Tensor:
        if variable not in self._made:
            values = torch.from_numpy(variable.array.transpose(np.argsort(self.order(variable))).copy())
            learns = variable in self.graph.learning
            self._made[variable] = torch.nn.Parameter(values, learns) if variable.learned else values
        tensor: torch.Tensor = self._made[variable]
        return tensor

    def holding(self, node: Any, make: Callable[[], Any], names: str, weights: Any = None) -> Any:
        """A module whose tensors of these names are the node's weights. A second call shares it."""
        variables = [each.op.variable for each in weights or node.inputs[1:]]
        if (key := (node.op, len(node.shape), *variables)) not in self._made:
            self._made[key] = make()
            for name, variable in zip(names.split(), variables, strict=False):
                setattr(self._made[key], name, self.tensor(variable))
        return self._made[key]
