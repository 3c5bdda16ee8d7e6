"""A program in the making for a chain of layers, with what the layers need to add themselves."""

import itertools
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from sprat.arrays import Field
from sprat.compiler import (
    ANY,
    F32,
    HALT,
    STEP,
    DType,
    Program,
    Shape,
    Target,
    Tensor,
    aligned_zeros,
    integer,
    slot,
    wrap,
)
from sprat.compiler.target import host_target
from sprat.kernels import batch as batches
from sprat.kernels.augment import Transform, augment, output_shape
from sprat.kernels.copy import copy
from sprat.nn.host import lower_users_layer
from sprat.nn.layer import Layer
from sprat.nn.layout import choose_layout
from sprat.nn.parameter import Parameter

Backward = Callable[[Tensor, bool], Tensor | None]
"""Given dy, which it may overwrite, and whether dx is wanted: adds the backward kernels, returns dx."""

Passable = Callable[[Layer], bool] | None
"""Tells which layers on the way to one that is absorbed may as well come after it."""

SomeLayer = TypeVar("SomeLayer", bound=Layer)


class Product(NamedTuple):
    """A dense weight's gradient that is still to be summed, over the rows of all shards."""

    x: Tensor
    dy: Tensor


class Graph:
    def __init__(
        self,
        layers: Sequence[Layer],
        shape: Shape,
        batch_size: int,
        *,
        training: bool = False,
        taped: bool = False,
        threads: int | None = None,
        target: Target | None = None,
    ) -> None:
        target = target or host_target()
        self.training = training
        self.taped = taped  # whether a backward pass follows
        self.layout = choose_layout(layers, shape, batch_size, 3 if taped else 1, threads, target)
        self.program = Program(self.layout.shards, target, self.layout.helpers)
        self.call = self.program.call
        control = aligned_zeros((batches.CONTROL_WORDS,), np.int64)
        self.control = control.data
        self.batch = batches.Batch(wrap(control), STEP, integer(0, self.layout.shard_size))
        self.gradients: dict[Parameter, Tensor | Product] = {}
        self.after_update: list[Callable[[int], None]] = []
        self.frozen = False  # whether the layer being lowered is
        self.random_layers = 0
        self._following: deque[Layer] = deque()

    def empty(self, shape: Shape, dtype: DType = F32) -> Tensor:
        """An activation whose samples have this shape."""
        return self.program.empty((self.layout.groups, *shape, self.layout.width), dtype)

    def like(self, x: Tensor) -> Tensor:
        return self.program.empty(x.shape, x.dtype)

    def read(
        self,
        field: Field,
        order: Tensor | None,
        transforms: tuple[Transform, ...] = (),
        *,
        checked: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """A slot for arrays like the field's, and the batch that each step takes from it.

        A value that is not finite halts the run, before the step has changed anything.
        """
        source = field.slot()
        x = self.empty(output_shape(transforms, source.shape[1:]))
        checked &= source.dtype.kind == "f"
        if not transforms:
            self.call(batches.gather, x, source, order, self.batch, field.divisor, HALT if checked else None)
            return source, x
        rows = x if self.layout.width == 1 else self.program.empty(x.move(-1, 1).shape)
        samples = rows.reshape(-1, *x.shape[1:-1])
        self.call(augment, samples, source, order, self.batch, field.divisor, transforms)
        if rows is not x:
            self.call(copy, x, rows.move(1, -1))
        if checked:
            batches.halt_unless_finite(self.program, x)
        return source, x

    def write(self, y: Tensor, dtype: DType = F32) -> Tensor:
        """A slot for the array that receives each sample's y."""
        results = slot((ANY, *y.shape[1:-1]), dtype)
        self.call(batches.scatter, results, y, self.batch)
        return results

    def weight(self, parameter: Parameter) -> Tensor:
        return wrap(parameter.value)

    def optional(self, parameter: Parameter | None) -> Tensor | None:
        return self.weight(parameter) if parameter else None

    def gradient(self, parameter: Parameter | None) -> Tensor | None:
        """Where a shard puts its share of a gradient. None if that is not wanted."""
        if parameter is None or self.frozen:
            return None
        share = self.gradients[parameter] = self.program.empty(parameter.shape)
        return share

    def absorb(
        self, kind: type[SomeLayer], wanted: Callable[[SomeLayer], bool], past: Passable = None
    ) -> SomeLayer | None:
        """Take over the next layer, if it is one that the current layer's kernel can do too."""
        for layer in itertools.takewhile(_is_built_in, self._following):
            if isinstance(layer, kind) and wanted(layer):
                self._following.remove(layer)
                return layer
            if not (past and past(layer)):
                break
        return None

    def lower(self, layer: Layer, x: Tensor) -> tuple[Tensor, Backward]:
        return lower_users_layer(layer, self, x) if layer.is_users else layer.lower(self, x)

    def chain(self, layers: Sequence[Layer], x: Tensor) -> tuple[Tensor, Backward]:
        """Lower layers one after the other."""
        outer = self._following, self.frozen
        self._following = waiting = deque(layers)
        steps: list[tuple[Backward, bool, bool]] = []
        learns_before = False
        while waiting:
            layer = waiting.popleft()
            self.frozen = outer[1] or not layer.trainable
            x, backward = self.lower(layer, x)
            steps.append((backward, self.frozen, learns_before))
            learns_before |= not self.frozen and bool(layer.collect_params())
        self._following, self.frozen = outer

        def backward_chain(dy: Tensor, wants_dx: bool) -> Tensor | None:
            gradient: Tensor | None = dy
            for backward, self.frozen, learns_before in reversed(steps):
                if gradient:
                    gradient = backward(gradient, wants_dx or learns_before)
                    gradient = gradient if wants_dx or learns_before else None
            return gradient

        return x, backward_chain

    def samples_in(self, step: int) -> int:
        size = self.control[batches.SIZE]
        return min(size, self.control[batches.COUNT] - step * size)


def _is_built_in(layer: Layer) -> bool:
    """Whether it computes what its built-in class does, as opposed to a subclass with its own arithmetic."""
    return not layer.is_users and type(layer).lower.__module__.startswith("sprat.")
