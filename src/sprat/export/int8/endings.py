"""The last operations of a graph in integers, which give floats."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.compiler import I32, Shape, Tensor, wrap
from sprat.export.checks import Subject
from sprat.export.int8.grids import Grid, repeated, scale_for
from sprat.export.int8.operations import I8, Mix
from sprat.export.steps import Origin, Recording
from sprat.graph.node import Node, Op
from sprat.graph.operations.views import Reshape
from sprat.kernels.copy import add, fill
from sprat.kernels.int8 import ends
from sprat.kernels.softmax import argmax


@dataclass(frozen=True, eq=False)
class Ending(Op):
    lengths: Shape

    def shape(self, *_: Node) -> Shape:
        return self.lengths

    def add(self, program: Recording, y: Tensor, label: Tensor, x: list[Tensor]) -> None:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Chances(Ending):
    """The mean of the probabilities that some logits stand for."""

    is_binary: bool
    units: tuple[float, ...]  # one step of each multiplies the odds by 2 to this power

    def add(self, program: Recording, y: Tensor, label: Tensor, x: list[Tensor]) -> None:
        program.origin, classes = Origin("output"), y.shape[-2]
        shares = program.empty((y.size // classes, classes), I32)
        program.call(fill, shares, 0)
        for z, unit in zip(x, self.units, strict=True):
            kernel = ends.add_sigmoid if self.is_binary else ends.add_softmax
            program.call(kernel, shares, z.reshape(*shares.shape), unit, len(x))
        program.call(ends.is_likely if self.is_binary else argmax, label, shares.at(slice(1), ..., None))
        program.call(ends.as_floats, y, shares, wrap(np.array([-ends.SHARE_BITS], I8)))


@dataclass(frozen=True, eq=False)
class Values(Ending):
    """(x - zero) * scale."""

    zero: Array
    scale: Array

    def add(self, program: Recording, y: Tensor, label: Tensor, x: list[Tensor]) -> None:
        zero, scale = wrap(self.zero.astype(np.float32)), wrap(self.scale.astype(np.float32))
        program.call(ends.dequantize, y, x[0], zero, scale)


@dataclass(frozen=True, eq=False)
class FixedPoint(Ending):
    """The sum of its inputs, times 2 to a power. It needs no float instruction."""

    exponents: Array

    def add(self, program: Recording, y: Tensor, label: Tensor, x: list[Tensor]) -> None:
        for other in x[1:]:
            program.call(add, x[0], x[0], other)
        program.call(ends.as_floats, y, x[0], wrap(self.exponents.astype(I8)))


class Member(NamedTuple):
    """A model's last sums or, in an ensemble, one member's. Values are then scaled by `mean` and `std`."""

    sums: Grid
    mean: Array
    std: Array


def ending(subject: Subject, shape: Shape, members: Sequence[Member]) -> Node:
    nodes = [member.sums.q for member in members]
    if subject.task != "values":
        units = tuple(float(member.sums.scale[0]) / math.log(2) for member in members)
        return Node.of(Chances(shape, subject.task == "binary", units), nodes)
    numbers = repeated(*[part for z, mean, std in members for part in (z.scale, z.reach, mean, std)])
    scale, reach, mean, std = np.reshape(numbers, (len(members), 4, -1)).transpose(1, 0, 2)
    if len(members) == 1 and not subject.options.counts:
        return Node.of(Values(shape, mean[0] / scale[0], scale[0] / std[0]), nodes)
    # The members are added on one grid, whose step is a power of 2 at which no sum overflows.
    least_step = np.maximum((scale * reach + abs(mean)) / 2**28, 4 * scale / len(members)) / abs(std)
    exponents = np.ceil(np.log2(least_step.max(0))).clip(-120, 96)
    terms = []
    for k, node in enumerate(nodes):
        step = std[k] * 2**exponents * len(members)
        mix = Mix((1,), scale=scale_for(scale[k] / step, -mean[k] / step, reach[k], None, None))
        terms.append(node.remade([node.remade([node], Reshape((node.size,)))], mix))
    return Node.of(FixedPoint(shape, exponents), terms)
