"""From Sprat's layers to PyTorch's modules."""

import copy
from collections.abc import Sequence
from typing import Any

import torch

from sprat import nn
from sprat.compiler import Shape
from sprat.export.torch import modules as own
from sprat.export.torch.table import BATCH_NORMS, PADS, TWINS, Twin, paired_weights
from sprat.nn.layers.conv import Conv


def module_of(model: nn.Sequential, shape: Shape) -> torch.nn.Sequential:
    with torch.random.fork_rng(devices=[]):  # first weights are drawn, which must not disturb the caller
        module = _whole(model, shape, model.trainable)
    facts = {name: copy.deepcopy(getattr(model, name)) for name in ("task", "classes", "metadata")}
    vars(module).update(sprat_facts=facts, sprat_shapes=(shape, model.output_shape(shape)))
    return module.eval()


def _whole(layers: Any, shape: Shape, trainable: bool) -> torch.nn.Sequential:
    """Takes and gives channels-last batches."""
    modules: list[torch.nn.Module] = []
    first = False
    for layer in layers:
        parent = next((kind for kind in type(layer).__mro__ if kind in TWINS), nn.Layer)
        is_same = all(
            getattr(type(layer), name, None) is getattr(parent, name, None)
            for name in ("call", "lower", "function", "_function")
        )
        twin = TWINS.get(parent) if is_same and not getattr(layer, "causal", False) else None
        if twin is None:
            raise TypeError(f"The layer {type(layer).__name__} has no form in PyTorch.")
        axes = getattr(layer, "axes", len(shape) - 1)
        if first and (twin.channels_first is False or (twin.channels_first and len(shape) == axes)):
            modules.append(own.ChannelsLast())
            first = False
        if twin.channels_first and axes and not first:
            modules.append(own.ChannelsFirst(axes))
            first = True
        modules += _modules(layer, twin, shape, trainable and layer.trainable)
        shape = layer.output_shape(shape)
    return torch.nn.Sequential(*modules, *[own.ChannelsLast()] * first)


def _modules(layer: nn.Layer, twin: Twin, shape: Shape, trainable: bool) -> Sequence[torch.nn.Module]:
    chains = (
        [layer.layers, layer.shortcut]
        if isinstance(layer, nn.Residual)
        else [layer] * isinstance(layer, nn.Sequential)
    )
    if branches := [_whole(chain, shape, trainable) for chain in chains]:
        return [own.Residual(*branches)] if isinstance(layer, nn.Residual) else branches
    if isinstance(layer, nn.Reshape):
        return [own.Reshape(*layer.shape)]
    given, before = layer.settings(), []
    settings = {theirs: given.get(ours) for ours, theirs in twin.names.items()} | twin.fixed
    if isinstance(layer, Conv):
        margins = [layer.margins(shape[axis], axis) for axis in range(layer.axes)]
        even = all(start == end for start, end in margins)
        settings["padding"] = tuple(start for start, _ in margins) if even else 0
        before = [] if even else [PADS[layer.axes](sum(reversed(margins), ()))]
    is_norm = isinstance(layer, nn.BatchNorm)
    if is_norm and len(shape) not in BATCH_NORMS:
        raise ValueError(f"PyTorch has no batch norm for samples of shape {shape}.")
    module = (BATCH_NORMS[len(shape)] if is_norm else twin.module)(**settings)
    with torch.no_grad():
        for array, tensor in paired_weights(layer, module):
            tensor.copy_(torch.from_numpy(array))
    module.requires_grad_(trainable)
    return [*before, own.FrozenBatchNorm(module) if is_norm and not trainable else module]
