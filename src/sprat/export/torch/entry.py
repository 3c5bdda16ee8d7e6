"""`to_torch` and `from_torch`, which load PyTorch only when they are called."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sprat import nn
from sprat.export.checks import exportable_shapes
from sprat.extras import require
from sprat.nn.shapes import checked_shape

if TYPE_CHECKING:
    import torch


def to_torch(model: nn.Sequential) -> "torch.nn.Sequential":
    """A module with a copy of the weights, in eval mode, that computes what `model.forward` does.

    It takes the same channels-last float32 batches. Frozen layers get no gradients.
    """
    require("torch", "torch")
    from sprat.export.torch.writing import module_of

    return module_of(model, exportable_shapes(model)[0])


def from_torch(
    module: "torch.nn.Module", input_shape: Sequence[int] | int, *, channels_first: bool = False
) -> nn.Sequential:
    """A model with a copy of the weights of a module that is a chain of layers and residual sums.

    The model and `input_shape` have the channels last, also where the module takes them first. Its
    convolutions show that. One that starts with Flatten cannot, so it needs `channels_first=True`.
    Set the model's `task` and `classes` if it is not a classifier with numbered classes.
    """
    require("torch", "torch")
    from sprat.export.torch.reading import model_of

    return model_of(module, checked_shape(input_shape), channels_first)
