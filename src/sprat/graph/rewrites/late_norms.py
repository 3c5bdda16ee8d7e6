"""A batch norm that learns, applied by the next convolution as it reads its input.

The norm's output is then never stored, which halves the memory that a step passes through.
"""

from collections.abc import Container
from dataclasses import dataclass

from sprat.compiler import Shape, Tensor
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.sums import Gradient
from sprat.graph.node import Graph, Lowered, Node, Op, Tensors, Wanted
from sprat.graph.operations.conv import Conv
from sprat.graph.operations.norms import BatchNorm
from sprat.graph.rewrites.rebuilding import rebuilt

_OF_THE_NORM = 5  # inputs


@dataclass(frozen=True)
class NormedConv(Op):
    """Takes the norm's inputs, and then the convolution's weights."""

    norm: BatchNorm
    conv: Conv

    def shape(self, *inputs: Node) -> Shape:
        return self.conv.shape(inputs[0], *inputs[_OF_THE_NORM:])

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        norm, norm_backward = self.norm.measure(builder, inputs[:_OF_THE_NORM], wanted[:_OF_THE_NORM])
        own_inputs, own_wanted = [inputs[0], *inputs[_OF_THE_NORM:]], [True, *wanted[_OF_THE_NORM:]]
        y, conv_backward = self.conv.lower(builder, node, own_inputs, own_wanted, norm)

        def backward(dy: Tensor) -> list[Gradient | None]:
            dz, *of_conv = conv_backward(dy)
            assert isinstance(dz, Tensor)
            dx, dw, db = norm_backward(dz)
            return [dx, dw, db, None, None, *of_conv]

        return y, backward


def with_late_norms(graph: Graph, taped: Container[Node]) -> Graph:
    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        if not (isinstance(node.op, Conv) and isinstance(norm := inputs[0].op, BatchNorm)):
            return None
        old = node.inputs[0]
        if old.inputs[1] not in taped or len(graph.readers[old]) > 1:
            return None
        uses = inputs[0].uses + node.uses
        return Node.of(NormedConv(norm, node.op), [*inputs[0].inputs, *inputs[1:]], uses, node.line)

    return rebuilt(graph, rewrite)
