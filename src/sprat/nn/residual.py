"""Skip connections."""

from collections.abc import Mapping, Sequence
from typing import Any

from sprat.compiler import Shape, Tensor
from sprat.kernels.activation import Identity, add
from sprat.kernels.copy import copy
from sprat.nn.activations import absorb_activation, lower_epilogue_backward
from sprat.nn.graph import Backward, Graph
from sprat.nn.layer import Layer, ShapeError
from sprat.nn.shapes import chain_shapes


class Residual(Layer):
    """y = layers(x) + shortcut(x). The shortcut is a layer or a list of them; without one, x itself."""

    def __init__(self, *layers: Layer, shortcut: Layer | Sequence[Layer] | None = None) -> None:
        self.layers = layers
        self.shortcut = (
            tuple(shortcut) if isinstance(shortcut, list | tuple) else (shortcut,) * (shortcut is not None)
        )
        self.adopt(self.children())

    def branches(self) -> Mapping[str, Sequence[Any]]:
        return {"": self.layers, "shortcut.": self.shortcut}

    def settings(self) -> dict[str, Any]:
        return {}

    def output_shape(self, shape: Shape) -> Shape:
        main, skip = (chain_shapes(branch, shape)[-1] for branch in self.branches().values())
        if main != skip:
            raise ShapeError(
                f"cannot add {main} from its layers to {skip} from its shortcut. "
                'Use padding="same", or a shortcut such as a convolution with kernel 1.'
            )
        return main

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        (main, main_backward), (skip, skip_backward) = (
            graph.chain(branch, x) for branch in self.branches().values()
        )
        y, activation = graph.like(main), absorb_activation(graph)
        graph.call(add, y, main, skip, activation)

        def backward(dy: Tensor, wants_dx: bool) -> Tensor | None:
            lower_epilogue_backward(graph, dy, y, None, activation)
            twin = graph.like(dy)  # each branch may overwrite its gradient
            graph.call(copy, twin, dy)
            first, second = main_backward(dy, wants_dx), skip_backward(twin, wants_dx)
            if not (wants_dx and first and second):
                return None
            graph.call(add, second, first, second, Identity())
            return second

        return y, backward

    def __repr__(self) -> str:
        shortcut = [f"shortcut={list(self.shortcut)}"] if self.shortcut else []
        return f"Residual({', '.join([*map(repr, self.layers), *shortcut])})"
