"""The layers that an exported prediction runs, which compute the model's logits or values."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from sprat import nn
from sprat.compiler import Shape
from sprat.nn.activations import UndoSigmoid, UndoSoftmax
from sprat.nn.shapes import chain_shapes

Rule = TypeVar("Rule")
_ARITHMETIC = "lower", "function", "_function"
_VIEWS = nn.Flatten, nn.Reshape, nn.Dropout


def prediction_layers(model: nn.Sequential, shape: Shape) -> list[nn.Layer]:
    """Without nesting, so that a final Softmax or Sigmoid can be taken off where training only undoes it."""
    layers = list(_unnested(model.logit_layers()))
    if layers and isinstance(layers[-1], UndoSoftmax | UndoSigmoid):
        end = max(k for k, layer in enumerate(layers) if isinstance(layer, nn.Softmax | nn.Sigmoid))
        before, after = (chain_shapes(part, shape)[-1] for part in (layers[: end + 1], layers))
        if isinstance(layers[end], nn.Sigmoid) or before[-1] == after[-1]:
            del layers[-1], layers[end]
    return layers


def rule_for(layer: nn.Layer, rules: Mapping[type[nn.Layer], Rule]) -> Rule | None:
    """A subclass takes its parent's rule, unless it computes something else."""
    kind = type(layer)
    parent = next((parent for parent in kind.__mro__ if parent in rules), None)
    if parent is None or any(
        getattr(kind, name, None) is not getattr(parent, name, None) for name in _ARITHMETIC
    ):
        return None
    return rules[parent]


def _unnested(layers: Iterable[nn.Layer]) -> Iterator[nn.Layer]:
    for layer in layers:
        if isinstance(layer, nn.Sequential) and type(layer).lower is nn.Sequential.lower:
            yield from _unnested(layer)
        else:
            yield layer


def with_input_centred(layers: list[nn.Layer]) -> list[nn.Layer]:
    """A batch norm on the raw input becomes a Standardize, and a batch norm of what that gives.

    Int8, and runtimes that fold the mean into the bias, would lose small changes on a large offset.
    """
    start = next((k for k, layer in enumerate(layers) if not isinstance(layer, _VIEWS)), None)
    if start is None or not isinstance(norm := layers[start], nn.BatchNorm):
        return layers
    rest = nn.BatchNorm(norm.channels, eps=norm.eps)
    rest.weight, rest.bias = norm.weight, norm.bias
    std = np.sqrt((norm.running_var + norm.eps) / (1 + norm.eps))
    return [*layers[:start], nn.Standardize(norm.running_mean, std), rest, *layers[start + 1 :]]
