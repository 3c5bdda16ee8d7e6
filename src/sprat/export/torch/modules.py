"""The PyTorch modules that `to_torch` needs beyond those of `torch.nn`."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Buffer, Module, MultiheadAttention, Parameter, Sequential


class ChannelsFirst(Module):
    """From Sprat's order to that of PyTorch's convolutions. Input with one channel may lack its axis."""

    def __init__(self, axes: int) -> None:
        super().__init__()
        self.axes = axes

    def forward(self, x: Tensor) -> Tensor:
        return x.unsqueeze(1) if x.dim() == self.axes + 1 else x.movedim(-1, 1)


class ChannelsLast(Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.movedim(1, -1)


class Reshape(Module):
    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], *self.shape)


class Standardize(Module):
    def __init__(self, mean: Any, std: Any, low: Any = None, high: Any = None) -> None:
        super().__init__()
        self.mean, self.std = (Buffer(torch.tensor(values, dtype=torch.float32)) for values in (mean, std))
        self.low, self.high = (
            None if limit is None else Buffer(torch.tensor(limit, dtype=torch.float32))
            for limit in (low, high)
        )

    def forward(self, x: Tensor) -> Tensor:
        if self.low is not None:
            x = x.clamp(self.low, self.high)
        y: Tensor = (x - self.mean) / self.std
        return y


class GlobalAvgPool(Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(1, -2).mean(1)


class Residual(Module):
    def __init__(self, layers: Sequential, shortcut: Sequential) -> None:
        super().__init__()
        self.layers, self.shortcut = layers, shortcut

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.layers(x) + self.shortcut(x)
        return y


class FrozenBatchNorm(Sequential):
    """Keeps its statistics in training too, as a frozen batch norm does in Sprat."""

    def train(self, mode: bool = True) -> "FrozenBatchNorm":
        return super().train(False)


class Attention(Module):
    def __init__(self, embed_dim: int, num_heads: int) -> None:
        super().__init__()
        self.attention = MultiheadAttention(embed_dim, num_heads, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.attention(x, x, x, need_weights=False)[0]
        return y


class Patches(Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        count, rows, columns = x.shape[:3]
        squares = x.reshape(count, rows // self.size, self.size, columns // self.size, -1).transpose(2, 3)
        return squares.flatten(3).flatten(1, 2)


class Positions(Module):
    def __init__(self, tokens: int, features: int) -> None:
        super().__init__()
        self.tokens, self.features, self.weight = tokens, features, Parameter(torch.zeros(tokens, features))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight


class ClassToken(Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.features, self.weight = features, Parameter(torch.zeros(features))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.weight.expand(x.shape[0], 1, -1), x], 1)


class FirstToken(Module):
    def forward(self, x: Tensor) -> Tensor:
        return x[:, 0]
