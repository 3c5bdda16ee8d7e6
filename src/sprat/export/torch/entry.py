"""`to_torch` and `from_torch`, which load PyTorch only when they are called."""

from typing import TYPE_CHECKING, Any

from sprat import nn
from sprat.export.checks import exportable_shapes, unrounded
from sprat.extras import require
from sprat.nn.shapes import each_shape

if TYPE_CHECKING:
    import torch


def to_torch(model: nn.Module) -> "torch.nn.Module":
    """A module with a copy of the weights, in eval mode, that computes what `model.forward` does.

    It takes the same channels-last batches, and is a `torch.nn.Sequential` for a `Sequential`.
    Frozen layers get no gradients.
    """
    require("torch", "torch")
    from sprat.export.torch.writing.walk import module_of

    shapes = exportable_shapes(model)
    return module_of(unrounded(model), shapes)


def from_torch(module: "torch.nn.Module", input_shape: Any, *, channels_first: bool = False) -> Any:
    """A model with a copy of a module's weights: a `Sequential` for a chain, and else an `nn.Module`.

    `input_shape` is a sample's, or a tuple of those for several inputs. It and the model have the
    channels last, also where the module takes them first. Its convolutions show that. One that starts
    with Flatten cannot, so it needs `channels_first=True`.
    Set the model's `task` and `classes` if it is not a classifier with numbered classes.
    """
    require("torch", "torch")
    from sprat.export.torch.reading.importing import model_of

    return model_of(module, each_shape(input_shape), channels_first)
