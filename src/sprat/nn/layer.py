"""What all layers share: giving their graph, and running by themselves."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from sprat.arrays import Array, as_numbers
from sprat.by_name import as_known
from sprat.compiler import Shape, Tensor
from sprat.compiler.kernel import is_own
from sprat.graph.lowering.builder import Builder
from sprat.graph.node import Graph, Op
from sprat.graph.rewrites.preparing import lowered
from sprat.graph.running.programs import Revisions
from sprat.graph.running.runner import Runner, Shapes
from sprat.graph.tracing.symbol import Symbol, Untraceable, tracing
from sprat.graph.tracing.trace import ONE_MODE, trace
from sprat.graph.tracing.watch import Watch
from sprat.graph.variable import Variable, made_once
from sprat.nn.arguments import in_order
from sprat.nn.calls import formula_of, traced
from sprat.nn.host import Host, refuse_second_calls
from sprat.nn.likeness import likeness_of
from sprat.nn.members import Container
from sprat.nn.shapes import check_samples
from sprat.randomness import Stream, derive


class Layer(Container):
    """A step of a model. For a formula of your own, see `Module` and `Lambda`.

    A layer that cannot be traced runs in Python, with `forward`, `backward` and `collect_params`:

    >>> class Square(Layer):
    ...     def forward(self, x, training=False):
    ...         self.x = x
    ...         return x * x
    ...     def backward(self, grad_out):
    ...         return 2 * self.x * grad_out

    One with kernels of its own has `output_shape` and `lower` in their place.
    """

    kinds: ClassVar[dict[str, type[Layer]]] = {}
    """The classes that a model file may name."""

    _takes_numbers = False  # whether a sample may be a single number
    _is_along_last_axis = False  # whether it treats all other axes alike, the batch's included
    _watch: Watch | None = None
    _is_built_in = True  # as opposed to a user's subclass

    def __init_subclass__(cls, *, named: bool = True) -> None:
        cls._is_built_in = is_own(cls)
        cls._is_along_last_axis &= cls._is_built_in
        cls._own_call = staticmethod(cls.call) if is_own(cls.call) else None
        if named and cls.__module__.startswith("sprat.nn."):
            Layer.kinds[cls.__name__] = cls

    def call(self, *inputs: Any, **keywords: Any) -> Any:
        """The layer's formula, on a batch."""
        raise TypeError(f"{type(self).__name__} needs a call or a forward method of its own to be a layer.")

    _own_call: ClassVar[Any] = staticmethod(call)  # `call`, if it is Sprat's

    def forward(self, x: Any, training: bool = False) -> Any:
        """The output for a batch of any size. Several inputs or outputs are a tuple."""
        if type(training) is not bool and np.ndim(training):
            raise TypeError("Several inputs are a tuple, as in forward((a, b)).")
        if tracing.get():
            if training:
                raise Untraceable(ONE_MODE)
            return traced(self, (x,), {}, is_native=self.is_users)
        if self._watch:
            self._refresh()
        return self._runner.forward([x] if type(x) is np.ndarray else self._arrays(x), training)

    def backward(self, grad_out: Any) -> Any:
        """For the last `forward`: returns dL/dx and sets, not adds to, every parameter's gradient."""
        return self._runner.backward(grad_out)

    def collect_params(self) -> list[tuple[Array, Array]]:
        """Live `(weight, gradient)` pairs in layer order, without those of frozen layers."""
        pairs: list[tuple[Array, Array]] = []
        for member in self.members().values() if self.trainable else ():
            if isinstance(member, Layer):
                pairs += member.collect_params() if member.trainable else []
            elif member.learned:
                pairs.append((member.value, member.grad))
        return list({(id(weight), id(gradient)): (weight, gradient) for weight, gradient in pairs}.values())

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        if tracing.get():
            return traced(self, inputs, keywords)
        given, training = list(inputs), keywords.pop("training", False)
        if len(given) == 2 and isinstance(given[1], bool):
            training = given.pop()
        if keywords or any(value is None for value in given):
            given = in_order(self._function_to_trace, given, keywords)
        if len(given) > 1:
            self._refresh()
            return self._runner.forward(list(map(as_numbers, given)), training)
        return self.forward(given[0], True) if training else self.forward(given[0])

    def output_shape(self, shape: Any) -> Any:
        """The shape of one sample's output, or a ValueError. Several shapes are a tuple of them."""
        if type(self).call is Layer.call:
            return shape
        shapes = shape if shape and isinstance(shape[0], Sequence) else [tuple(shape)]
        graph = trace(functools.partial(formula_of, self), shapes)
        return tuple(node.shape for node in graph.outputs) if graph.is_tuple else graph.outputs[0].shape

    def multiply_adds(self, output_shape: Shape) -> int:
        """Of one sample, in a layer with its own `lower`. It helps to share the work among threads."""
        return 0

    def lower(self, graph: Builder, x: Tensor) -> tuple[Tensor, Callable[[Tensor, bool], Tensor | None]]:
        """Add the forward kernels to a program. Returns y, and a function that adds the backward ones."""
        own = trace(functools.partial(formula_of, self), [x.shape[1:-1]])
        walk = lowered(graph, replace(own, learning=frozenset(graph.learning)), [x], wants_dx=graph.taped)
        return walk.outputs[0], lambda dy, wants_dx: walk.backward([dy])[0]

    @property
    def is_users(self) -> bool:
        """Whether the layer runs in Python."""
        return type(self).forward is not Layer.forward or type(self).backward is not Layer.backward

    @property
    def is_formula(self) -> bool:
        """Whether a user has written what it computes."""
        return type(self).call is not self._own_call

    @property
    def _ending(self) -> Op | None:
        """The last operation of the built-in side, where that might give probabilities."""
        return None

    @property
    def _has_kernels(self) -> bool:
        return type(self).lower is not Layer.lower

    @property
    def _has_backward(self) -> bool:
        kind = type(self)
        return kind.backward is not Layer.backward or kind.call is not Layer.call or self._has_kernels

    def members(self) -> Mapping[str, Any]:
        if self.is_formula:
            return {**self._declared, **self._attributes()}
        if self._is_built_in:
            return self._declared
        members: dict[str, Any] = dict(self._declared)
        for name, item in self._attributes().items():
            if isinstance(item, Layer) and not item._owned:
                members[name if "." in name else f"{name}.0"] = item  # as a chain of one
        return members

    def _is_compiled_in(self, name: str) -> bool:
        if self.is_users:  # it sets others at every step
            return name == "trainable"
        return self.is_formula or super()._is_compiled_in(name)

    def learning(self, *, is_native: bool = False) -> list[Variable]:
        """What an optimizer updates. The native side of a layer in Python is that of its base class."""
        if not self.trainable:
            return []
        if self.is_users and not is_native:
            return self._host.stand_ins
        found: list[Variable] = []
        for member in self.members().values():
            if isinstance(member, Layer):
                found += member.learning()
            elif member.learned:
                found.append(member)
        return list(dict.fromkeys(found))

    def graph(self, shapes: Shapes, *, is_native: bool = False) -> Graph:
        """The layer as a graph, for the shapes of a sample's inputs."""
        return self.graph_of(lambda *inputs: traced(self, inputs, {}, is_native=is_native), shapes, is_native)

    def graph_of(
        self,
        function: Callable[..., Any],
        shapes: Shapes,
        is_native: bool = False,
        n_inputs: int | None = None,
        loss: Any = None,
    ) -> Graph:
        """That of a function which calls this layer on its first `n_inputs` arguments, and perhaps a loss."""
        check_samples(shapes[:n_inputs], takes_numbers=self._takes_numbers or self.is_formula)
        self._refresh(closely=True)
        graph = trace(function, shapes)
        if graph.has_users_code:
            self._keep_watch(graph, loss)
        graph = replace(graph, learning=frozenset(self.learning(is_native=is_native)))
        self._check_weights_in(graph)
        refuse_second_calls(graph)
        return graph

    def _check_weights_in(self, graph: Graph) -> None:
        known = {*self.named_parameters().values(), *graph.learning}
        for node in graph.nodes:
            is_own_use = not node.uses or node.uses[0].chain[0].layer is self  # a loss may call other models
            if is_own_use and any(each.learned and each not in known for each in node.op.variables):
                raise Untraceable(
                    f"{type(node.uses[0].layer).__name__ if node.uses else 'The loss'} uses weights that "
                    "are in no attribute of the model, so they would not learn. Make layers and parameters "
                    "in an nn.Module's __init__, and keep them on self."
                )

    def _keep_watch(self, graph: Graph, loss: Any) -> None:
        layers = {id(use.layer): use.layer for use in graph.uses}
        functions = [layer._function_to_trace for layer in layers.values() if layer.is_formula]
        watch = vars(self)["_watch"] = Watch([*layers.values(), *functions, loss], self._watch)
        # This model would not hear of a new setting in a layer that is not its own.
        watch.is_complete &= layers.keys() <= {id(layer) for _, layer in self.walk()}

    def _refresh(self, *, closely: bool = False) -> None:
        """Drop what is compiled if something has changed that a formula has read."""
        if (watch := self._watch) and watch.has_changed(closely=closely):
            vars(self)["_watch"] = None
            self._note_change()

    @property
    def _function_to_trace(self) -> Callable[..., Any]:
        return self.call

    def _arrays(self, x: Any) -> list[Array]:
        """A tuple holds several inputs, unless the layer is a built-in one that takes it as a batch."""
        if isinstance(x, tuple) and x and self._takes_several:
            return [as_numbers(part, f"Input {number}") for number, part in enumerate(x)]
        return [as_numbers(as_known(self, x))]

    @property
    def _takes_several(self) -> bool:
        return self.is_formula

    @made_once
    def _host(self) -> Host:
        return Host(self)

    def _new_runner(self, *, is_native: bool) -> Runner:
        key = derive(getattr(self, "seed", 0), Stream.DROPOUT, 0)
        trace = functools.partial(self.graph, is_native=is_native)
        return Runner(trace, functools.partial(likeness_of, self), Revisions(self._revisions), key)

    @made_once
    def _runner(self) -> Runner:
        return self._new_runner(is_native=True)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name != "_owned" and not isinstance(value, Runner | Symbol | Watch)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy belongs to no chain, unless that was copied with it."""
        vars(self).update(state)
        for child in self.children() if self._holds_layers else ():
            vars(child)["_owned"] = True

    def __repr__(self) -> str:
        return f"{type(self).__name__}()" if self.is_users or self.is_formula else super().__repr__()
