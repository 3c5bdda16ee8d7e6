"""What all layers share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from sprat.arrays import Array
from sprat.by_name import as_known
from sprat.compiler import Shape, Tensor
from sprat.nn.parameter import Parameter, Weight, made_once

if TYPE_CHECKING:
    from sprat.nn.graph import Backward, Graph
    from sprat.nn.runner import Runner

DESCRIPTIVE = ("task", "input_shape", "classes", "metadata")  # what a model knows of its data


class ShapeError(ValueError):
    """A layer cannot take its input. The message follows the layer's name: "takes 4 features..."."""


class Edits:
    """Counts changes to any layer, so that a model sees at a glance that its programs still hold."""

    count = 0


class Layer:
    """A step of a model.

    Subclass it with NumPy `forward`, `backward` and `collect_params` for a layer of your own:

    >>> class Square(Layer):
    ...     def forward(self, x, training=False):
    ...         self.x = x
    ...         return x * x
    ...     def backward(self, grad_out):
    ...         return 2 * self.x * grad_out

    Built-in layers have `output_shape` and `lower` in their place.
    """

    trainable: bool = True
    """Set it to False to freeze the layer and all layers inside it."""

    _declared: Mapping[str, Parameter] = MappingProxyType({})
    _owned = False
    _revision = 0

    def forward(self, x: Any, training: bool = False) -> Array:
        """The output for a batch of any size."""
        return self._runner.forward(x if type(x) is np.ndarray else as_known(self, x), training)

    def backward(self, grad_out: Any) -> Array:
        """For the last `forward`: returns dL/dx and sets, not adds to, every parameter's gradient."""
        return self._runner.backward(grad_out)

    def collect_params(self) -> list[tuple[Array, Array]]:
        """Live `(weight, gradient)` pairs in layer order, without those of frozen layers."""
        if not self.trainable:
            return []
        own = [(p.value, p.grad) for p in self._declared.values() if p.learned]
        return own + [pair for child in self.children() if child.trainable for pair in child.collect_params()]

    def __call__(self, x: Any, training: bool = False) -> Array:
        return self.forward(x, True) if training else self.forward(x)

    def output_shape(self, shape: Shape) -> Shape:
        """The shape of one sample's output, or a ShapeError."""
        return shape

    def multiply_adds(self, output_shape: Shape) -> int:
        """For one sample's forward pass, without those of the layers inside."""
        return 0

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        """Add the forward kernels to a graph. Returns y, and a function that adds the backward ones."""
        raise TypeError(f"{type(self).__name__} needs a forward method of its own to be a layer.")

    def branches(self) -> Mapping[str, Sequence[Layer]]:
        """The chains of layers inside this one, each of which receives this layer's input.

        Of a user's layer, these are the layers in its attributes.
        """
        held = {name: item if isinstance(item, list | tuple) else [item] for name, item in vars(self).items()}
        return {
            f"{name}.": items
            for name, items in held.items()
            if items and all(isinstance(item, Layer) and not item._owned for item in items)
        }

    def children(self) -> list[Layer]:
        return [layer for branch in self.branches().values() for layer in branch]

    def walk(self, path: str = "") -> Iterator[tuple[str, Layer]]:
        """This layer and all inside it, with paths such as "3.shortcut.0."."""
        yield path, self
        for prefix, branch in self.branches().items():
            for index, layer in enumerate(branch):
                yield from layer.walk(f"{path}{prefix}{index}.")

    def settings(self) -> dict[str, Any]:
        """The arguments that make an equal layer, as plain JSON."""
        return self._arguments(type(self))

    def _arguments(self, kind: type[Layer]) -> dict[str, Any]:
        return {
            name: name in self._declared if name == "bias" else getattr(self, name, None)
            for name in _parameters(kind)
        }

    @property
    def is_users(self) -> bool:
        """Whether the layer runs in Python."""
        return type(self).forward is not Layer.forward or type(self).backward is not Layer.backward

    def adopt(self, layers: Sequence[Layer]) -> None:
        """Take layers in, which then belong to no other model."""
        seen = {id(self)}
        for layer in layers:
            if not isinstance(layer, Layer):
                hint = f" Call it: {layer.__name__}()." if isinstance(layer, type) else ""
                raise TypeError(f"Expected a layer, not {layer!r}.{hint}")
            if layer._owned or id(layer) in seen:
                raise ValueError(f"This {type(layer).__name__} already belongs to a model. Add a deep copy.")
            seen.add(id(layer))
        for layer in layers:
            layer._owned = True
        self._revision += 1
        Edits.count += 1

    @made_once
    def _runner(self) -> Runner:
        from sprat.nn.runner import Runner  # which builds on layers

        return Runner(self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or name in DESCRIPTIVE or isinstance(getattr(type(self), name, None), Weight):
            super().__setattr__(name, value)
            return
        is_change = vars(self).get(name) is not value
        if is_change and name in vars(self) and self._is_built_with(name):
            vars(self).update(self._revised(name, value))
        else:
            super().__setattr__(name, value)
            is_change &= name == "trainable" or not self.is_users  # a user's layer sets others at every step
        if is_change:  # settings are compiled in
            self._revision += 1
            Edits.count += 1

    def _is_built_with(self, name: str) -> bool:
        """Whether this is a setting of a built-in layer, whose constructor has stored them all."""
        names = _parameters(_built_in(type(self)))
        return name in names and all(other == "bias" or hasattr(self, other) for other in names)

    def _revised(self, name: str, value: Any) -> dict[str, Any]:
        """The attributes after a change of one setting, which the constructor checks on a twin."""
        kind = _built_in(type(self))
        if kind.branches is Layer.branches:
            arguments = self._arguments(kind) | {name: value}
            twin = kind(*[arguments.pop("shape")] if "shape" in arguments else [], **arguments)
            if all(self._declared.get(key, new).shape == new.shape for key, new in twin._declared.items()):
                return {key: item for key, item in vars(twin).items() if not key.startswith("_")}
        raise ValueError(f"{name} decides which weights this {kind.__name__} has. Make a new layer instead.")

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_runner", "_owned", "_guess")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy belongs to no model, unless that was copied with it."""
        vars(self).update(state)
        for child in self.children() if type(self).branches is not Layer.branches else ():
            child._owned = True

    def __repr__(self) -> str:
        if self.is_users:
            return f"{type(self).__name__}()"
        defaults = {name: p.default for name, p in _parameters(type(self)).items()}
        shown = [
            repr(value) if defaults[name] is inspect.Parameter.empty else f"{name}={value!r}"
            for name, value in self.settings().items()
            if value != defaults[name]
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def _built_in(kind: type[Layer]) -> type[Layer]:
    """The class itself if it is Sprat's, or else its nearest base that is."""
    return next(base for base in kind.__mro__ if base.__module__.startswith("sprat."))


_parameters: Callable[[type], Mapping[str, inspect.Parameter]] = lru_cache(
    lambda kind: inspect.signature(kind).parameters
)
