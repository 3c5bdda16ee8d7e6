"""Lowering a graph for a chip."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from sprat import nn
from sprat.compiler import ALL, Target, Tensor, slot, wrap
from sprat.compiler.memory import Buffer
from sprat.compiler.target import CHIP
from sprat.export.checks import Subject
from sprat.export.prediction import Prediction
from sprat.export.steps import Origin, Recording, moved, with_constants_folded
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.layout import Layout
from sprat.graph.node import Graph, Node, Use, ancestry
from sprat.graph.rewrites.preparing import lowered
from sprat.graph.variable import Variable
from sprat.kernels.activation import Logistic, activate
from sprat.kernels.copy import copy
from sprat.kernels.int8.ends import from_counts
from sprat.kernels.normal import alarm
from sprat.kernels.softmax import argmax, softmax, threshold

NONE_LIVE: Mapping[Variable, Tensor] = MappingProxyType({})


class ChipBuilder(Builder):
    """Notes which layer each call comes from.

    `live` has the places of the variables that may change on the chip. The others are constants.
    """

    program: Recording

    def __init__(
        self,
        live: Mapping[Variable, Tensor] = NONE_LIVE,
        batch_size: int = 1,
        *,
        training: bool = False,
        target: Target = CHIP,
    ) -> None:
        learning = [variable for variable in live if variable.learned and training]
        super().__init__(Recording(target), Layout(1, batch_size, 1), learning, training=training)
        self.live = live
        self._origins: dict[Use | Variable | None, Origin] = {None: Origin("loss" if training else "model")}
        self._counts: Counter[str] = Counter()

    def weight(self, variable: Variable) -> Tensor:
        return self.live.get(variable) or super().weight(variable)

    def is_fixed(self, node: Node) -> bool:
        return not any(variable in self.live for each in ancestry([node]) for variable in each.op.variables)

    def enter(self, node: Any) -> None:
        if isinstance(node, Variable):
            self.program.origin = self._origins[node]
            return
        use = node.uses[0] if node.uses else None
        if use not in self._origins:
            self._origins[use] = self._new_origin(node.uses[0].layer)
        origin = self.program.origin = self._origins[use]
        if use and node.batched:
            origin.parts = list(dict.fromkeys([*origin.parts, *[_brief(each.layer) for each in node.uses]]))
            origin.shapes = f"{_shapes(use.inputs)} -> {_shapes(node.uses[-1].outputs)}"
        self._origins |= {variable: Origin(origin.label) for variable in node.op.variables}

    def _new_origin(self, layer: nn.Layer) -> Origin:
        """Such as max_pool2, for the second MaxPool1D."""
        letters = re.sub(r"\dD$|[^A-Za-z]", "", type(layer).__name__)
        stem = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", "_", letters).lower() or "layer"
        self._counts[stem] += 1
        return Origin(f"{stem}{self._counts[stem]}")


def _shapes(nodes: Sequence[Node]) -> str:
    return ", ".join("x".join(map(str, node.shape)) or "1" for node in nodes)


def _brief(layer: nn.Layer) -> str:
    return type(layer).__name__ if layer.children() or isinstance(layer, nn.Standardize) else repr(layer)


def blank_prediction(subject: Subject) -> Prediction:
    dtype = np.dtype(np.int16 if subject.options.counts else np.float32)
    return Prediction([], slot((1, *subject.inputs.shape, 1), dtype), slot((1, *subject.outputs.shape, 1)))


def in_units(builder: Builder, subject: Subject, x: Tensor) -> Tensor:
    """An input as floats."""
    if not subject.options.counts:
        return x
    y = builder.program.empty(x.shape)
    builder.call(from_counts, y, x, wrap(np.array(subject.options.counts, np.float32)))
    return y


def lower_label(program: Recording, prediction: Prediction, z: Tensor, task: str) -> None:
    """The class of the first position, where the output has several."""
    program.origin = Origin("output")
    first = z.reshape(-1, z.shape[-2], 1).at(slice(1))
    if task == "classes":
        program.call(argmax, prediction.label, first)
    elif task == "binary":
        program.call(threshold, prediction.label, first.at(ALL, slice(1)))
    elif task == "anomaly":
        program.call(alarm, prediction.label, first)


def float_prediction(subject: Subject, live: Mapping[Variable, Tensor] = NONE_LIVE) -> Prediction:
    builder, prediction = ChipBuilder(live), blank_prediction(subject)
    graph = replace(subject.graph, learning=frozenset())
    inputs = subject.inputs.views(in_units(builder, subject, prediction.input))
    outputs = lowered(builder, graph, inputs, assumptions=[], is_fixed=builder.is_fixed).outputs
    builder.program.origin, z = Origin("output"), outputs[0]
    # The last layer writes straight to the caller's array, if that is all of its own buffer.
    is_whole = len(outputs) == 1 and isinstance(z.base, Buffer) and builder.program.sizes[z.base] == z.size
    if not is_whole:
        for place, y in zip(subject.outputs.views(prediction.output), outputs, strict=True):
            builder.call(copy, place, y)
        z = prediction.output
    lower_label(builder.program, prediction, z, subject.task)
    if subject.task == "classes":
        builder.call(softmax, z, z)
    elif subject.task == "binary":
        builder.call(activate, z, z, Logistic())
    prediction.steps = with_constants_folded(moved(builder.program.steps, {z.base: prediction.output.base}))
    return prediction


def in_floats(builder: ChipBuilder, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
    """A part of a graph, with what it computes from constants alone done now."""
    steps = builder.program.steps
    before = len(steps)
    outputs = lowered(builder, graph, inputs, assumptions=[], is_fixed=builder.is_fixed).outputs
    steps[before:] = with_constants_folded(steps[before:])
    return outputs
