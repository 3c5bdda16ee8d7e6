"""One walk forward over a graph, and one back that adds up the gradients."""

from collections.abc import Sequence

from sprat.compiler import Tensor
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.sums import Gradient
from sprat.graph.node import Backward, Graph, Node, Tensors
from sprat.graph.operations.sources import Weight


class Walk:
    """Adds the forward kernels of a graph that has been prepared for its builder."""

    def __init__(self, builder: Builder, graph: Graph, inputs: Tensors, *, wants_dx: bool = False) -> None:
        self._builder, self._graph = builder, graph
        self._taped = graph.differentiated(from_inputs=wants_dx)
        self._backwards: dict[Node, Backward] = {}
        self.tensors = dict(zip(graph.inputs, inputs, strict=True))
        outer = builder.taped
        for node in graph.nodes:
            if node not in self.tensors:
                self._lower(node)
        builder.taped = outer
        self.outputs = [self._dense(node) for node in graph.outputs]

    def _builder_of(self, node: Node) -> Builder:
        return self._builder if node.batched else self._builder.ahead or self._builder

    def _dense(self, node: Node) -> Tensor:
        self.tensors[node] = self._builder_of(node).dense(self.tensors[node])  # later readers share the copy
        return self.tensors[node]

    def _lower(self, node: Node) -> None:
        builder = self._builder_of(node)
        builder.enter(node)
        builder.taped = node in self._taped
        inputs = [self.tensors[each] if node.op.takes_views else self._dense(each) for each in node.inputs]
        wanted = [builder.taped and each in self._taped for each in node.inputs]
        self.tensors[node], self._backwards[node] = node.op.lower(builder, node, inputs, wanted)

    def backward(self, gradients: Sequence[Tensor | None]) -> list[Tensor | None]:
        """Takes the outputs' gradients, which it may overwrite. Returns the inputs', with None for zero."""
        builder, sums = self._builder, self._builder.sums
        self._pass_on(self._graph.outputs, gradients)
        for node, backward in reversed(self._backwards.items()):
            builder.enter(node)
            if dy := sums.take(node):
                self._pass_on(node.inputs, backward(dy if node.op.takes_views else builder.dense(dy)))
        return [sums.take(node) for node in self._graph.inputs]

    def _pass_on(self, nodes: Sequence[Node], gradients: Sequence[Gradient | None]) -> None:
        self._builder.sums.add(
            [
                (node.op.variable if isinstance(node.op, Weight) else node, gradient)
                for node, gradient in zip(nodes, gradients, strict=False)
                if gradient is not None and node in self._taped
            ]
        )
