"""A user's NumPy layer, as a compiled program sees it."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from sprat.arrays import Array, as_numbers
from sprat.compiler import Shape
from sprat.graph.node import Graph
from sprat.graph.operations.foreign import InPython
from sprat.graph.tracing.trace import within
from sprat.graph.variable import Variable
from sprat.nn.parameter import zeros


class Host:
    def __init__(self, layer: Any) -> None:
        self.layer, self.name = layer, type(layer).__name__
        self._stand_ins: list[Variable] = []
        self._shapes: dict[Shape, Shape] = {}
        self._olds: list[Array] = []
        self._inner: dict[int, _Calls] = {}

    @property
    def stand_ins(self) -> list[Variable]:
        """What optimizers update in place of the user's arrays, which may have any type."""
        with within(None):
            shapes = [np.shape(weight) for weight, _ in self.layer.collect_params()]
        if shapes and shapes != [variable.shape for variable in self._stand_ins]:
            self._stand_ins = [Variable(shape, zeros) for shape in shapes]
            for variable in self._stand_ins:
                variable.is_reached = True  # only the user's layer could tell
        return self._stand_ins if shapes else []

    def output_shape(self, shape: Shape) -> Shape:
        """Only a trial can tell. A copy makes it, so that the layer learns nothing from made-up input."""
        if shape not in self._shapes:
            trial, ones = _copied(self.layer), np.ones((2, *shape), np.float32)
            with np.errstate(all="ignore"), within(None):
                self._shapes[shape] = _forward(trial, ones.copy(), False).shape[1:]
                if len(trial.collect_params()) != len(self.layer.collect_params()):
                    _forward(self.layer, ones, False)  # it makes its weights on first use
        return self._shapes[shape]

    def forward(self, x: Array, training: bool) -> Array:
        self._inner = {id(inner): _Calls(inner, self.name) for inner in self.layer.children()}
        with self._watching():
            return _forward(self.layer, x, training)

    def backward(self, dy: Array) -> object:
        if not self.layer._has_backward:
            raise TypeError(
                f"{self.name} needs a backward method for gradients to pass through it. To have them "
                "worked out, write it as an nn.Module whose method is named call, not forward."
            )
        with self._watching():
            dx = self.layer.backward(dy)
        for calls in self._inner.values():
            calls.add_up()
        self.take_gradients()
        return dx

    def take_gradients(self) -> None:
        for variable, (weight, gradient) in zip(self.stand_ins, self.layer.collect_params(), strict=True):
            if np.shape(gradient) != variable.shape:
                raise ValueError(
                    f"{self.name} has a gradient of {np.shape(gradient)} for a weight of {variable.shape}."
                )
            variable.array[...], variable.grad[...] = weight, gradient
        self._olds = [variable.array.copy() for variable in self.stand_ins]

    def write_back(self, step: int) -> None:
        """It adds the change, so that a weight which is tied to another layer keeps that update too."""
        for variable, old, (weight, _) in zip(
            self.stand_ins, self._olds, self.layer.collect_params(), strict=True
        ):
            weight += variable.array - old

    @contextmanager
    def _watching(self) -> Iterator[None]:
        for calls in self._inner.values():
            vars(calls.layer).update(calls.methods)
        try:
            yield
        finally:
            for calls in self._inner.values():
                for name in calls.methods:
                    del vars(calls.layer)[name]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_inner": {}}


class _Calls:
    """Those of a layer inside a NumPy layer. It remembers only its last input, and its last gradients."""

    def __init__(self, layer: Any, outer: str) -> None:
        self.layer, self.outer = layer, outer
        self.waiting = 0  # forward passes since the last backward one
        self.has_forgotten = False
        self.gradients: list[list[Array]] = []
        forward, backward = layer.forward, layer.backward
        self.methods: dict[str, Callable[..., Any]] = {
            "forward": functools.wraps(forward)(functools.partial(self._forward, forward)),
            "backward": functools.partial(self._backward, backward),
        }

    def _forward(self, method: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        self.waiting += 1
        return method(*args, **keywords)

    def _backward(self, method: Callable[..., Any], grad_out: Any) -> Any:
        if self.has_forgotten and not self.waiting:
            raise _used_twice(self.outer, type(self.layer).__name__)
        self.has_forgotten, self.waiting = self.waiting > 1, 0
        dx = method(grad_out)
        self.gradients.append([np.array(gradient) for _, gradient in self.layer.collect_params()])
        return dx

    def add_up(self) -> None:
        if len(self.gradients) > 1:
            for (_, gradient), *terms in zip(self.layer.collect_params(), *self.gradients, strict=True):
                gradient[...] = sum(terms)
        self.gradients = []
        self.waiting = 2 if self.has_forgotten else 1  # for another backward pass of the same forward one


def refuse_second_calls(graph: Graph) -> None:
    called = set()
    for op in (node.op for node in graph.nodes if isinstance(node.op, InPython)):
        if op.host in called:
            raise _used_twice("The model", op.name)
        called.add(op.host)


def _used_twice(outer: str, inner: str) -> ValueError:
    return ValueError(
        f"{outer} calls the same {inner} twice, whose backward method knows only its last input. Use a "
        "second layer, or write both in an nn.Module's call, where a layer may be called any number of times."
    )


def _forward(layer: Any, x: Array, training: bool) -> Array:
    """A user's `forward` may take `training` or not."""
    mode = list(inspect.signature(layer.forward).parameters.values())[1:2]
    if mode and mode[0].kind in (mode[0].KEYWORD_ONLY, mode[0].VAR_KEYWORD):
        y = layer.forward(x, training=training)
    else:
        y = layer.forward(x, training) if mode else layer.forward(x)
    y = as_numbers(y, f"What {type(layer).__name__}.forward returns")
    if y.ndim < 2 or len(y) != len(x):
        raise ValueError(
            f"{type(layer).__name__}.forward must return one row for each of {len(x)} samples, not {y.shape}."
        )
    return y


def _copied(layer: Any) -> Any:
    try:
        return copy.deepcopy(layer)
    except TypeError:  # it holds something like a file or a lock
        return copy.copy(layer)
