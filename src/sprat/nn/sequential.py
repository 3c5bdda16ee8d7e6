"""A model of layers one after the other."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

from sprat.compiler.kernel import is_own
from sprat.graph.node import Node, Op, ShapeError
from sprat.graph.running.likeness import SHELF
from sprat.graph.tracing.symbol import Symbol
from sprat.graph.tracing.trace import trace
from sprat.nn.layer import Layer
from sprat.nn.layers.dropout import Dropout
from sprat.nn.layers.reshape import Flatten, Reshape
from sprat.nn.likeness import likeness_of
from sprat.nn.module import Module
from sprat.nn.shapes import each_shape

Known = dict[tuple[Node, type, str], Any]
"""The output of each kind of layer with such settings on a node."""


def chain(layers: Sequence[Layer], x: Any, known: Known | None = None) -> Any:
    """Chains that share `known` compute once what they would compute alike."""
    for index, layer in enumerate(layers):
        try:
            if known is None or not (isinstance(x, Symbol) and _is_fixed(layer)):
                x = layer(x)
            elif (key := (x.node, type(layer), repr(layer.settings()))) in known:
                x = known[key]
            else:
                x = known[key] = layer(x)
        except ShapeError as error:
            error.name(f"Layer {index} ({type(layer).__name__})", again=True)
            raise
    return x


def adopt(owner: Layer, layers: Sequence[Layer]) -> None:
    """Take layers in, which then belong to no other chain."""
    seen = {id(owner)}
    for layer in layers:
        if isinstance(layer, type):
            raise TypeError(f"Expected a layer, not {layer!r}. Call it: {layer.__name__}().")
        if not isinstance(layer, Layer):
            hint = " Wrap it in nn.Lambda." if callable(layer) else ""
            raise TypeError(f"Expected a layer, not {layer!r}.{hint}")
        if layer._owned or id(layer) in seen:
            raise ValueError(
                f"This {type(layer).__name__} already belongs to a model. Add a deep copy or, to share "
                "its weights, call it twice in an nn.Module."
            )
        seen.add(id(layer))
    for layer in layers:
        vars(layer)["_owned"] = True
    owner._note_change()


def _is_fixed(layer: Layer) -> bool:
    """Whether its settings decide its output."""
    return is_own(type(layer)) and not (layer.is_formula or layer.members() or isinstance(layer, Dropout))


class Sequential(Module):
    """Layers applied in order. Their first weights follow from `seed` and their position.

    >>> from sprat.nn import Dense, ReLU
    >>> Sequential(Dense(4, 16), ReLU(), Dense(16, 3)).predict_proba([[5.1, 3.5, 1.4, 0.2]]).shape
    (1, 3)
    """

    _holds_layers, _chains = True, ("layers",)

    def __init__(self, *layers: Layer, seed: int = 0, input_shape: Any = None) -> None:
        super().__init__(seed=seed, input_shape=input_shape)
        self._layers: list[Layer] = []
        self._extend(layers)

    def _finish(self) -> None:
        """Each layer was seeded as it came."""
        self._draw(list(enumerate(self.members().values()))[len(self._layers) :])
        vars(self)["_is_built"] = True

    def add(self, layer: Layer) -> "Sequential":
        """Append a layer. Returns the model."""
        self._extend([layer])
        return self

    def _extend(self, layers: Sequence[Layer]) -> None:
        if layers and self.input_shape and all(isinstance(layer, Layer) for layer in layers):
            whole, shapes = [*self._layers, *layers], each_shape(self.input_shape)
            SHELF.get(likeness_of(*whole), shapes, lambda: bool(trace(lambda *x: chain(whole, x), shapes)))
        adopt(self, layers)
        self._draw(enumerate(layers, len(self._layers)))
        self._layers.extend(layers)
        if layers and isinstance(last := layers[-1], Module) and last._told_task:
            self.task, self.classes = last.task, last.classes  # as when scaling is put before a trained model

    @property
    def num_layers(self) -> int:
        return len(self._layers)

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._layers)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Layer]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, int) and not -len(self) <= index < len(self):
            raise IndexError(f"There is no layer {index} in a model of {len(self)} layers.")
        return self._layers[index]

    def members(self) -> Mapping[str, Any]:
        layers = {str(index): layer for index, layer in enumerate(self._layers)}
        return layers | self._attributes() if self.is_formula else layers

    def settings(self) -> dict[str, Any]:
        return {"seed": self.seed}

    def _structure(self, dials: dict[Any, float]) -> Any:
        return self.input_shape

    @property
    def _takes_numbers(self) -> bool:  # type: ignore[override]
        return any(layer._takes_numbers or layer.is_formula for layer in self._layers[:1])

    @property
    def _takes_several(self) -> bool:
        return self.is_formula or any(layer._takes_several for layer in self._layers[:1])

    @property
    def _ending(self) -> Op | None:
        arithmetic = [layer for layer in self._layers if not isinstance(layer, Flatten | Reshape)]
        return arithmetic[-1]._ending if arithmetic else None

    def call(self, *inputs: Any) -> Any:
        return self._chained(None, *inputs)

    def _chained(self, shared: Known | None, *inputs: Any) -> Any:
        shape = tuple(inputs[0].shape[1:])
        own = each_shape(self.input_shape or shape)[0]
        given, known = ([n for n in lengths if n > 1] for lengths in (shape, own))
        # Flatten would take the same values in another order without a word.
        if given != known and sorted(given) == sorted(known):
            error = ShapeError(f"takes samples of shape {own}, with channels last, not {shape}.")
            raise error.name("The model")
        return chain(self._layers, inputs if len(inputs) > 1 else inputs[0], shared)

    def __repr__(self) -> str:
        return f"Sequential({', '.join(map(repr, self._layers))})"
