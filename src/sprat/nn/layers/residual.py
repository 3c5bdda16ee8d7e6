"""Skip connections."""

from collections.abc import Mapping, Sequence
from typing import Any

from sprat.graph.node import ShapeError
from sprat.nn.layer import Layer
from sprat.nn.sequential import adopt, chain


class Residual(Layer):
    """y = layers(x) + shortcut(x). The shortcut is a layer or a list of them; without one, x itself."""

    _holds_layers, _chains = True, ("layers", "shortcut")

    def __init__(self, *layers: Layer, shortcut: Layer | Sequence[Layer] | None = None) -> None:
        self.layers = layers
        given = () if shortcut is None else shortcut
        self.shortcut: Sequence[Any] = tuple(given) if isinstance(given, list | tuple) else (given,)
        adopt(self, [*self.layers, *self.shortcut])

    def members(self) -> Mapping[str, Any]:
        main = {str(index): layer for index, layer in enumerate(self.layers)}
        return main | {f"shortcut.{index}": layer for index, layer in enumerate(self.shortcut)}

    def settings(self) -> dict[str, Any]:
        return {}

    def call(self, x: Any) -> Any:
        main, skip = chain(self.layers, x), chain(self.shortcut, x)
        if main.shape != skip.shape:
            raise ShapeError(
                f"cannot add {main.shape[1:]} from its layers to {skip.shape[1:]} from its shortcut. "
                'Use padding="same", or a shortcut such as a convolution with kernel 1.'
            )
        return main + skip

    def __repr__(self) -> str:
        shortcut = [f"shortcut={list(self.shortcut)}"] if self.shortcut else []
        return f"Residual({', '.join([*map(repr, self.layers), *shortcut])})"
