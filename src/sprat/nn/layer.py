"""What all layers share: being traced, and running by themselves."""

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
from sprat.graph.operations.foreign import InPython, OwnKernels
from sprat.graph.rewrites.preparing import lowered
from sprat.graph.running.programs import Revisions
from sprat.graph.running.runner import Runner, Shapes
from sprat.graph.tracing.symbol import Symbol, Untraceable, symbol, tracing
from sprat.graph.tracing.trace import ONE_MODE, call, trace
from sprat.graph.tracing.watch import Watch
from sprat.graph.variable import Variable, made_once
from sprat.nn.arguments import fitted, in_order
from sprat.nn.host import Host, used_twice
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
    _watch: Watch | None = None
    _is_built_in = True  # as opposed to a user's subclass

    def __init_subclass__(cls, *, named: bool = True) -> None:
        cls._is_built_in = is_own(cls)
        cls._own_call = staticmethod(cls.call) if is_own(cls.call) else None
        if named and cls.__module__.startswith("sprat.nn."):
            Layer.kinds[cls.__name__] = cls

    def call(self, *inputs: Any, **keywords: Any) -> Any:
        """The layer's formula, on a batch."""
        raise TypeError(f"{type(self).__name__} needs a call or a forward method of its own to be a layer.")

    _own_call: ClassVar[Any] = staticmethod(call)  # `call`, if it is Sprat's

    def forward(self, x: Any, training: bool = False) -> Any:
        """The output for a batch of any size. Several inputs or outputs are a tuple."""
        if tracing.get():
            if training:
                raise Untraceable(ONE_MODE)
            return self._traced((x,), {}, is_native=self.is_users)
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
            return self._traced(inputs, keywords)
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
        graph = trace(self._formula, shape if shape and isinstance(shape[0], Sequence) else [tuple(shape)])
        return tuple(node.shape for node in graph.outputs) if graph.is_tuple else graph.outputs[0].shape

    def multiply_adds(self, output_shape: Shape) -> int:
        """Of one sample, in a layer with its own `lower`. It helps to share the work among threads."""
        return 0

    def lower(self, graph: Builder, x: Tensor) -> tuple[Tensor, Callable[[Tensor, bool], Tensor | None]]:
        """Add the forward kernels to a program. Returns y, and a function that adds the backward ones."""
        own = replace(trace(self._formula, [x.shape[1:-1]]), learning=frozenset(graph.learning))
        walk = lowered(graph, own, [x], wants_dx=graph.taped)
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
    def _has_backward(self) -> bool:
        kind = type(self)
        return (
            kind.backward is not Layer.backward
            or kind.lower is not Layer.lower
            or kind.call is not Layer.call
        )

    def members(self) -> Mapping[str, Any]:
        if self.is_formula:
            return {**self._declared, **self._attributes()}
        if self._is_built_in:
            return self._declared
        held = {
            name: item
            for name, item in self._attributes().items()
            if isinstance(item, Layer) and not item._owned
        }
        return {
            **self._declared,
            **{name if "." in name else f"{name}.0": item for name, item in held.items()},
        }

    def _is_compiled_in(self, name: str) -> bool:
        if self.is_users:  # it sets others at every step
            return name == "trainable"
        return self.is_formula or super()._is_compiled_in(name)

    def adopt(self, layers: Sequence[Layer]) -> None:
        """Take layers in, which then belong to no other chain."""
        seen = {id(self)}
        for layer in layers:
            if not isinstance(layer, Layer):
                hint = (
                    f" Call it: {layer.__name__}()."
                    if isinstance(layer, type)
                    else " Wrap it in nn.Lambda." * callable(layer)
                )
                raise TypeError(f"Expected a layer, not {layer!r}.{hint}")
            if layer._owned or id(layer) in seen:
                raise ValueError(
                    f"This {type(layer).__name__} already belongs to a model. Add a deep copy or, to share "
                    "its weights, call it twice in an nn.Module."
                )
            seen.add(id(layer))
        for layer in layers:
            vars(layer)["_owned"] = True
        self._note_change()

    def learning(self, *, is_native: bool = False) -> list[Variable]:
        """What an optimizer updates. The native side of a layer in Python is that of its base class."""
        if not self.trainable or (self.is_users and not is_native):
            return self._host.stand_ins if self.trainable else []
        found = (m.learning() if isinstance(m, Layer) else [m] * m.learned for m in self.members().values())
        return list(dict.fromkeys(variable for variables in found for variable in variables))

    def graph(self, shapes: Shapes, *, is_native: bool = False) -> Graph:
        """The layer as a graph, for the shapes of a sample's inputs."""
        return self.graph_of(lambda *inputs: self._traced(inputs, {}, is_native=is_native), shapes, is_native)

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
        self._refresh()
        graph = trace(function, shapes)
        if graph.has_users_code:
            formulas = [use.layer for use in graph.uses if use.layer.is_formula]
            roots = [*formulas, *[layer._function_to_trace for layer in formulas], loss]
            vars(self)["_watch"] = Watch(roots, self._watch)
        known: set[Variable] = {*self.named_parameters().values()}
        hosts = [node.op.host for node in graph.nodes if isinstance(node.op, InPython)]
        learning = frozenset(self.learning(is_native=is_native))
        for node in graph.nodes:
            is_own_use = not node.uses or node.uses[0].chain[0].layer is self  # a loss may call other models
            if is_own_use and not all(
                variable in known or variable in learning or not variable.learned
                for variable in node.op.variables
            ):
                raise Untraceable(
                    f"{type(node.uses[0].layer).__name__ if node.uses else 'The loss'} uses weights that "
                    "are in no attribute of the model, so they would not learn. Make layers and parameters "
                    "in an nn.Module's __init__, and keep them on self."
                )
            if isinstance(node.op, InPython) and hosts.count(node.op.host) > 1:
                raise used_twice("The model", node.op.name)
        return replace(graph, learning=learning)

    def _refresh(self) -> None:
        """Drop what is compiled if something has changed that a formula has read."""
        if (watch := self._watch) and watch.has_changed():
            vars(self)["_watch"] = None
            self._note_change()

    def _traced(self, inputs: Sequence[Any], keywords: Mapping[str, Any], *, is_native: bool = False) -> Any:
        if (
            len(inputs) == 1
            and isinstance(inputs[0], tuple)
            and all(isinstance(x, Symbol) for x in inputs[0])
        ):
            inputs = inputs[0]
        keywords = {name: value for name, value in keywords.items() if value is not None or self.is_formula}
        if not self.is_formula:
            inputs, keywords = (
                [symbol(x) for x in inputs if x is not None],
                {k: symbol(x) for k, x in keywords.items()},
            )
        if self.is_users and not is_native:
            return call(self, self._in_python, inputs, keywords)
        return call(
            self, self._formula if type(self).lower is Layer.lower else self._own_kernels, inputs, keywords
        )

    def _in_python(self, x: Symbol) -> Symbol:
        shape = self._host.output_shape(x.node.shape)
        return x.through(
            InPython(type(self).__name__, shape, tuple(self._host.stand_ins), self._ending, self._host)
        )

    def _own_kernels(self, x: Symbol) -> Symbol:
        own = tuple(self.named_parameters().values())
        return x.through(
            OwnKernels(type(self).__name__, tuple(self.output_shape(x.node.shape)), own, self._ending, self)
        )

    def _formula(self, *inputs: Any, **keywords: Any) -> Any:
        function = self._function_to_trace
        if not self.is_formula and len(inputs) == 1:
            return function(*inputs, **keywords)
        active = tracing.get()
        assert active
        active.has_users_code |= self.is_formula
        return function(*fitted(type(self).__name__, function, inputs, keywords, self.is_formula), **keywords)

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
