"""From PyTorch's modules to Sprat's layers."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from sprat import nn
from sprat.arrays import Array
from sprat.compiler import Shape
from sprat.export.torch import modules as own
from sprat.export.torch.table import BATCH_NORMS, PADS, TWINS, paired_weights
from sprat.export.torch.tracing import has_own_forward, traced
from sprat.graph.node import ShapeError

_KINDS = {twin.module: kind for kind, twin in TWINS.items()} | dict.fromkeys(
    BATCH_NORMS.values(), nn.BatchNorm
)
_KINDS |= dict.fromkeys((torch.nn.Dropout1d, torch.nn.Dropout2d), nn.Dropout)
_GLOBAL_POOLS = torch.nn.AdaptiveAvgPool1d, torch.nn.AdaptiveAvgPool2d
_TOLERANCE = 1e-3


def model_of(module: torch.nn.Module, shape: Shape, channels_first: bool) -> nn.Sequential:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"Expected a torch.nn.Module, not {type(module).__name__}.")
    reader = _Reader(shape, None)
    if channels_first and len(shape) > 1:
        reader.face(True, len(shape) - 1)
    model = nn.Sequential(*reader.read(module), input_shape=shape)
    # After a new head or stem, the old class names and columns would be wrong.
    if getattr(module, "sprat_shapes", None) == (shape, model.output_shape(shape)):
        vars(model).update(copy.deepcopy(getattr(module, "sprat_facts", {})))
    _check_agreement(model, module, shape, reader)
    return model


def _leaves(module: torch.nn.Module, path: str = "") -> Iterator[tuple[str, torch.nn.Module]]:
    if isinstance(module, torch.nn.Sequential) and type(module).forward is torch.nn.Sequential.forward:
        for name, inner in module._modules.items():  # named_children would skip a module's second use
            yield from _leaves(inner, f"{path}{name}.") if inner is not None else ()
    elif has_own_forward(module):
        try:
            steps = traced(module)
        except NotImplementedError as error:
            raise _refusal(path, module, error) from None
        names = {inner: f"{path}{name}." for name, inner in module.named_modules()}
        for step in steps:
            yield from _leaves(step, names.get(step, f"{path}forward."))
    elif not isinstance(module, torch.nn.Identity):
        yield path.rstrip("."), module


def _refusal(path: str, module: torch.nn.Module, cause: object) -> ValueError:
    name = f"Module {path.rstrip('.')}" if path else "The module"
    return ValueError(f"{name} ({type(module).__name__}) {cause}")


class _Reader:
    """Follows a sample through modules. `shape` is always as Sprat sees it, with channels last."""

    def __init__(self, shape: Shape, first: bool | None) -> None:
        self.shape = shape
        self.first = first  # whether PyTorch has the channels first here; None until a module tells
        self.takes_first: Shape | None = None  # the module's own input shape, if its channels come first
        self.order: Array | None = None  # after a Flatten: the place in PyTorch of each of Sprat's features
        self.padding: tuple[int, ...] = ()  # that waits for its convolution

    def read(self, module: torch.nn.Module) -> list[nn.Layer]:
        layers = []
        for path, leaf in _leaves(module):
            try:
                if (layer := self._layer(leaf)) is not None:
                    self.shape = layer.output_shape(self.shape)
                    layers.append(layer)
            except ShapeError as error:
                hint = " input_shape has the channels last, as in (128, 6) for PyTorch's (6, 128)."
                message = str(error).split(" Use ")[0].split(" Channels come")[0]
                raise _refusal(path, leaf, message + hint) from None
            except NotImplementedError as error:
                raise _refusal(path, leaf, error) from None
        if self.order is not None or self.padding:
            raise ValueError("The module ends in Flatten or in padding. End it with a Linear layer.")
        return layers

    def face(self, first: bool, axes: int) -> None:
        if self.first is None and first:
            self.takes_first = (
                (1, *self.shape) if len(self.shape) == axes else (self.shape[-1], *self.shape[:-1])
            )
        elif self.first is not None and self.first != first:
            raise NotImplementedError("works on another axis than the channels, which Sprat's layers cannot.")
        self.first = first

    def _layer(self, module: Any) -> nn.Layer | None:
        if isinstance(module, own.ChannelsFirst | own.ChannelsLast):
            self.first = isinstance(module, own.ChannelsFirst)
            return None
        if type(module) in PADS.values():
            self.padding = tuple(module.padding)
            return None
        if isinstance(module, _GLOBAL_POOLS) and module.output_size in (1, (1,), (1, 1), [1], [1, 1]):
            self.face(True, 1 + _GLOBAL_POOLS.index(type(module)))
            return nn.GlobalAvgPool()
        if isinstance(module, torch.nn.LogSoftmax):
            raise NotImplementedError("has no Sprat layer. Leave it out: predict_proba applies the softmax.")
        if (kind := _KINDS.get(type(module))) is None:
            raise NotImplementedError("has no Sprat layer. Use those that docs/export.md lists.")
        if self.padding and not hasattr(module, "padding_mode"):
            raise NotImplementedError("follows a padding module. Only a convolution may.")
        if kind is nn.Flatten and len(self.shape) > 1:
            places = np.arange(math.prod(self.shape))
            moves = self.shape[-1] not in (1, len(places))
            self.order = places.reshape(self.shape[-1], -1).T.ravel() if self.first and moves else None
            self.first = False
        elif kind is nn.Residual:
            return self._residual(module)
        elif (first := TWINS[kind].channels_first) is not None and (
            len(self.shape) > 1 or hasattr(kind, "axes")
        ):
            softmax_first = kind is nn.Softmax and module.dim == 1
            self.face(first or softmax_first, getattr(kind, "axes", len(self.shape) - 1))
        layer = kind(*module.shape) if kind is nn.Reshape else kind(**self._settings(kind, module))
        layer.output_shape(self.shape)
        self._copy_weights(layer, module)
        return layer

    def _residual(self, module: own.Residual) -> nn.Layer:
        shape, first = self.shape, self.first
        main, after = self.read(module.layers), self.first
        self.shape, self.first = shape, after if first is None else first
        skip = self.read(module.shortcut)
        self.shape, self.first = shape, after
        return nn.Residual(*main, shortcut=skip)

    def _settings(self, kind: type[nn.Layer], module: Any) -> dict[str, Any]:
        twin, source = TWINS[kind], module.attention if kind is nn.Attention else module
        for name, wanted in twin.fixed.items():
            found = getattr(module, name)
            if name == "dim":  # the channels' axis, counted from either end
                wanted = 1 if self.first else len(self.shape)
                implicit = 1 if len(self.shape) == 1 else None
                found = implicit if found is None else found % (len(self.shape) + 1)
            if set(np.ravel(found)) != {wanted}:
                raise NotImplementedError(
                    f"has {name}={found!r}, but Sprat's layer is that with {name}={wanted!r}."
                )
        settings = {ours: getattr(source, theirs) for ours, theirs in twin.names.items()}
        if "bias" in settings:
            settings["bias"] = settings["bias"] is not None
        if kind is nn.Standardize:
            settings = {name: values.cpu() for name, values in settings.items() if values is not None}
        if isinstance(settings.get("features"), tuple):
            if len(settings["features"]) > 1:
                raise NotImplementedError("normalises over several axes, and Sprat's layer over the last.")
            settings["features"] = settings["features"][0]
        if self.padding:
            settings["padding"] = self._same_padding(kind, settings)
        return {name: value for name, value in settings.items() if value is not None}

    def _same_padding(self, kind: Any, settings: dict[str, Any]) -> str:
        conv = kind(**settings | {"padding": "same"})
        margins = sum((conv.margins(self.shape[axis], axis) for axis in reversed(range(conv.axes))), ())
        if margins != self.padding or any(settings["padding"]):
            raise NotImplementedError('follows a padding module that is not the same as padding="same".')
        self.padding = ()
        return "same"

    def _copy_weights(self, layer: nn.Layer, module: torch.nn.Module) -> None:
        for array, tensor in paired_weights(layer, module):
            values = tensor.detach().float().cpu().numpy()
            reorders = self.order is not None and (not isinstance(layer, nn.Dense) or values.ndim == 2)
            array[...] = values[..., self.order] if reorders else values
        if isinstance(layer, nn.Dense):
            self.order = None
        if learned := list(module.parameters()):
            layer.trainable = any(tensor.requires_grad for tensor in learned)


def _check_agreement(model: nn.Sequential, module: torch.nn.Module, shape: Shape, reader: _Reader) -> None:
    """Hooks and replaced methods can make a module compute other things than its settings say."""
    x = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    given = torch.from_numpy(x)
    if reader.takes_first:
        given = (given.movedim(-1, 1) if len(shape) == len(reader.takes_first) else given).reshape(
            2, *reader.takes_first
        )
    modes, like = {inner: inner.training for inner in module.modules()}, next(module.parameters(), given)
    try:
        with torch.no_grad():
            y = module.eval()(given.to(like).clone(memory_format=torch.contiguous_format))
    except RuntimeError as error:
        raise ValueError(f"The module cannot run on samples of this input_shape: {error}") from error
    finally:
        for inner, mode in modes.items():
            inner.training = mode
    found = model.forward(x)
    wanted = (y.movedim(1, -1) if reader.first else y).float().cpu().numpy()
    tolerance = max(_TOLERANCE, 16 * torch.finfo(like.dtype).eps) * max(1, abs(wanted).max())
    if wanted.size != found.size or not abs(found - wanted.reshape(found.shape)).max() <= tolerance:
        raise ValueError(
            "The module computes something else than its layers say. Has it hooks, NaN weights, or a "
            "forward that changes tensors in place or reshapes them other than to flatten them?"
        )
