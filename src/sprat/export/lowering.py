"""Lowering layers for a chip, by their own `lower` methods."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

from sprat import nn
from sprat.compiler import Shape, Tensor, slot
from sprat.compiler.memory import Buffer
from sprat.compiler.target import CHIP
from sprat.export.checks import place
from sprat.export.layers import prediction_layers
from sprat.export.steps import Origin, Prediction, Recording, moved, with_constants_folded
from sprat.kernels.activation import Logistic, Rectifier, activate
from sprat.kernels.copy import copy
from sprat.kernels.softmax import argmax, softmax, threshold
from sprat.nn.activations import Elementwise
from sprat.nn.graph import Backward, Graph, Passable, SomeLayer
from sprat.nn.parameter import Parameter

NONE_LIVE: Mapping[Parameter, Tensor] = MappingProxyType({})


class ChipGraph(Graph):
    """Notes which layer each call comes from.

    `live` has the places of the parameters that may change on the chip. The others are constants.
    """

    program: Recording

    def __init__(
        self,
        model: nn.Sequential,
        shape: Shape,
        live: Mapping[Parameter, Tensor] = NONE_LIVE,
        batch_size: int = 1,
        *,
        training: bool = False,
        int8: bool = False,
    ) -> None:
        super().__init__([], shape, batch_size, training=training, taped=training, threads=1, target=CHIP)
        self.program = Recording(CHIP)
        self.call = self.program.call
        self.live, self.int8 = live, int8
        self.input = slot((batch_size, *shape, 1))
        self.origins: dict[Parameter, Origin] = {}
        self._paths = {layer: path for path, layer in model.walk()}
        self._counts: Counter[str] = Counter()

    def weight(self, parameter: Parameter) -> Tensor:
        self.origins[parameter] = self.program.origin
        return self.live.get(parameter) or super().weight(parameter)

    def absorb(
        self, kind: type[SomeLayer], wanted: Callable[[SomeLayer], bool], past: Passable = None
    ) -> SomeLayer | None:
        layer = super().absorb(kind, lambda layer: wanted(layer) and self._fuses(layer), past)
        if layer is not None:
            self.program.origin.parts.append(repr(layer))
        return layer

    def _fuses(self, layer: nn.Layer) -> bool:
        if isinstance(layer, nn.BatchNorm):  # weights that change would be folded anew, in RAM, at each call
            own = [parameter for parameter, origin in self.origins.items() if origin is self.program.origin]
            return not any(parameter in self.live for parameter in (*own, *layer._declared.values()))
        # Of the activations, only ReLU is a mere clamp in int8.
        return not (self.int8 and isinstance(layer, Elementwise)) or layer.function == Rectifier()

    def lower(self, layer: nn.Layer, x: Tensor) -> tuple[Tensor, Backward]:
        program, outer, kind = self.program, self.program.origin, type(layer).__name__
        stem = (
            re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", "_", re.sub(r"\dD$|[^A-Za-z]", "", kind)).lower()
            or "layer"
        )
        self._counts[stem] += 1
        brief = kind if layer.branches() or isinstance(layer, nn.Standardize) else repr(layer)
        origin = Origin(f"{stem}{self._counts[stem]}", place(self._paths.get(layer, ""), layer), [brief])
        program.origin = origin
        y, backward = layer.lower(self, x)
        origin.shapes = " -> ".join("x".join(map(str, tensor.shape[1:-1])) for tensor in (x, y))
        program.origin = outer

        def noted_backward(dy: Tensor, wants_dx: bool) -> Tensor | None:
            before, program.origin = program.origin, origin
            dx = backward(dy, wants_dx)
            program.origin = before
            return dx

        return y, noted_backward


def lower_label(program: Recording, prediction: Prediction, z: Tensor, task: str) -> None:
    """The class of the first position, where the output has several."""
    program.origin = Origin("output")
    first = z.reshape(-1, z.shape[-2], 1).at(slice(1))
    if task == "classes":
        program.call(argmax, prediction.label, first)
    elif task == "binary":
        program.call(threshold, prediction.label, first.at(slice(None), slice(1)))


def float_prediction(
    model: nn.Sequential, shape: Shape, live: Mapping[Parameter, Tensor] = NONE_LIVE
) -> Prediction:
    graph = ChipGraph(model, shape, live)
    z = lower_logits(graph, prediction_layers(model, shape))
    prediction = Prediction([], graph.input, slot(z.shape))
    lower_label(graph.program, prediction, z, model._task)
    if model._task == "classes":
        graph.call(softmax, z, z)
    elif model._task == "binary":
        graph.call(activate, z, z, Logistic())
    # The last layer writes straight to the caller's array.
    prediction.steps = with_constants_folded(moved(graph.program.steps, {z.base: prediction.output.base}))
    return prediction


def lower_logits(graph: ChipGraph, layers: Sequence[nn.Layer]) -> Tensor:
    """The output, in a buffer of its own even if the layers only reshape their input."""
    z, _ = graph.chain(layers, graph.input)
    if isinstance(z.base, Buffer):
        return z
    graph.call(copy, own := graph.like(z), z)
    return own
