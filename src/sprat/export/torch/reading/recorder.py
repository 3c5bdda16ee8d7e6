"""What the rules work with: each tensor's view, and the layer or parameter that holds each weight."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from sprat import nn
from sprat.arrays import Array
from sprat.export.reading.steps import Order, Step, between, unchanged, unique
from sprat.export.reading.views import Unsupported, View, performed
from sprat.export.torch.reading.forms import Form, OtherForm
from sprat.graph.operations.sources import Input
from sprat.graph.tracing.symbol import Trace
from sprat.graph.tracing.trace import BATCHES, within
from sprat.ops import stop_gradient

RULES: dict[str, Callable[..., Any]] = {}
"""By the name of PyTorch's function. A rule takes the recorder, the result and the arguments."""


def rule(names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


class Entangled(Unsupported):
    """A layer cannot have some weights to itself."""


def numbers(tensor: torch.Tensor) -> Array:
    return tensor.detach().float().cpu().numpy().copy()


class Recorder:
    """`forms` are those of the inputs, as far as they are known."""

    def __init__(self, module: torch.nn.Module, forms: Sequence[Form]) -> None:
        self.forms, self._trace = forms, Trace(BATCHES[0])
        self.inputs = [Step(None, (), self._trace.add(Input(form.shape))) for form in forms]
        self.names = {id(tensor): name for name, tensor in module.named_parameters()}
        self.members: dict[str, Any] = {}
        self.path = ""  # of the module that is running
        self._views: dict[int, tuple[torch.Tensor, View | Unsupported, bool]] = {}
        self._homes: dict[int, tuple[torch.Tensor, nn.Parameter, Order | None]] = {}
        self._layers: dict[Any, nn.Layer] = {}

    def keep(self, tensor: torch.Tensor, view: View | Unsupported) -> None:
        """The tensor stays alive, so that no other gets its id. One that Sprat lacks may go unused."""
        self._views[id(tensor)] = tensor, view, torch.is_grad_enabled()

    def is_computed(self, tensor: Any) -> bool:
        return id(tensor) in self._views

    def varies(self, tensor: torch.Tensor) -> bool:
        """With the inputs, or in training."""
        return self.is_computed(tensor) or (id(tensor) in self.names and tensor.requires_grad)

    def view(self, value: Any) -> View:
        """Of a tensor or a number."""
        if isinstance(getattr(value, "grad_fn", None), torch.autograd.function.BackwardCFunction):
            raise Unsupported("uses an autograd.Function, whose own gradient Sprat cannot follow.")
        if self.is_computed(value):
            _, view, has_gradient = self._views[id(value)]
            if isinstance(view, Unsupported):
                raise view
            return view if has_gradient or not torch.is_grad_enabled() else view.mapped(stop_gradient)
        if id(value) not in self.names:
            array = numbers(torch.as_tensor(value).float())
            return View.of(self._source(array), array.shape, unchanged(array.ndim))
        if id(value) not in self._homes:
            parameter = nn.Parameter(numbers(value), learned=value.requires_grad)
            self._homes[id(value)] = value, parameter, unchanged(value.dim())
            self._name(parameter, self.names[id(value)])
        _, parameter, order = self._homes[id(value)]
        if order is None:
            raise Unsupported("shares a weight between a flattened convolution and another use.")
        return View.of(self._source(parameter), value.shape, order)

    def _source(self, value: Any) -> Step:
        with within(self._trace):
            return Step(value, (), performed(value, []))

    def _name(self, member: Any, name: str) -> None:
        self.members[unique(name, self.members.__contains__)] = member

    def filled(self, layer: nn.Layer, weights: Mapping[str, tuple[Any, Order]], index: Any = None) -> Any:
        """The layer with these tensors' values, or an equal one that has them already.

        `index` reorders the features, which are the first axis of the layer's first weight and its like.
        """
        given = {name: pair for name, pair in weights.items() if pair[0] is not None}
        tensors = [tensor for tensor, _ in given.values()]
        key = repr(layer), *map(id, tensors), None if index is None else index.tobytes()
        if tensors and key in self._layers:
            return self._layers[key]
        if any(self.is_computed(tensor) or id(tensor) in self._homes for tensor in tensors):
            raise Entangled(
                f"gives a {type(layer).__name__} weights that are computed, or also used in another way. "
                "Take off any parametrization or pruning first."
            )
        for name, (tensor, order) in given.items():
            parameter, values = layer._declared[name], numbers(tensor).transpose(order)
            if not np.isfinite(values).all():
                raise Unsupported("has weights that are not finite.")
            is_reordered = index is not None and values.ndim == len(next(iter(given.values()))[1])
            parameter.array[...] = values[index] if is_reordered else values
            self._homes[id(tensor)] = tensor, parameter, None if is_reordered else order
        learned = [tensor for name, (tensor, _) in given.items() if layer._declared[name].learned]
        layer.trainable = not learned or any(tensor.requires_grad for tensor in learned)
        if layer._declared:
            self._layers[key] = layer
            self._name(layer, self.path or type(layer).__name__.lower())
        return layer

    def place_of(self, member: Any) -> int:
        """That of its first weight among the module's."""
        own = member.named_parameters().values() if isinstance(member, nn.Layer) else [member]
        homes = (self._homes.get(key) for key in self.names)
        return next((k for k, home in enumerate(homes) if home and any(home[1] is p for p in own)), 0)

    def expect(self, view: View, **changes: Any) -> None:
        """Start again if the view is an input's, and nothing has told the order of its axes yet."""
        if view.origin is not None:
            form = self.forms[view.origin]
            if not (form.positions or form.time_first):
                raise OtherForm(view.origin, **changes)

    def expect_channels_first(self, view: View, positions: int) -> None:
        """Unless a layer has taken the last axis for the channels already."""
        if not any(getattr(step.action, "_declared", None) for step in between([], [view.step])):
            self.expect(view, positions=positions)

    def expect_dtype(self, tensor: Any, dtype: torch.dtype) -> None:
        """Start again if a tensor of floats should be of this type, and comes from an input."""
        if self.is_computed(tensor) and tensor.is_floating_point():
            steps = between([], [self.view(tensor).step])
            for number, step in enumerate(self.inputs):
                if step in steps and self.forms[number].dtype is None:
                    raise OtherForm(number, dtype=dtype)
