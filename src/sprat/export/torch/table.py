"""Each built-in layer beside its PyTorch module, for both directions."""

from typing import Any, NamedTuple

import numpy as np
import torch

from sprat import nn
from sprat.arrays import Array
from sprat.export.torch import modules as own

Settings = dict[str, Any]


class Twin(NamedTuple):
    module: type[torch.nn.Module]
    shared: str = ""  # the settings that both take, as "name" or "sprat_name=torch_name"
    fixed: Settings = {}  # noqa: RUF012  settings that the module must have
    channels_first: bool | None = False  # the order that the module needs; None if any will do

    @property
    def names(self) -> dict[str, str]:
        return {item.split("=")[0]: item.split("=")[-1] for item in self.shared.split()}


_CONV = "in_channels out_channels kernel_size stride dilation groups bias padding"
_POOL = "size=kernel_size stride"
_MAX = {"padding": 0, "dilation": 1, "ceil_mode": False, "return_indices": False}
_AVERAGE = {"padding": 0, "ceil_mode": False}

TWINS: dict[type[nn.Layer], Twin] = {
    nn.Attention: Twin(own.Attention, "embed_dim num_heads"),
    nn.AvgPool1D: Twin(torch.nn.AvgPool1d, _POOL, _AVERAGE, True),
    nn.AvgPool2D: Twin(torch.nn.AvgPool2d, _POOL, _AVERAGE | {"divisor_override": None}, True),
    nn.BatchNorm: Twin(
        torch.nn.BatchNorm1d, "channels=num_features momentum eps", {"track_running_stats": True}, True
    ),
    nn.ClassToken: Twin(own.ClassToken, "features"),
    nn.Conv1D: Twin(torch.nn.Conv1d, _CONV, {"padding_mode": "zeros"}, True),
    nn.Conv2D: Twin(torch.nn.Conv2d, _CONV, {"padding_mode": "zeros"}, True),
    nn.Dense: Twin(torch.nn.Linear, "in_features out_features bias"),
    nn.Dropout: Twin(torch.nn.Dropout, "p", {}, None),
    nn.FirstToken: Twin(own.FirstToken),
    nn.Flatten: Twin(torch.nn.Flatten, "", {"start_dim": 1, "end_dim": -1}),
    nn.GELU: Twin(torch.nn.GELU, "", {"approximate": "tanh"}, None),
    nn.GlobalAvgPool: Twin(own.GlobalAvgPool),
    nn.LayerNorm: Twin(torch.nn.LayerNorm, "features=normalized_shape eps"),
    nn.LeakyReLU: Twin(torch.nn.LeakyReLU, "slope=negative_slope", {}, None),
    nn.MaxPool1D: Twin(torch.nn.MaxPool1d, _POOL, _MAX, True),
    nn.MaxPool2D: Twin(torch.nn.MaxPool2d, _POOL, _MAX, True),
    nn.Patches: Twin(own.Patches, "size"),
    nn.Positions: Twin(own.Positions, "tokens features"),
    nn.RMSNorm: Twin(torch.nn.RMSNorm, "features=normalized_shape eps"),
    nn.ReLU: Twin(torch.nn.ReLU, "", {}, None),
    nn.Reshape: Twin(own.Reshape, "shape"),
    nn.Residual: Twin(own.Residual),
    nn.Sequential: Twin(torch.nn.Sequential),
    nn.SiLU: Twin(torch.nn.SiLU, "", {}, None),
    nn.Sigmoid: Twin(torch.nn.Sigmoid, "", {}, None),
    nn.Softmax: Twin(torch.nn.Softmax, "", {"dim": -1}),
    nn.Standardize: Twin(own.Standardize, "mean std low high"),
    nn.Tanh: Twin(torch.nn.Tanh, "", {}, None),
}
BATCH_NORMS = {
    1: torch.nn.BatchNorm1d,
    2: torch.nn.BatchNorm1d,
    3: torch.nn.BatchNorm2d,
    4: torch.nn.BatchNorm3d,
}
PADS: dict[int, Any] = {1: torch.nn.ZeroPad1d, 2: torch.nn.ZeroPad2d}
_ATTENTION = {
    "qkv_weight": "attention.in_proj_weight",
    "qkv_bias": "attention.in_proj_bias",
    "out_weight": "attention.out_proj.weight",
    "out_bias": "attention.out_proj.bias",
}


def paired_weights(layer: nn.Layer, module: torch.nn.Module) -> list[tuple[Array, torch.Tensor]]:
    """Live views of a layer's arrays, in PyTorch's order of axes, each with the module's own."""
    tensors, pairs = module.state_dict(keep_vars=True), []
    for name, parameter in layer._declared.items():
        view = parameter.array
        if view.ndim > 1 and not isinstance(layer, nn.Positions):
            view = np.moveaxis(view, (-1, -2), (0, 1))
        if (key := _ATTENTION.get(name, name)) in tensors:  # a norm may go without weight and bias
            pairs.append((view, tensors[key]))
    return pairs
