"""The dropout layer."""

from sprat.arrays import real_number
from sprat.compiler import Tensor, integer
from sprat.kernels.dropout import dropout
from sprat.nn.graph import Backward, Graph
from sprat.nn.layer import Layer


class Dropout(Layer):
    """In training, zeroes each value with probability p and scales the others by 1 / (1 - p)."""

    def __init__(self, p: float) -> None:
        self.p = real_number(p, "p", 0, 1)

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        if not (graph.training and self.p):
            return x, lambda dy, _: dy
        graph.random_layers += 1
        y, number = graph.like(x), integer(graph.random_layers)
        graph.call(dropout, y, x, graph.batch, number, self.p)

        def backward(dy: Tensor, wants_dx: bool) -> Tensor:
            graph.call(dropout, dy, dy, graph.batch, number, self.p)
            return dy

        return y, backward
